"""Local thickness: at each voxel, the diameter of the largest ball that holds it and fits inside its structure.

The definition is Hildebrand and Ruegsegger's (1997). Balls are chosen on the ridges of the labels' distance transform,
thinned so that the work does not grow with their size, and each is then measured across, from the grey values.
"""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np

from volseg.core.volume import Box
from volseg.measure.distance import shallow_squares, sweep
from volseg.measure.keyed import Keyed, bins_of, histogram, quantiles
from volseg.measure.levels import Levels
from volseg.measure.rays import PROFILE, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace import blocks
from volseg.workspace.blocks import BLOCK, Store, Workspace, corner, extent, grown, overlap, read, tiles, whole, within
from volseg.workspace.parallel import kernel

PERCENTILES = (0.05, 0.5, 0.95)
LARGEST_MEASURED, SHALLOW = 24, 8.0
"""Radii, in voxels of the finest spacing. A larger ball is sized by the labels alone; needs depths from the whole scan,
and is listed for all blocks."""
GROUP, CELL = 400, 32
"""A structure with more candidates than this in a block has them thinned in cells of so many voxels."""
SPACING, SLACK = 0.25, 0.8
"""Centres lie this share of a radius and this many voxels apart, and a ball is painted as much wider as that needs."""


def local_thickness(
    voxels: Voxels, levels: Levels, sizes: np.ndarray, workspace: Workspace
) -> tuple[Store, np.ndarray]:
    """The map, in voxels of the finest spacing, and each structure's percentiles (n, 3) in millimetres."""
    shape, boxes = voxels.grid.shape, tiles(voxels.grid.shape)
    small, thickness = workspace.zeros(shape, np.uint32), workspace.zeros(shape, np.float16)
    shallow = min(SHALLOW, np.cbrt(sizes.max(initial=0) * voxels.grid.aspect.prod() * 3 / (4 * np.pi)) + 1)
    fit = partial(_fit, voxels, levels, shallow, small)
    fitted = workspace.map("Fitting balls", partial(fit, None), boxes)
    if deep := [box for box, balls in zip(boxes, fitted, strict=True) if balls is None]:
        fitted += workspace.map("Fitting large balls", partial(fit, _depths(voxels, workspace)), deep)
    large = np.concatenate([balls for balls in fitted if balls is not None])
    paint = partial(_paint_block, voxels, shallow, small, large, thickness)
    found = quantiles(*bins_of(Keyed.joined(workspace.map("Measuring thickness", paint, boxes))), PERCENTILES)
    return thickness, found.at(np.arange(voxels.count) + 1) * min(voxels.grid.spacing)


def _depths(voxels: Voxels, workspace: Workspace) -> Store | None:
    """Squared, and however great."""
    shape, squares = voxels.grid.shape, None
    for axis in (2, 1, 0):
        pencils = tiles(shape, [n if k == axis else BLOCK for k, n in enumerate(shape)])
        before, squares = squares, workspace.zeros(shape, np.float32)
        workspace.map("Measuring depth", partial(_deepen, voxels, before, squares, axis), pencils)
    return squares


def _deepen(voxels: Voxels, before: Store | None, after: Store, axis: int, box: Box) -> None:
    squares = np.full(extent(box), np.inf, np.float32) if before is None else read(before, box)
    sweep(voxels.structures(box), squares, axis, voxels.grid.aspect[axis])
    after[box] = squares


def _fit(
    voxels: Voxels, levels: Levels, shallow: float, store: Store, squares: Store | None, box: Box
) -> np.ndarray | None:
    """Store a block's small balls at their centres, as two halves: radius and width. List the large ones.

    With no `squares`, the depths are found from the block's surroundings; if those do not tell them, nothing is done.
    """
    aspect = voxels.grid.aspect
    near = grown(box, 1 + np.floor(shallow / aspect).astype(int) * (squares is None))
    labels, core = voxels.structures(near), np.array([[s.start, s.stop] for s in within(box, near)])
    if squares is None:
        blocks.repeat_edges(labels, within(overlap(near, whole(voxels.grid.shape)), near))
    inner = shallow_squares(labels, aspect, shallow) if squares is None else read(squares, near)
    if squares is None and inner[within(grown(box, 1), near)].max() > shallow**2:
        return None
    ridge = _thinned(_ridge(inner, labels, core, aspect), inner.ravel(), labels.ravel(), aspect)
    centres, owners = ridge[:, 1:] + corner(near), labels.take(ridge[:, 0])
    radii = np.sqrt(inner.take(ridge[:, 0]), dtype=float)
    widths, small = 2 * radii, radii <= LARGEST_MEASURED
    if small.any():
        reach = _beyond(radii[small].max(), aspect.max()) + (PROFILE - 1) * aspect.max()
        wide = grown(blocks.bounds(centres[small]), np.ceil(reach / aspect).astype(int) + 1)
        found = voxels.structures(wide), voxels.grey(wide), centres[small] - corner(wide), radii[small]
        widths[small] = _across(*found, aspect, levels)
    stored, halves = radii <= shallow * aspect.max() ** 0.5, np.zeros((*extent(box), 2), np.float16)
    halves[tuple((centres[stored] - corner(box)).T)] = np.column_stack([radii, widths])[stored]
    store[box] = halves.view(np.uint32)[..., 0]
    return np.column_stack([centres, radii, owners, widths])[~stored]


