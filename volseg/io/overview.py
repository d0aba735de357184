"""Labels and their scan at a coarser level, for pictures: a screen shows a few hundred voxels across."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from volseg.core.volume import Box, Grid, Volume
from volseg.io.inputs.labels import as_labels
from volseg.io.inputs.repairs import repaired
from volseg.io.pyramid import level_strides, thinned_shape
from volseg.io.unread import Unread, chunk_shape, reader_of, sampled_part
from volseg.workspace.blocks import BLOCK, tiles
from volseg.workspace.parallel import thread_map

MOST_DRAWN = 40e6
"""Voxels. The renderer would itself reduce many more."""


def coarsened(labels: Any, grid: Grid, volume: Volume | None) -> tuple[np.ndarray, Grid, Volume | None]:
    """Every so many voxels of labels, their grid and their scan. The smallest structures may be missing."""
    strides = _strides(grid)
    coarse = replace(grid, shape=thinned_shape(grid.shape, strides), spacing=tuple(strides[::-1] * grid.spacing))
    if volume:
        array = repaired(_thinned(volume.array, strides), volume.modality, in_place=True)[0]
        volume = replace(volume, array=array, grid=coarse)
    return as_labels(_thinned(labels, strides)), coarse, volume


def is_drawn_whole(grid: Grid) -> bool:
    return math.prod(grid.shape) <= MOST_DRAWN


def _strides(grid: Grid) -> np.ndarray:
    return next(s for s in level_strides(grid) if math.prod(thinned_shape(grid.shape, s)) <= MOST_DRAWN)


def _thinned(array: Any, strides: np.ndarray) -> np.ndarray:
    """`array[::z, ::y, ::x]`, from the coarsest stored level that is fine enough."""
    lines = [np.arange(0, n, stride) for n, stride in zip(array.shape, strides, strict=True)]
    if not isinstance(array, Unread):
        return _sample(array.__getitem__, array.shape, array.dtype, (BLOCK,) * 3, lines)
    enough = math.prod(len(line) - 1 for line in lines) or 1  # other writers round a level's size down
    with replace(array, request=replace(array.request, enough_voxels=enough)).opened() as source:
        shape, chunk = source.grid.shape, chunk_shape(source)
        lines = [line * n // full for line, n, full in zip(lines, shape, array.shape, strict=True)]
        if source.chunked is None and not source.by_range:
            return source.read()[np.ix_(*lines)]
        piece = [g * max(1, BLOCK // g) if g > 1 else 1 for g in chunk]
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
