"""The filter and the reader. They turn VTK's data into requests for the child, and its answers back."""

from __future__ import annotations

import json
import textwrap
from typing import Any

import numpy as np
from paraview.util.vtkAlgorithm import VTKPythonAlgorithmBase, smproperty, smproxy
from volseg_plugins.images import LABELS, store_facts, store_names, stored_facts, text_array
from volseg_plugins.paraview import panels
from volseg_plugins.paraview.child import Child, Failure
from volseg_plugins.paraview.display import COLOURS, PICTURE
from volseg_plugins.paraview.messages import Message
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkVersion
from vtkmodules.vtkCommonDataModel import vtkDataObject, vtkImageData
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline

SHADES_BY_RED = (vtkVersion.GetVTKMajorVersion(), vtkVersion.GetVTKMinorVersion()) < (9, 5)
"""Older VTK finds a coloured volume's normals in its red, not its alpha, and so draws even colours black."""
LEAST_RED = 48
"""Of 255: enough for those normals."""
RISE = np.interp(range(256), (0, 14, 76, 255), (0, 0.25, 0.32, 1)).astype(np.float32)
"""By alpha, what is left of a colour. The steeper, the smoother the normals; but the faint layers need their light."""
DIMMED = 0.52
"""That at a solid surface."""
PANEL_COLUMNS = 36
"""The summary's box does not wrap lines by itself."""


class _Algorithm(VTKPythonAlgorithmBase):
    """What the filter and the reader share: options, progress and a summary."""

    def __init__(self, inputs: int, outputs: tuple[str, ...]) -> None:
        self.outputs = outputs
        super().__init__(nInputPorts=inputs, inputType="vtkImageData", nOutputPorts=len(outputs))
        self.options: dict[str, Any] = {}
        self.summary = ""

    def FillOutputPortInformation(self, port: int, info: Any) -> int:
        info.Set(vtkDataObject.DATA_TYPE_NAME(), self.outputs[port])
        return 1

    def SetOption(self, name: str, *values: Any) -> None:
        self.options[name] = values[0] if len(values) == 1 else values
        self.Modified()

    def GetSummary(self) -> str:
        return "\n".join(textwrap.fill(line, PANEL_COLUMNS) for line in self.summary.splitlines())

    def show_progress(self, stage: str, share: float) -> None:
        self.SetProgressText(f"Volseg: {stage}")
        self.UpdateProgress(share)

    def show_failure(self, failure: Failure) -> None:
        """One message, and empty outputs. A failed request would bury it under VTK's own, and be tried again."""
        self.summary = f"Error: {failure}"
        vtkOutputWindow.GetInstance().DisplayErrorText(f"Volseg: {failure}\n")