def _across(
    labels: np.ndarray, grey: np.ndarray, centres: np.ndarray, radii: np.ndarray, aspect: np.ndarray, levels: Levels
) -> np.ndarray:
    """The chord through each ball's centre, between the places where it touches the surface."""
    owners, (axes, spread) = labels[tuple(centres.T)], _touched(labels, centres, radii, aspect)
    rays = Rays.along(centres * 1.0, axes, aspect)
    ways = rays, rays.turned()
    ends = [way.run(labels, owners, radii / rays.units + 2.5) for way in ways]
    chords, bends = ends[0][0] + ends[1][0], np.interp(spread, (1.7, 2.4, 2.85), (0, 1, 2))
    # A ball in a corner, or at a cut, has no wall opposite to the one that it touches. A centre on the grid misses
    # the true one along each axis that the surface bends round.
    held = np.isfinite(chords) & (chords * rays.units < 2 * radii + (1.3 + 0.4 * bends) * rays.units)
    held &= (ends[0][1] != UNSEEN) & (ends[1][1] != UNSEEN)
    widths, solid, sides = 2.0 * radii, chords[held], levels.sides[owners[held]]
    chords = chords[held]
    for way, (lengths, _) in zip(ways, ends, strict=True):
        out = way.where(held).moved(lengths[held])
        chords = chords + out.edge(grey, sides, solid, out.run(labels, 0 * owners[held], 2 * PROFILE, owners[held])[0])
    # Blur draws a curved edge inwards: not at all on a plate, and twice as far on a ball as on a rod.
    bends, chords = bends[held], np.maximum(chords * rays.units[held], 0.1)
    drawn_in = 2 * bends * levels.blur**2 * chords / (chords**2 + 8 * levels.blur**2)
    widths[held] = chords + drawn_in * np.isfinite(sides[:, 0])
    return widths


def _paint_block(voxels: Voxels, shallow: float, small: Store, large: np.ndarray, store: Store, box: Box) -> Keyed:
    aspect, values = voxels.grid.aspect, np.zeros(extent(box), np.float16)
    wide = grown(box, (_painted(shallow * aspect.max() ** 0.5) / aspect).astype(int))
    wide = overlap(wide, whole(voxels.grid.shape))
    halves, around = np.asarray(small[wide]), voxels.structures(wide)
    at = np.unravel_index(np.flatnonzero(halves != 0), halves.shape)
    radii, widths = halves[at].view(np.float16).reshape(-1, 2).T
    large = large[(np.abs(large[:, :3] - corner(box) - BLOCK / 2) < BLOCK / 2 + 2 * large[:, 3:4]).all(axis=1)]
    balls = np.vstack([np.column_stack([np.transpose(at) + corner(wide), radii, around[at], widths]), large])
    balls[:, :3] -= corner(box)
    balls = balls.take(np.lexsort((-balls[:, 3], balls[:, 4])), axis=0)
    widths = balls[:, 5].astype(np.float16)
    counts = _paint(around[within(box, wide)].copy(), balls, widths.view(np.uint16), aspect, values.view(np.uint16))
    store[box] = values
    return histogram(balls[counts > 0, 4], balls[counts > 0, 5], counts[counts > 0], 1.0)


