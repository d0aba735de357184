"""From one grid to another that starts at the same corner."""

from __future__ import annotations

from functools import reduce
from operator import iadd, imul

import numpy as np

from volseg.core.volume import Box
from volseg.workspace.blocks import Store, read


def resampled(store: Store, box: Box, sizes: np.ndarray) -> np.ndarray:
    """A box of a grid whose voxels are `sizes` of the store's along z, y, x, as float32. The store's edge is repeated.

    Smaller voxels are interpolated linearly, and larger ones are averaged.
    """
    taps = [_taps(part, size, length) for part, size, length in zip(box, sizes.tolist(), store.shape, strict=True)]
    values = read(store, tuple(slice(int(rows.min()), int(rows.max()) + 1) for rows, _ in taps), np.float32)
    # Picking along x is the slowest, so it is done while the array is smallest.
    for axis in (0, 1, 2) if sizes[2] > 1 else (2, 1, 0):
        rows, weights = taps[axis]
        shape, first = (-1, *[1] * (2 - axis)), rows.min()
        used = [(row - first, weight.reshape(shape)) for row, weight in zip(rows, weights, strict=True) if weight.any()]
        values = reduce(iadd, (imul(values.take(row, axis), weight) for row, weight in used))
    return values


def _taps(part: slice, size: float, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows (taps, voxels) that each new voxel is a mean of, and their weights: a tent that is as wide as it."""
    centres, radius = (np.arange(part.start, part.stop) + 0.5) * size - 0.5, max(1.0, 0.75 * size)
    rows = np.floor(centres - radius).astype(int) + np.arange(1, int(np.ceil(2 * radius)) + 1)[:, None]
    weights = (radius - np.abs(rows - centres)).clip(0)
    return rows.clip(0, length - 1), (weights / weights.sum(axis=0)).astype(np.float32)


def covering(box: Box, sizes: np.ndarray, offset: np.ndarray | int = 0) -> Box:
    """The box that covers this one, moved by `offset`, on a grid where each of its voxels is `sizes` long."""
    starts, stops = (np.array([(s.start, s.stop) for s in box]).T + offset) * sizes
    return tuple(map(slice, np.floor(starts).astype(int).tolist(), np.ceil(stops).astype(int).tolist()))