@smproxy.filter(name="Volseg", support_reload=False)
@smproperty.xml(panels.FILTER)
class Volseg(_Algorithm):
    """Outputs: the input with its labels, the table, and the picture, which has a grid of its own."""

    def __init__(self) -> None:
        # An image must say its extent before it is made, and the picture's is not known by then; so it is wrapped.
        super().__init__(1, ("vtkImageData", "vtkTable", "vtkPartitionedDataSet"))
        self.child: Child | None = None
        self.sent: Any = None
        self.array: tuple[int, str | None] = (vtkDataObject.POINT, None)
        self.style = ""

    def SetArray(self, index: int, port: int, connection: int, association: int, name: str | None) -> None:
        self.array = (association, name)
        self.Modified()

    def GetPictureStyle(self) -> str:
        return self.style

    def RequestInformation(self, request: Any, inputs: Any, outputs: Any) -> int:
        for port in (1, 2):
            outputs.GetInformationObject(port).Remove(Pipeline.WHOLE_EXTENT())
        return 1

    def RequestUpdateExtent(self, request: Any, inputs: Any, outputs: Any) -> int:
        """The whole scan, even if only a part of the labels is asked for."""
        info = inputs[0].GetInformationObject(0)
        info.Set(Pipeline.UPDATE_EXTENT(), info.Get(Pipeline.WHOLE_EXTENT()), 6)
        return 1

    def RequestData(self, request: Any, inputs: Any, outputs: Any) -> int:
        image = self.GetInputData(inputs, 0, 0)
        labelled, table, picture = (self.GetOutputData(outputs, port) for port in range(3))
        labelled.ShallowCopy(image)
        try:
            association, array = _chosen(image, *self.array)
            answer = self.separate(image, association, array)
        except Failure as failure:
            self.show_failure(failure)
            picture.SetPartition(0, _blank(image))
            return 1
        labels, data = answer["labels"].ravel(), labelled.GetAttributes(association)
        data.AddArray(_numbers(LABELS, labels))
        data.AddArray(_numbers(COLOURS, answer["colours"].view(np.uint32)[labels].view(np.uint8)))
        for name, values in answer["maps"].items():
            data.AddArray(_numbers(name, values.ravel()))
        data.SetActiveScalars(LABELS)
        store_names(labelled, answer["table"]["label"], answer["table"]["name"])
        for fields, columns in ((table.GetRowData(), answer["table"]), (table.GetFieldData(), answer["specimen"])):
            for name, column in columns.items():
                fields.AddArray(text_array(name, column) if isinstance(column, list) else _numbers(name, column))
        volume, self.style = _picture(**answer["picture"])
        picture.SetPartition(0, volume)
        self.summary = answer["summary"]
        return 1

    def separate(self, image: vtkImageData, association: int, array: Any) -> Message:
        if self.child is None or not self.child.running:
            self.child, self.sent = Child(), None
            # VTK keeps a deleted object's attributes for a while, and the child holds the whole scan.
            self.AddObserver("DeleteEvent", lambda *_, stop=self.child.stop: stop())
        state, options = (image.GetMTime(), self.array), self.options
        scan = None if state == self.sent else _scan(image, association == vtkDataObject.CELL, array)
        self.sent = state
        scope = {
            "kind": None if options["Kind"] == "guess" else options["Kind"],
            "material": _items(options["Material"]) or None,
            "intensity": options["Intensity"] if any(options["Intensity"]) else None,
            "smallest": options["Smallest"] or None,
            "by": options["By"],
        }
        display = {
            "show": _items(options["Show"]) or None,
            "colour_by": None if options["Map"] == "none" else options["Map"],
            "hide": _items(options["Hide"]),
            "explode": options["Explode"],
            "clip": None if options["Clip"] == "none" else options["Clip"],
            "clip_depth": options["ClipDepth"],
            "context": None if options["Context"] else False,
        }
        cut = {"seeds": options["Seeds"], "structures": options["Structures"], "level": options["Level"]}
        measuring = {"measures": _items(options["Measures"]), "specimen": options["Specimen"]}
        request = {"job": "segment", "scan": scan, "scope": scope, "display": display, **cut, **measuring}
        return self.child.ask(request, self.show_progress)


@smproxy.reader("Scans (Volseg)", panels.EXTENSIONS, name="VolsegReader", label="Volseg Reader", support_reload=False)
@smproperty.xml(panels.READER)
class VolsegReader(_Algorithm):
    """A scan as `volseg.load` gives it: on an even grid, in LPS millimetres."""

    def __init__(self) -> None:
        super().__init__(0, ("vtkImageData",))
        self.image = vtkImageData()
        self.loaded_with: dict[str, Any] = {}
        self.failure: Failure | None = None

    def RequestInformation(self, request: Any, inputs: Any, outputs: Any) -> int:
        if self.options != self.loaded_with and self.options.get("FileName"):
            self.image, self.loaded_with, self.failure = vtkImageData(), dict(self.options), None
            try:
                self.load()
            except Failure as failure:
                # No error yet: ParaView asks as soon as it has the name, before a series or a shape can be given.
                self.failure, self.summary = failure.with_traceback(None), str(failure)
        image, info = self.image, outputs.GetInformationObject(0)
        info.Set(Pipeline.WHOLE_EXTENT(), image.GetExtent(), 6)
        info.Set(vtkDataObject.SPACING(), image.GetSpacing(), 3)
        info.Set(vtkDataObject.ORIGIN(), image.GetOrigin(), 3)
        info.Set(vtkDataObject.DIRECTION(), image.GetDirectionMatrix().GetData(), 9)
        if (scalars := image.GetPointData().GetScalars()) is not None:
            vtkDataObject.SetPointDataActiveScalarInfo(info, scalars.GetDataType(), 1)
        return 1

    def RequestData(self, request: Any, inputs: Any, outputs: Any) -> int:
        if self.failure:
            self.show_failure(self.failure)
        self.GetOutputData(outputs, 0).ShallowCopy(self.image)
        return 1

    def load(self) -> None:
        options = self.options
        request = {
            "job": "load",
            "path": options["FileName"],
            "series": options["Series"],
            "frame": options["Frame"] if options["Frame"] >= 0 else None,
            "spacing": options["Spacing"] if any(options["Spacing"]) else None,
            "shape": options["Shape"] if any(options["Shape"]) else None,
            "dtype": options["Dtype"],
        }
        answer = Child().ask(request, self.show_progress)
        self.image, self.summary = _image("intensity", answer["array"], answer["grid"]), answer["summary"]
        store_facts(self.image, answer["facts"])


