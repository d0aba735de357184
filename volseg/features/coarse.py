"""Fields on a coarse grid over the whole scan, for what no block can know by itself."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.features.resampling import resampled
from volseg.workspace.blocks import BLOCK, Store, Workspace, tiles

MOST_CELLS = 8e6
"""Cells grow beyond the size asked for, to keep a field within this many."""


class Coarse(NamedTuple):
    """Values on cells of `factors` voxels along z, y, x."""

    values: Store
    factors: np.ndarray

    def on(self, box: Box) -> np.ndarray:
        """The field at each voxel of a box: interpolated linearly, as float32."""
        return resampled(self.values, box, 1 / self.factors)


def cell_factors(grid: Grid, size: float) -> np.ndarray:
    """Voxels along z, y, x in a cell whose edge is about `size` voxels of the finest axis."""
    size = max(size, np.cbrt(np.prod(grid.shape * grid.aspect) / MOST_CELLS))
    return np.maximum(np.round(size / grid.aspect), 1).astype(int)


def pooled(values: np.ndarray, factors: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
    """The mean (or with `np.maximum`, the greatest) of each cell of a block that holds whole cells."""
    if (factors == 1).all():
        return values
    for axis, factor in enumerate(factors):
        first, *others = (values[(slice(None),) * axis + (slice(k, None, factor),)] for k in range(factor))
        for other in others:
            first = combine(first, other)
        values = first
    return values / np.float32(np.prod(factors)) if combine is np.add else values


def gather(
    stage: str, cells_of: Callable[[Box], np.ndarray], grid: Grid, factors: np.ndarray, workspace: Workspace
) -> np.ndarray:
    """Fill a coarse array (..., z, y, x) from `cells_of(box)`. Boxes hold whole cells, so may reach past the scan."""
    shape = -(-np.array(grid.shape) // factors)
    boxes = tiles(shape.tolist(), np.maximum(BLOCK // factors, 1).tolist())
    parts = workspace.map(stage, partial(_of_cells, cells_of, factors.tolist()), boxes)
    field = np.empty((*parts[0].shape[:-3], *shape), parts[0].dtype)
    for box, part in zip(boxes, parts, strict=True):
        field[..., box[0], box[1], box[2]] = part
    return field


def _of_cells(cells_of: Callable[[Box], np.ndarray], factors: list[int], cells: Box) -> np.ndarray:
    return cells_of(tuple(slice(s.start * f, s.stop * f) for s, f in zip(cells, factors, strict=True)))
