"""Write labels (VTI) and surfaces (VTP) for ParaView and PyVista."""

from __future__ import annotations

import errno
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkIOXML import vtkXMLImageDataWriter, vtkXMLPolyDataWriter

from volseg.core.names import one_line
from volseg.io.write_images import COMPRESSION_LEVEL

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap


def write_vti(labelmap: LabelMap, path: Path) -> None:
    """The labels as the point array "labels"."""
    grid, image = labelmap.grid, vtkImageData()
    image.SetDimensions(grid.shape[::-1])
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    image.SetDirectionMatrix(grid.direction)
    image.GetPointData().SetScalars(_array("labels", labelmap.labels.ravel()))
    _write(vtkXMLImageDataWriter(), image, labelmap, path)


def write_vtp(labelmap: LabelMap, path: Path, **meshing: Any) -> None:
    """All surfaces in one mesh, with the point arrays "labels", "colours", "normals", "thickness" and "gap"."""
    from volseg.measure.maps import maps_at
    from volseg.measure.surfaces import surfaces

    points, normals = [np.empty((0, 3), np.float32)], [np.empty((0, 3), np.float32)]
    triangles, sizes, count = [np.empty((0, 3), np.uint32)], [], 0
    for found in surfaces(labelmap, **meshing):
        points.append(found.points.astype(np.float32))
        normals.append(found.normals().astype(np.float32))
        triangles.append(found.triangles + np.uint32(count))
        sizes += np.diff(found.starts[:, 0]).tolist()
        count += len(found.points)
    places, corners = np.concatenate(points), np.concatenate(triangles).ravel()
    labels = labelmap.numbers.astype(labelmap.labels.dtype).repeat(sizes)
    mesh, vertices, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    vertices.SetData(_array("points", places))
    cells.SetData(3, _array("corners", corners.view(np.int32) if len(corners) < 2**31 else corners.astype(np.int64)))
    mesh.SetPoints(vertices)
    mesh.SetPolys(cells)
    mesh.GetPointData().SetScalars(_array("colours", labelmap.colours[labels]))
    mesh.GetPointData().SetNormals(_array("normals", np.concatenate(normals)))
    mesh.GetPointData().AddArray(_array("labels", labels))
    for name, values in maps_at(labelmap, labels, places).items():
        mesh.GetPointData().AddArray(_array(name, values))
    writer = vtkXMLPolyDataWriter()
    writer.SetCompressorTypeToNone()  # it would take as long as all else
    _write(writer, mesh, labelmap, path)


def _array(name: str, values: np.ndarray) -> Any:
    array = numpy_to_vtk(values)
    array.SetName(name)
    return array


def _write(writer: Any, data: Any, labelmap: LabelMap, path: Path) -> None:
    """Write with the structures' labels, names and colours as field data."""
    names = vtkStringArray()
    names.SetName("structure_names")
    for structure in labelmap.structures:
        names.InsertNextValue(one_line(structure.name))
    labels = labelmap.numbers.astype(labelmap.labels.dtype)
    for field in (_array("structure_labels", labels), names, _array("structure_colours", labelmap.colours[labels])):
        data.GetFieldData().AddArray(field)
    writer.SetInputData(data)
    writer.SetCompressionLevel(COMPRESSION_LEVEL)
    writer.SetHeaderTypeToUInt64()
    writer.EncodeAppendedDataOff()
    writer.SetFileName(os.fsencode(path))
    writer.AddObserver("ErrorEvent", lambda *_: None)  # which keeps it out of the log
    writer.GetExecutive().AddObserver("ErrorEvent", lambda *_: None)
    if not writer.Write() or writer.GetErrorCode():
        code = writer.GetErrorCode() if writer.GetErrorCode() in errno.errorcode else errno.ENOSPC
        raise OSError(code, os.strerror(code))
