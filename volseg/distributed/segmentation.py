"""A segmentation whose voxels stay on disk."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.distributed import measures
from volseg.distributed.overview import Overview, is_drawn_whole
from volseg.io import outputs
from volseg.io.atomic import whole_or_nothing
from volseg.io.write_ome_zarr import write_labels
from volseg.measure.colours import choose_colours
from volseg.measure.table import Table
from volseg.segmentation import Segmentation
from volseg.workspace import memory
from volseg.workspace.blocks import Workspace


class LargeSegmentation(Segmentation):
    """`labels`, `materials` and `context` are Dask arrays, and `volume.array` reads what it is indexed for.

    They lie in a scratch folder, which lasts as long as this object or any of them.
    """

    @cached_property
    def _stored(self) -> Any:
        return self._label_voxels()

    @cached_property
    def labels(self) -> Any:  # type: ignore[override]
        return self._stored.to_dask()

    @property
    def materials(self) -> Any:
        stored: Any = self._cuts.separation.materials(self._run.workspace)
        return stored if isinstance(stored, np.ndarray) else stored.to_dask()  # `in_memory` may have made them

    @cached_property
    def colours(self) -> np.ndarray:
        return choose_colours(self, measures.gaps(self._stored, self.grid, self._run.workspace))

    @cached_property
    def _table(self) -> Table:
        if memory.fits(self._bytes_whole):
            return self.in_memory().table()
        return measures.measure(self, self._stored, self.volume.array, self._run.workspace)

    @property
    def _bytes_whole(self) -> int:
        return memory.work_bytes(self.grid.shape, self.volume.array.dtype.itemsize)

    def in_memory(self) -> Segmentation:
        """The same result with numpy arrays, if there is room for them."""
        memory.require(self._bytes_whole, "holding these labels and their scan")
        volume = replace(self.volume, array=np.asarray(self.volume.array))
        whole = Segmentation(
            replace(self._run, volume=volume, workspace=Workspace(self._run.workspace.threads)), self._cuts, self.seeds
        )
        vars(whole).update(labels=np.asarray(self._stored), colours=self.colours, notes=self.notes)
        return whole

    def overview(self, measured: bool = False) -> LabelMap:
        return self.in_memory() if measured else self._overview

    @cached_property
    def _overview(self) -> LabelMap:
        if is_drawn_whole(self.grid):
            return self.in_memory()
        return Overview(self._stored, self.grid, self.volume, {s.label: s.name for s in self.structures}, self.colours)

    def save(self, path: str | PathLike[str]) -> None:
        kind = outputs.check_output(path, self.volume)
        if kind is outputs.FORMATS[".zarr"]:
            with whole_or_nothing(path) as draft:
                write_labels(self, draft, self._stored, self._run.workspace)
        elif kind.takes == "array" and kind.streams:
            outputs.save_scan(replace(self.volume, array=self._stored), path)
        else:
            outputs.save(self if kind.streams else self.in_memory(), path)