@kernel
def _ridge(squares: np.ndarray, labels: np.ndarray, core: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """The voxels of a box whose ball lies not mostly within that of a neighbour: the flat index, z, y and x."""
    found, count = np.empty((labels.size, 4), np.int32), 0
    ridge, flat, owners = np.empty(core[2, 1] - core[2, 0], np.int32), squares.ravel(), labels.ravel()
    jumps = squares[0].size, squares.shape[2], np.int64(1)
    rises = np.float32(0.4 * aspect[0]), np.float32(0.4 * aspect[1]), np.float32(0.4 * aspect[2])
    for z in range(core[0, 0], core[0, 1]):
        for y in range(core[1, 0], core[1, 1]):
            start = z * jumps[0] + y * jumps[1] + core[2, 0]
            for x in range(len(ridge)):  # this vectorises
                here, label = np.sqrt(flat[np.uint64(start + x)]), owners[np.uint64(start + x)]
                lies = (here > 0) & (here < np.inf)
                for axis in range(3):
                    for sign in (-1, 1):
                        beside, most = np.uint64(start + x + sign * jumps[axis]), here + rises[axis]
                        lies &= (owners[beside] != label) | (flat[beside] < most * most)
                ridge[x] = lies
            length = np.uint64(0)
            for x in range(len(ridge)):  # and this does not branch
                lies, ridge[length] = ridge[x], x
                length += np.uint64(lies)
            for x in ridge[:length]:
                found[count, 0], found[count, 1], found[count, 2], found[count, 3] = start + x, z, y, x + core[2, 0]
                count += 1
    return found[:count]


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
def _thinned(ridge: np.ndarray, squares: np.ndarray, labels: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """The balls, the largest first, that lie near none kept before, and hold a voxel that none of those will paint.

    Each is held against a linked list of others: those of its structure, and of its cell if the structure has many.
    """
    owners, radii = labels[ridge[:, 0]], np.sqrt(squares[ridge[:, 0]])
    cells = np.where(np.bincount(owners) > GROUP, 64, 1)
    firsts, kept, count = np.cumsum(cells) - cells + len(ridge), np.empty(len(ridge), np.int64), 0
    nexts = np.full(len(ridge) + cells.sum(), -1, np.int32)  # of each ball, and then of each list's head
    for k in range(len(ridge) - 1, -1, -1):
        cell = ridge[k, 1] // CELL % 4 * 16 + ridge[k, 2] // CELL % 4 * 4 + ridge[k, 3] // CELL % 4
        head = firsts[owners[k]] + cell * (cells[owners[k]] > 1)
        nexts[k], nexts[head] = nexts[head], k
    for head in range(len(ridge), len(nexts)):
        while nexts[head] >= 0:
            best = k = nexts[head]
            while k >= 0:
                best, k = k if radii[k] > radii[best] else best, nexts[k]
            kept[count], count, last, k = best, count + 1, head, nexts[head]
            near, painted = min(SPACING * radii[best] + SLACK, 0.99 * radii[best]), _painted(radii[best])
            while k >= 0:
                away, inner = 0.0, np.sqrt(abs(radii[k] ** 2 - 1))  # how far its voxels lie from it
                for axis in range(3):
                    away += ((ridge[k, axis + 1] - ridge[best, axis + 1]) * aspect[axis]) ** 2
                nexts[last] = k
                last, k = k if away > max(near, painted - inner) ** 2 else last, nexts[k]
            nexts[last] = -1
    return ridge[kept[:count]]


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
    aways = offsets[: shells.max()] * aspect
    terms = np.column_stack([(aways[:, :, None] * aways[:, None]).reshape(-1, 9)[:, [0, 4, 8, 1, 2, 5]], aways])
    jumps = offsets[: len(aways)] @ strides
    return _axes(labels.ravel(), centres @ strides, shells, reaches, jumps, squares, terms)


@kernel
def _axes(
    flat: np.ndarray,
    centres: np.ndarray,
    shells: np.ndarray,
    reaches: np.ndarray,
    jumps: np.ndarray,
    squares: np.ndarray,
    terms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`terms` has, for each offset, zz, yy, xx, zy, zx, yx, z, y and x."""
    axes, spread = np.empty((len(centres), 3)), np.empty(len(centres))
    for k in range(len(centres)):
        zz = yy = xx = zy = zx = yx = 0.0
        centre, label, nearest = centres[k], flat[centres[k]], shells[k, 0]
        for row in range(np.uint64(shells[k, 0]), np.uint64(shells[k, 1])):
            a, b = flat[np.uint64(centre + jumps[row])], flat[np.uint64(centre - jumps[row])]
            weight = (((a != label) & (a != UNSEEN)) + ((b != label) & (b != UNSEEN))) * (reaches[k] - squares[row])
            zz, yy, xx = zz + weight * terms[row, 0], yy + weight * terms[row, 1], xx + weight * terms[row, 2]
            zy, zx, yx = zy + weight * terms[row, 3], zx + weight * terms[row, 4], yx + weight * terms[row, 5]
        while nearest < shells[k, 1] - 1 and flat[centre + jumps[nearest]] == label == flat[centre - jumps[nearest]]:
            nearest += 1
        dz, dy, dx = terms[nearest, 6], terms[nearest, 7], terms[nearest, 8]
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
