"""Local thickness: at each voxel, the diameter of the largest ball that holds it and fits inside its structure.

The definition is Hildebrand and Ruegsegger's (1997). Balls are chosen on the ridges of the labels' distance transform,
thinned so that the work does not grow with their size, and each is then measured across, from the grey values.
"""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np

from volseg.core.volume import Box
from volseg.measure.distance import sweep
from volseg.measure.keyed import Keyed, bins_of, histogram, quantiles, rows_of
from volseg.measure.levels import Levels
from volseg.measure.rays import PROFILE, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import (
    BLOCK,
    Store,
    Workspace,
    bounds,
    corner,
    extent,
    grown,
    overlap,
    read,
    tiles,
    whole,
    within,
)
from volseg.workspace.parallel import kernel

PERCENTILES = (0.05, 0.5, 0.95)
LARGEST_MEASURED, LARGEST_STORED = 24, 8
"""Radii, in voxels of the finest spacing. A larger ball is sized by the labels alone; is listed for all blocks."""
SPACING, SLACK = 0.25, 0.8
"""Centres lie this share of a radius and this many voxels apart, and a ball is painted as much wider as that needs."""


def local_thickness(voxels: Voxels, levels: Levels, workspace: Workspace) -> tuple[Store, np.ndarray]:
    """The map, in voxels of the finest spacing, and each structure's percentiles (n, 3) in millimetres."""
    shape, squares = voxels.grid.shape, None
    for axis in (2, 1, 0):
        pencils = tiles(shape, [n if k == axis else BLOCK for k, n in enumerate(shape)])
        before, squares = squares, workspace.zeros(shape, np.float32)
        workspace.map("Measuring depth", partial(_deepen, voxels, before, squares, axis), pencils)
    del before
    assert squares is not None
    small, thickness = workspace.zeros(shape, np.uint32), workspace.zeros(shape, np.float16)
    large = workspace.map("Fitting balls", partial(_fit, voxels, levels, squares, small), tiles(shape))
    del squares
    paint = partial(_paint_block, voxels, small, np.concatenate(large), thickness)
    found = quantiles(*bins_of(Keyed.joined(workspace.map("Measuring thickness", paint, tiles(shape)))), PERCENTILES)
    return thickness, found.at(np.arange(voxels.count) + 1) * min(voxels.grid.spacing)


def _deepen(voxels: Voxels, before: Store | None, after: Store, axis: int, box: Box) -> None:
    squares = np.full(extent(box), np.inf, np.float32) if before is None else read(before, box)
    sweep(voxels.structures(box), squares, axis, voxels.grid.aspect[axis])
    after[box] = squares


def _fit(voxels: Voxels, levels: Levels, squares: Store, store: Store, box: Box) -> np.ndarray:
    """Store a block's small balls at their centres, as two halves: radius and width. List the large ones."""
    aspect, near = voxels.grid.aspect, grown(box, 1)
    inner, labels = read(squares, near), voxels.structures(near)
    depth = np.sqrt(inner)
    ridge = np.flatnonzero(_ridge(depth, labels, aspect))
    # The deepest first, within each structure, whose voxels then stay in the cache. Floats sort as their bits do.
    keys = (labels.take(ridge).astype(np.int64) << 16) - (depth.take(ridge).view(np.int32) >> 15)
    ridge = np.sort(keys * depth.size + ridge) % depth.size
    centres, radii = np.column_stack(np.unravel_index(ridge, depth.shape)), depth.take(ridge).astype(float)
    np.sqrt(np.abs(np.subtract(inner, 1, out=inner), out=inner), out=inner)
    ridge, centres, radii = rows_of((ridge, centres, radii), _thinned(labels, inner, centres, radii, aspect))
    centres, widths, small = centres + corner(near), 2 * radii, radii <= LARGEST_MEASURED
    if small.any():
        reach = _beyond(radii[small].max(), aspect.max()) + (PROFILE - 1) * aspect.max()
        wide = grown(bounds(centres[small]), np.ceil(reach / aspect).astype(int) + 1)
        found = voxels.structures(wide), voxels.grey(wide), centres[small] - corner(wide), radii[small]
        widths[small] = _across(*found, aspect, levels)
    stored, halves = radii <= LARGEST_STORED * aspect.max() ** 0.5, np.zeros((*extent(box), 2), np.float16)
    halves[tuple((centres[stored] - corner(box)).T)] = np.column_stack([radii, widths])[stored]
    store[box] = halves.view(np.uint32)[..., 0]
    return np.column_stack([centres, radii, labels.take(ridge), widths])[~stored]


