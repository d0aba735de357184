"""How deep each voxel lies in its material: an exact distance transform, one axis at a time, with no halo."""

from __future__ import annotations

from functools import partial

import numpy as np

from volseg.blocks import BLOCK, Store, Workspace, read, tiles
from volseg.parallel import kernel
from volseg.volume import Box, Grid

DEEPEST = 32_000
"""The cap on squared depth (179 voxels), so that the sum of two fits 16 bits."""


def squared_depth(phase: Store, grid: Grid, workspace: Workspace) -> Store:
    """Squared distance, in voxels of the finest axis, to the nearest voxel of another phase; 0 in phase 0.

    The scan's border is no edge: what it cuts is taken to go on.
    """
    depth = None
    for axis in (2, 1, 0):
        pencils = tiles(grid.shape, [n if k == axis else BLOCK for k, n in enumerate(grid.shape)])
        nearer = workspace.zeros(grid.shape, np.uint16)
        workspace.map("Measuring depth", partial(_sweep, phase, depth, nearer, axis, grid.aspect[axis]), pencils)
        depth = nearer
    assert depth is not None
    return depth


def _sweep(phase: Store, depth: Store | None, out: Store, axis: int, step: float, box: Box) -> None:
    phases = read(phase, box)
    squares = np.minimum(np.round((np.arange(phases.shape[axis] + 1) * step) ** 2), DEEPEST).astype(np.uint16)
    result = np.zeros(phases.shape, np.uint16)
    if depth is None:
        _along_rows(phases.reshape(-1, phases.shape[2]), squares, result.reshape(-1, phases.shape[2]))
    else:
        layers, length, width = phases.shape[1 - axis], phases.shape[axis], phases.shape[2]
        layer_stride, row_stride = (length * width, width) if axis == 1 else (width, layers * width)
        flat = phases.reshape(-1), read(depth, box).reshape(-1), result.reshape(-1)
        _across_rows(*flat, squares, layers, layer_stride, length, row_stride, width)
    out[box] = result


@kernel
def _along_rows(phase: np.ndarray, squares: np.ndarray, out: np.ndarray) -> None:
    width = phase.shape[1]
    for row in range(len(phase)):
        start = 0
        for stop in range(1, width + 1):
            if stop == width or phase[row, stop] != phase[row, start]:
                if phase[row, start]:
                    for x in range(start, stop):
                        before = squares[x - start + 1] if start > 0 else DEEPEST
                        out[row, x] = min(before, squares[stop - x] if stop < width else DEEPEST)
                start = stop


@kernel
def _across_rows(
    phase: np.ndarray,
    depth: np.ndarray,
    out: np.ndarray,
    squares: np.ndarray,
    layers: int,
    layer_stride: int,
    length: int,
    row_stride: int,
    width: int,
) -> None:
    """Try ever farther rows until none can be nearer. Whole rows at a time vectorise, which beats a parabola stack."""
    for layer in range(layers):
        for row in range(length):
            start = layer * layer_stride + row * row_stride
            own, best, deepest = phase[start:], out[start:], np.uint16(0)
            first = depth[start:]
            for x in range(width):
                best[x] = first[x]
                deepest = max(deepest, first[x])
            for away in range(1, max(row + 1, length - row)):
                square = squares[away]
                if square >= deepest:
                    break
                before = start - away * row_stride if row >= away else start
                after = start + away * row_stride if row + away < length else start
                phase_a, depth_a, phase_b, depth_b = phase[before:], depth[before:], phase[after:], depth[after:]
                deepest = np.uint16(0)
                for x in range(width):
                    a, b = (
                        np.uint16(depth_a[x] * (phase_a[x] == own[x])),
                        np.uint16(depth_b[x] * (phase_b[x] == own[x])),
                    )
                    nearest = min(best[x], np.uint16(min(a, b) + square))
                    best[x] = nearest
                    deepest = max(deepest, nearest)
