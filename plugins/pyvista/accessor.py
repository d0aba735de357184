"""`image.volseg`, on every PyVista `ImageData`. PyVista imports this when the name is first used."""

from __future__ import annotations

from itertools import product
from os import PathLike
from typing import Any

import numpy as np
import pyvista as pv
from volseg_plugins.images import LABELS, facts_of, store_facts, store_names, stored_facts, texts_in, with_facts

import volseg
from volseg import LabelMap, Segmentation, Table, VolsegError, Volume, from_vtk


@pv.register_dataset_accessor("volseg", pv.ImageData)
class VolsegAccessor:
    """Separate this image into its structures, or work with the structures that it holds.

    Examples
    --------
    >>> parts = pv.ImageData().volseg.load("sample:engine").volseg.segment()
    >>> volumes = parts.volseg.at(level=1).volseg.table()["volume"]
    """

    def __init__(self, image: pv.ImageData) -> None:
        self._image = image
        self._segmentation: Segmentation | None = None
        self._scalars: str | None = None
        self._stamp = 0
        self._maps: set[str] = set()

    @staticmethod
    def load(path: str | PathLike[str], **options: Any) -> pv.ImageData:
        """A new image from `volseg.load`, which keeps the origin and direction that PyVista's readers lose."""
        volume = volseg.load(path, **options)
        image = volume.to_pyvista()
        store_facts(image, facts_of(volume))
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
        stored, kept = self._volume(scalars), self._segmentation
        unedited = scalars == LABELS and self._stamp == _stamp_of(self._image)
        if kept is not None and unedited and not kept.grid.difference(stored.grid):
            return kept
        names = texts_in(self._image, "structure_names") if scalars == LABELS else []
        numbers = self._image.field_data["structure_labels"].tolist() if names else []
        try:
            return LabelMap(stored.array, stored.grid, names=dict(zip(numbers, names, strict=True)))
        except VolsegError as error:
            raise VolsegError(f"the array {scalars!r} {error}") from error

    def table(self) -> Table:
        """The measures of every structure, as a dictionary of columns."""
        return self.labelmap().table()

    def names(self) -> dict[int, str]:
        """The name of each label."""
        return {structure.label: structure.name for structure in self.labelmap().structures}

    def summary(self) -> dict[str, Any]:
        """The specimen as a whole: porosity, the share of each material, count, sizes and coordination."""
        return self.labelmap().summary()

    def map(self, name: str) -> pv.ImageData:
        """A shallow copy with the local "thickness" or "gap" as its active scalars, NaN where there is none."""
        values, result = self.labelmap().map(name), self._image.copy(deep=False)
        _set_scalars(result, name, values)
        vars(result.volseg).update(vars(self), _image=result, _maps={*self._maps, name})
        return result

    def lookup_table(self) -> pv.LookupTable:
        """The structures' colours, as the `cmap` of a slice, threshold or contour. The background is clear."""
        labelmap = self.labelmap()
        dense = isinstance(labelmap.colours, np.ndarray)
        labels = range(len(labelmap.colours)) if dense else [0, *(s.label for s in labelmap.structures)]
        colours = np.pad(labelmap.colours[np.array(labels)], ((0, 0), (0, 1)), constant_values=255)
        colours[0, 3] = 0
        table = pv.LookupTable(values=colours, scalar_range=(-0.5, labels[-1] + 0.5))
        if not dense:  # VTK then matches each value with an annotation, and interpolates none
            table.annotations = {label: str(label) for label in labels}
            table.IndexedLookupOn()
        return table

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
        return with_facts(volume, stored_facts(image))

    def _holding(self, segmentation: Segmentation, scalars: str | None) -> pv.ImageData:
        result = self._image.copy(deep=False)
        _set_scalars(result, LABELS, np.asarray(segmentation.labels))
        for data, name in product((result.point_data, result.cell_data), self._maps):
            data.pop(name, None)  # they were measured on other labels
        store_names(result, (s.label for s in segmentation.structures), (s.name for s in segmentation.structures))
        accessor = result.volseg
        accessor._segmentation, accessor._stamp = segmentation, _stamp_of(result)
        accessor._scalars = None if (source := scalars or self._image.active_scalars_name) == LABELS else source
        return result


def _set_scalars(image: pv.ImageData, name: str, values: np.ndarray) -> None:
    """On the points or on the cells, whichever there are so many of."""
    for data in (image.point_data, image.cell_data):
        data.pop(name, None)
    place = "point" if values.size == image.n_points else "cell"
    getattr(image, f"{place}_data")[name] = values.ravel()
    image.set_active_scalars(name, preference=place)


def _stamp_of(image: pv.ImageData) -> int:
    """When the labels were last edited."""
    return (image.GetPointData().GetArray(LABELS) or image.GetCellData().GetArray(LABELS)).GetMTime()