def _across(
    labels: np.ndarray, grey: np.ndarray, centres: np.ndarray, radii: np.ndarray, aspect: np.ndarray, levels: Levels
) -> np.ndarray:
    """The chord through each ball's centre, between the places where it touches the surface."""
    owners, (axes, spread) = labels[tuple(centres.T)], _touched(labels, centres, radii, aspect)
    rays = Rays.along(centres * 1.0, axes, aspect)
    ways = rays, rays.turned()
    ends = [way.run(labels, owners, radii / rays.units + 2.5) for way in ways]
    chords = ends[0][0] + ends[1][0]
    # A ball in a corner, or at a cut, has no wall opposite to the one that it touches.
    held = np.isfinite(chords) & (chords * rays.units < 2 * radii + 1.3 * rays.units)
    held &= (ends[0][1] != UNSEEN) & (ends[1][1] != UNSEEN)
    widths, solid, sides = 2.0 * radii, chords[held], levels.sides[owners[held]]
    chords = chords[held]
    for way, (lengths, _) in zip(ways, ends, strict=True):
        out = way.where(held).moved(lengths[held])
        chords = chords + out.edge(grey, sides, solid, out.run(labels, 0 * owners[held], 2 * PROFILE, owners[held])[0])
    # Blur draws a curved edge inwards: not at all on a plate, and twice as far on a ball as on a rod.
    bends, chords = np.interp(spread[held], (1.7, 2.4, 2.85), (0, 1, 2)), np.maximum(chords * rays.units[held], 0.1)
    drawn_in = 2 * bends * levels.blur**2 * chords / (chords**2 + 8 * levels.blur**2)
    widths[held] = chords + drawn_in * np.isfinite(sides[:, 0])
    return widths


def _paint_block(voxels: Voxels, small: Store, large: np.ndarray, store: Store, box: Box) -> Keyed:
    aspect, values = voxels.grid.aspect, np.zeros(extent(box), np.float16)
    wide = grown(box, np.ceil((LARGEST_STORED * aspect.max() ** 0.5 + 2) / aspect).astype(int))
    wide = overlap(wide, whole(voxels.grid.shape))
    halves, around = np.asarray(small[wide]), voxels.structures(wide)
    at = np.unravel_index(np.flatnonzero(halves != 0), halves.shape)
    radii, widths = halves[at].view(np.float16).reshape(-1, 2).T
    large = large[(np.abs(large[:, :3] - corner(box) - BLOCK / 2) < BLOCK / 2 + 2 * large[:, 3:4]).all(axis=1)]
    balls = np.vstack([np.column_stack([np.transpose(at) + corner(wide), radii, around[at], widths]), large])
    balls[:, :3] -= corner(box)
    balls = balls[np.lexsort((-balls[:, 3], balls[:, 4]))]
    widths = balls[:, 5].astype(np.float16)
    counts = _paint(around[within(box, wide)].copy(), balls, widths.view(np.uint16), aspect, values.view(np.uint16))
    store[box] = values
    return histogram(balls[counts > 0, 4], balls[counts > 0, 5], counts[counts > 0], 1.0)