def _chosen(image: vtkImageData, association: int, name: str | None) -> tuple[int, Any]:
    """The named array, and whether it is on points or cells. A script may name none: then the active or first one."""
    both = {k: image.GetAttributes(k) for k in (vtkDataObject.POINT, vtkDataObject.CELL)}
    if name:
        found = [(k, data.GetArray(name)) for k, data in both.items() if k == association]
    else:
        found = [(k, data.GetScalars()) for k, data in both.items()]
        found += [(k, data.GetArray(0)) for k, data in both.items()]
    for k, array in found:
        if array is not None:
            return k, array
    raise Failure(f"the input has no array {name!r}" if name else "the input has no array")


def _scan(image: vtkImageData, on_cells: bool, array: Any) -> Message:
    """An array of the image, and where it lies. Cell data lies at the cells' centres."""
    points, spacing, origin = np.array(image.GetDimensions()), np.array(image.GetSpacing()), [0.0] * 3
    image.TransformContinuousIndexToPhysicalPoint(image.GetExtent()[::2] + on_cells * (points > 1) / 2, origin)
    direction = np.reshape(image.GetDirectionMatrix().GetData(), (3, 3)) * np.sign(spacing)
    return {
        "array": vtk_to_numpy(array).reshape(*np.maximum(points - on_cells, 1)[::-1], -1),
        "grid": {"spacing": abs(spacing), "origin": origin, "direction": direction},
        "facts": stored_facts(image),
    }


def _picture(rgba: np.ndarray, grid: Message, style: Message) -> tuple[vtkImageData, str]:
    """The coloured volume, and how to draw it."""
    if SHADES_BY_RED:
        np.maximum(rgba[..., 0], LEAST_RED, out=rgba[..., 0])
        for plane in rgba:
            plane[..., :3] = plane[..., :3] * RISE[plane[..., 3:]] + 0.5
        style["lighting"]["diffuse"] /= DIMMED
    return _image(PICTURE, rgba, grid), json.dumps(style)


def _blank(image: vtkImageData) -> vtkImageData:
    """A picture of nothing. ParaView picks the kind of display once, and has no volume display for no data."""
    blank = vtkImageData()
    blank.CopyStructure(image)
    blank.SetDimensions(2, 2, 2)
    blank.GetPointData().SetScalars(_numbers(PICTURE, np.zeros((8, 4), np.uint8)))
    return blank


def _image(name: str, array: np.ndarray, grid: Message) -> vtkImageData:
    image = vtkImageData()
    image.SetDimensions(grid["shape"][::-1])
    image.SetSpacing(grid["spacing"])
    image.SetOrigin(grid["origin"])
    image.SetDirectionMatrix(grid["direction"])
    image.GetPointData().SetScalars(_numbers(name, array.reshape(-1, *array.shape[3:])))
    return image


def _numbers(name: str, values: np.ndarray) -> Any:
    array = numpy_to_vtk(values)
    array.SetName(name)
    return array


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]
