"""Labels and their scan at a coarser level, for pictures: a screen shows a few hundred voxels across."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.core.volume import Box, Grid, Volume
from volseg.distributed.lazy import Unread, grain_of, reader_of, sampled_part
from volseg.io.inputs import ome_zarr
from volseg.io.inputs.labels import as_labels
from volseg.io.inputs.repairs import repaired
from volseg.io.inputs.source import Request, by
from volseg.io.pyramid import level_strides, thinned_shape
from volseg.io.scans import load_labels, open_scan
from volseg.workspace.blocks import BLOCK, tiles
from volseg.workspace.parallel import thread_map

MOST_DRAWN = 40e6
"""Voxels. The renderer would itself reduce many more."""


class Overview(LabelMap):
    """Every so many voxels of a label map. Its measures are rough, and the smallest structures may be missing."""

    def __init__(
        self, labels: Any, grid: Grid, volume: Volume | None, names: Mapping[int, str], colours: np.ndarray | None
    ) -> None:
        strides = _strides(grid)
        coarse = replace(grid, shape=thinned_shape(grid.shape, strides), spacing=tuple(strides[::-1] * grid.spacing))
        if volume:
            array = repaired(_thinned(volume.array, strides), volume.modality, in_place=True)[0]
            volume = replace(volume, array=array, grid=coarse)
        super().__init__(as_labels(_thinned(labels, strides)), coarse, volume, names)
        if colours is not None and all(s.label < len(colours) and colours[s.label].any() for s in self.structures):
            self.colours = colours
        self.note = f"Drawn from a coarser level: {by(coarse.shape[::-1])} of {by(grid.shape[::-1])} voxels."

    def overview(self, measured: bool = False) -> LabelMap:
        if measured:
            raise VolsegError("a report needs every voxel, and these labels are too large; write a picture instead")
        return self


def is_drawn_whole(grid: Grid) -> bool:
    return math.prod(grid.shape) <= MOST_DRAWN


def load_drawable(path: str, volume: Volume | None) -> LabelMap:
    """`load_labels`, or an overview of large chunked labels and of the labels of a scan that was left unread."""
    chunked, held = ome_zarr.is_zarr(Path(path)), volume is None or volume.in_memory
    if held and not chunked:
        return load_labels(path, volume)
    with open_scan(path, Request(labels=True)) as source:
        listed = ome_zarr.listed_colours(Path(path)) if chunked else {}
    if held and is_drawn_whole(source.grid):
        return load_labels(path, volume)
    if volume and volume.grid.shape != source.grid.shape:
        raise VolsegError(f"{path}: does not lie on the scan's grid: {source.grid.difference(volume.grid)}")
    colours = np.zeros((max(listed, default=0) + 1, 3), np.uint8)
    colours[list(listed)] = np.reshape(list(listed.values()), (-1, 3))
    labels = Unread(path, Request(labels=True), source.grid.shape, source.dtype)
    return Overview(labels, volume.grid if volume else source.grid, volume, source.names, colours)


def _strides(grid: Grid) -> np.ndarray:
    return next(s for s in level_strides(grid) if math.prod(thinned_shape(grid.shape, s)) <= MOST_DRAWN)


def _thinned(array: Any, strides: np.ndarray) -> np.ndarray:
    """`array[::z, ::y, ::x]`, from the coarsest stored level that is fine enough."""
    lines = [np.arange(0, n, stride) for n, stride in zip(array.shape, strides, strict=True)]
    if not isinstance(array, Unread):
        return _sample(array.__getitem__, array.shape, array.dtype, (BLOCK,) * 3, lines)
    enough = math.prod(len(line) - 1 for line in lines) or 1  # other writers round a level's size down
    with replace(array, request=replace(array.request, enough_voxels=enough)).opened() as source:
        shape, grain = source.grid.shape, grain_of(source)
        lines = [line * n // full for line, n, full in zip(lines, shape, array.shape, strict=True)]
        if source.chunked is None and not source.by_range:
            return source.read()[np.ix_(*lines)]
        piece = [g * max(1, BLOCK // g) if g > 1 else 1 for g in grain]
        return _sample(reader_of(source), shape, source.dtype, piece, lines)


def _sample(
    read: Callable[[Box], np.ndarray],
    shape: Sequence[int],
    dtype: np.dtype,
    piece: Sequence[int],
    lines: list[np.ndarray],
) -> np.ndarray:
    sample = np.empty([len(line) for line in lines], dtype)

    def fill(box: Box) -> None:
        place, own = sampled_part(lines, box)
        if sample[place].size:
            sample[place] = read(box)[own]

    thread_map(fill, tiles(shape, piece))
    return sample