@kernel
def _ridge(depth: np.ndarray, labels: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """The voxels, but for the outermost, whose ball lies not mostly within that of a neighbour. This vectorises."""
    ridge, (z_rise, y_rise, x_rise) = (
        np.zeros(depth.shape, np.bool_),
        (0.4 * aspect[0], 0.4 * aspect[1], 0.4 * aspect[2]),
    )
    for z in range(depth.shape[0] - 2):
        for y in range(depth.shape[1] - 2):
            for x in range(depth.shape[2] - 2):
                here, label = depth[z + 1, y + 1, x + 1], labels[z + 1, y + 1, x + 1]
                rises = not 0 < here < np.inf
                for k in (0, 2):
                    rises |= (labels[z + k, y + 1, x + 1] == label) & (depth[z + k, y + 1, x + 1] - here >= z_rise)
                    rises |= (labels[z + 1, y + k, x + 1] == label) & (depth[z + 1, y + k, x + 1] - here >= y_rise)
                    rises |= (labels[z + 1, y + 1, x + k] == label) & (depth[z + 1, y + 1, x + k] - here >= x_rise)
                ridge[z + 1, y + 1, x + 1] = not rises
    return ridge


@kernel
def _span(centre: float, square: float, step: float, size: int) -> range:
    """The indices on an axis whose squared distance from a centre is at most `square`."""
    half = np.sqrt(max(square, 0.0)) / step
    start, stop = max(int(np.ceil(centre - half)), 0), min(int(np.floor(centre + half)) + 1, size)
    return range(np.uint32(start), np.uint32(max(stop, 0)))  # unsigned indices are not checked for a sign


@kernel
def _painted(radius: float) -> float:
    return radius * (1 + SPACING**2 / 2) + SLACK


@kernel
def _thinned(
    labels: np.ndarray, inner: np.ndarray, centres: np.ndarray, radii: np.ndarray, aspect: np.ndarray
) -> np.ndarray:
    """Which balls, the largest first, lie near none that was kept before, and hold a voxel that none will paint.

    `inner` is how far the voxels of each voxel's ball lie from it.
    """
    kept, taken = np.zeros(len(radii), np.bool_), np.zeros(labels.shape, np.bool_)
    for k in range(len(radii)):
        cz, cy, cx = centres[k, 0], centres[k, 1], centres[k, 2]
        if not taken[cz, cy, cx]:
            kept[k], label, painted = True, labels[cz, cy, cx], _painted(radii[k])
            near = min(SPACING * radii[k] + SLACK, 0.99 * radii[k])
            for z in _span(cz, painted**2, aspect[0], labels.shape[0]):
                off_z = ((z - cz) * aspect[0]) ** 2
                for y in _span(cy, painted**2 - off_z, aspect[1], labels.shape[1]):
                    off_y = off_z + ((y - cy) * aspect[1]) ** 2
                    for x in _span(cx, painted**2 - off_z, aspect[2], labels.shape[2]):
                        reach = max(near, painted - inner[z, y, x])
                        taken[z, y, x] |= (labels[z, y, x] == label) & (off_y + ((x - cx) * aspect[2]) ** 2 <= reach**2)
    return kept


@lru_cache(1)
def _neighbourhood(aspect: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Of each two opposite offsets one (n, 3), as far as `_axes` looks, nearest first, and their squared lengths."""
    halves = (_beyond(LARGEST_MEASURED, max(aspect)) / np.array(aspect)).astype(int)
    offsets = np.indices(2 * halves + 1).reshape(3, -1).T - halves
    offsets = offsets[: len(offsets) // 2]
    squares = offsets**2 @ np.square(aspect)
    return offsets[order := np.argsort(squares, kind="stable")], squares[order]


def _beyond(radii: Any, thickest: float) -> Any:
    return 1.2 * radii + 0.5 + thickest


def _touched(labels: np.ndarray, centres: np.ndarray, radii: np.ndarray, aspect: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each ball, the main axis of the foreign voxels just beyond it, and over how many axes they are spread."""
    (offsets, squares), strides = _neighbourhood(tuple(aspect)), np.cumprod([1, *labels.shape[:0:-1]])[::-1]
    reaches = _beyond(radii, aspect.max()) ** 2
    shells = np.searchsorted(squares, np.column_stack([radii**2 * 0.999, reaches]))
    offsets = offsets[: shells.max()]
    return _axes(labels.ravel(), centres @ strides, shells, reaches, offsets @ strides, offsets * aspect)


@kernel
def _axes(
    flat: np.ndarray, centres: np.ndarray, shells: np.ndarray, reaches: np.ndarray, jumps: np.ndarray, aways: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    axes, spread = np.empty((len(centres), 3)), np.empty(len(centres))
    for k in range(len(centres)):
        zz = yy = xx = zy = zx = yx = 0.0
        label, nearest = flat[centres[k]], np.uint32(0)
        for back in range(shells[k, 1] - shells[k, 0]):
            row = np.uint32(shells[k, 1] - 1 - back)
            a, b = flat[np.uint64(centres[k] + jumps[row])], flat[np.uint64(centres[k] - jumps[row])]
            foreign = ((a != label) & (a != UNSEEN)) + ((b != label) & (b != UNSEEN))
            dz, dy, dx = aways[row, 0], aways[row, 1], aways[row, 2]
            weight, nearest = foreign * (reaches[k] - dz * dz - dy * dy - dx * dx), row if foreign else nearest
            zz, yy, xx = zz + weight * dz * dz, yy + weight * dy * dy, xx + weight * dx * dx
            zy, zx, yx = zy + weight * dz * dy, zx + weight * dz * dx, yx + weight * dy * dx
        dz, dy, dx = aways[nearest, 0], aways[nearest, 1], aways[nearest, 2]
        for _ in range(6):  # power iteration
            dz, dy, dx = zz * dz + zy * dy + zx * dx, zy * dz + yy * dy + yx * dx, zx * dz + yx * dy + xx * dx
        size = np.sqrt(dz * dz + dy * dy + dx * dx)
        dz, dy, dx = (dz / size, dy / size, dx / size) if size > 0 else (1.0, 0.0, 0.0)
        along = zz * dz * dz + yy * dy * dy + xx * dx * dx + 2 * (zy * dz * dy + zx * dz * dx + yx * dy * dx)
        axes[k, 0], axes[k, 1], axes[k, 2], spread[k] = dz, dy, dx, (zz + yy + xx) / (along + 1e-9)
    return axes, spread


@kernel
def _paint(
    labels: np.ndarray, balls: np.ndarray, widths: np.ndarray, aspect: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Paint balls (z, y, x, radius, structure) on what is left of their structures, and count each one's voxels."""
    counts = np.zeros(len(balls))
    for k in range(len(balls)):
        cz, cy, cx, square, owner = balls[k, 0], balls[k, 1], balls[k, 2], _painted(balls[k, 3]) ** 2, int(balls[k, 4])
        count, width = 0, widths[k]
        for z in _span(cz, square, aspect[0], labels.shape[0]):
            left = square - ((z - cz) * aspect[0]) ** 2
            for y in _span(cy, left, aspect[1], labels.shape[1]):
                for x in _span(cx, left - ((y - cy) * aspect[1]) ** 2, aspect[2], labels.shape[2]):
                    bare = (labels[z, y, x] == owner) & (out[z, y, x] == 0)
                    out[z, y, x] |= width * bare
                    count += bare
        counts[k] = count
    return counts
