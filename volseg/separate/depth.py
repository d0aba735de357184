"""How deep each voxel lies in its material: an exact distance transform, one axis at a time, with no halo."""

from __future__ import annotations

from functools import partial

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.features.filters import looked_up
from volseg.workspace.blocks import BLOCK, Store, Workspace, read, tiles
from volseg.workspace.parallel import kernel

DEEPEST = 32_000
"""The cap on squared depth (179 voxels), so that the sum of two fits 16 bits."""
CODE = 19
"""A depth is stored as this many times its root: to 5 % at a surface, and to 1 % at 30 voxels."""
CODES = np.round(CODE * np.arange(DEEPEST + 1) ** 0.25).astype(np.uint8)


def find_depth(phase: Store, grid: Grid, workspace: Workspace) -> Store:
    """The distance to the nearest voxel of another phase, as a byte that `in_voxels` reads; 0 in phase 0.

    The scan's border is no edge: what it cuts is taken to go on.
    """
    depth = phase
    # Only the middle pass needs two bytes, which keeps the peak of memory down.
    for axis, dtype in ((2, np.uint8), (1, np.uint16), (0, np.uint8)):
        pencils = tiles(grid.shape, [n if k == axis else BLOCK for k, n in enumerate(grid.shape)])
        nearer = workspace.zeros(grid.shape, dtype)
        workspace.map("Measuring depth", partial(_sweep, phase, depth, nearer, axis, grid.aspect), pencils)
        depth = nearer
    return depth


def in_voxels(depth: np.ndarray) -> np.ndarray:
    """Coded depths in voxels of the finest axis, as float32."""
    roots = depth * np.float32(1 / CODE)
    return np.square(roots, out=roots)


def _sweep(phase: Store, depth: Store, out: Store, axis: int, aspect: np.ndarray, box: Box) -> None:
    if not (phases := read(phase, box)).any():
        return
    if axis == 2:
        steps = np.zeros_like(phases)
        _along_rows(phases.reshape(-1, phases.shape[2]), steps.reshape(-1, phases.shape[2]))
        out[box] = steps
        return
    before = looked_up(_squares(256, aspect[2]), read(depth, box)) if axis == 1 else read(depth, box)
    layers, length, width = phases.shape[1 - axis], phases.shape[axis], phases.shape[2]
    layer_stride, row_stride = (length * width, width) if axis == 1 else (width, layers * width)
    after = np.zeros_like(before)
    flat = phases.reshape(-1), before.reshape(-1), after.reshape(-1)
    _across_rows(*flat, _squares(length + 1, aspect[axis]), layers, layer_stride, length, row_stride, width)
    out[box] = after if axis == 1 else looked_up(CODES, after)


def _squares(count: int, step: float) -> np.ndarray:
    return np.minimum(np.round((np.arange(count) * step) ** 2), DEEPEST).astype(np.uint16)


@kernel
def _along_rows(phase: np.ndarray, out: np.ndarray) -> None:
    """Steps along x to another phase, up to 255."""
    width = phase.shape[1]
    for row in range(len(phase)):
        start = 0
        for stop in range(1, width + 1):
            if stop == width or phase[row, stop] != phase[row, start]:
                if phase[row, start]:
                    for x in range(start, stop):
                        out[row, x] = min(x - start + 1 if start > 0 else 255, stop - x if stop < width else 255, 255)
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
