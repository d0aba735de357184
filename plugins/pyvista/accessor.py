"""`image.volseg`, on every PyVista `ImageData`. PyVista imports this when the name is first used."""

from __future__ import annotations

from os import PathLike
from typing import Any

import numpy as np
import pyvista as pv

import volseg
from volseg import LabelMap, Segmentation, VolsegError, Volume
from volseg.io.inputs.in_memory import from_vtk
from volseg.io.inputs.labels import as_labels
from volseg.measure.table import Table
from volseg_plugins.images import FACTS, LABELS, facts_of, with_facts


@pv.register_dataset_accessor("volseg", pv.ImageData)
class VolsegAccessor:
    """Separate this image into its structures, or work with the structures that it holds.

    Examples
    --------
    >>> parts = pyvista.ImageData().volseg.load("sample:engine").volseg.segment()
    >>> parts.volseg.at(level=1).volseg.table()["volume"]
    """

    def __init__(self, image: pv.ImageData) -> None:
        self._image = image
        self._segmentation: Segmentation | None = None
        self._scalars: str | None = None
        self._state: tuple[Any, ...] = ()

    @staticmethod
    def load(path: str | PathLike[str], **options: Any) -> pv.ImageData:
        """A new image from `volseg.load`, which keeps the origin and direction that PyVista's readers lose."""
        volume = volseg.load(path, **options)
        image = volume.to_pyvista()
        image.field_data.update({name: [fact] for name, fact in facts_of(volume).items()})
        return image

    def segment(self, scalars: str | None = None, **options: Any) -> pv.ImageData:
        """A shallow copy of the image, with "labels" as its active scalars. The image is not changed.

        Parameters
        ----------
        scalars
            The point or cell array to separate; the labels lie on the same points or cells. By default the active
            one, or the one that the image's labels came from.
        **options
            Those of `volseg.segment`. `mask` may also name an array of the image.
        """
        if "spacing" in options:
            raise VolsegError("the voxel size is the image's own: set its `spacing`")
        scalars = scalars or self._scalars
        if isinstance(mask := options.get("mask"), str) and mask in self._image.array_names:
            options["mask"] = self._volume(mask).array
        return self._holding(volseg.segment(self._volume(scalars), **options), scalars)

    def at(self, structures: int | None = None, level: float | None = None) -> pv.ImageData:
        """The same scan cut at another level or number of structures, without separating it again."""
        if self._segmentation is None:
            raise VolsegError("only an image that came from `.volseg.segment()` has other levels, and not its copies")
        return self._holding(self._segmentation.at(structures, level), self._scalars)

    def labelmap(self, scalars: str = LABELS) -> LabelMap:
        """The labels as volseg sees them: the `Segmentation` itself, unless the image was copied, edited or moved."""
        if scalars == LABELS and self._segmentation is not None and self._state == _state_of(self._image):
            return self._segmentation
        stored, fields = self._volume(scalars), self._image.field_data
        try:
            labels = as_labels(stored.array)
        except VolsegError as error:
            raise VolsegError(f"the array {scalars!r} {error}") from error
        named = scalars == LABELS and "structure_names" in fields
        names = zip(fields["structure_labels"].tolist(), fields["structure_names"], strict=True) if named else ()
        return LabelMap(labels, stored.grid, names={label: str(name) for label, name in names})

    def table(self) -> Table:
        """The measures of every structure, as a dictionary of columns."""
        return self.labelmap().table()

    def lookup_table(self) -> pv.LookupTable:
        """The structures' colours, as the `cmap` of a slice, threshold or contour. The background is clear."""
        colours = np.pad(self.labelmap().colours, ((0, 0), (0, 1)), constant_values=255)
        colours[0, 3] = 0
        return pv.LookupTable(values=colours, scalar_range=(-0.5, len(colours) - 0.5))

    def _volume(self, scalars: str | None) -> Volume:
        image = self._image
        names = [*image.point_data, *image.cell_data]
        if scalars not in names and (scalars or (len(names) > 1 and image.active_scalars_name is None)):
            fault = f"has no array {scalars!r}" if scalars else "has no active scalars"
            raise VolsegError(f"the image {fault}; its arrays are {names}")
        try:
            volume = from_vtk(image, scalars)
        except VolsegError as error:
            raise VolsegError(f"the array {scalars or image.active_scalars_name!r}: {error}") from error
        return with_facts(volume, {name: str(image.field_data[name][0]) for name in FACTS if name in image.field_data})

    def _holding(self, segmentation: Segmentation, scalars: str | None) -> pv.ImageData:
        result = self._image.copy(deep=False)
        for data in (result.point_data, result.cell_data):
            data.pop(LABELS, None)
        place = "point" if segmentation.labels.size == result.n_points else "cell"
        getattr(result, f"{place}_data")[LABELS] = segmentation.labels.ravel()
        result.set_active_scalars(LABELS, preference=place)
        result.field_data["structure_labels"] = np.array([s.label for s in segmentation.structures], int)
        result.field_data["structure_names"] = np.array([s.name for s in segmentation.structures], str)
        accessor = result.volseg
        accessor._segmentation, accessor._state = segmentation, _state_of(result)
        accessor._scalars = None if (source := scalars or self._image.active_scalars_name) == LABELS else source
        return result


def _state_of(image: pv.ImageData) -> tuple[Any, ...]:
    """What changes when the labels are edited or the image is moved."""
    arrays = (image.GetPointData().GetArray(LABELS), image.GetCellData().GetArray(LABELS))
    return *(array and array.GetMTime() for array in arrays), image.extent, image.index_to_physical_matrix.tolist()
