"""Local thickness: at each voxel, the diameter of the largest ball that holds it and fits inside its structure.

The definition is Hildebrand and Ruegsegger's (1997). Balls are chosen on the ridges of the labels' distance transform,
thinned so that the work does not grow with their size, and each is then measured across, from the grey values.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.measure.keyed import Keyed, bins_of, histogram, quantiles
from volseg.measure.levels import Levels
from volseg.measure.rays import PROFILE, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import BLOCK, Store, Workspace, corner, extent, grown, read, tiles, within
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
    diameters, thickness = workspace.zeros(shape, np.float16), workspace.zeros(shape, np.float16)
    large = workspace.map("Fitting balls", partial(_fit, voxels, levels, squares, diameters), tiles(shape))
    paint = partial(_paint_block, voxels, squares, diameters, np.concatenate(large), thickness)
    found = quantiles(*bins_of(Keyed.joined(workspace.map("Measuring thickness", paint, tiles(shape)))), PERCENTILES)
    return thickness, found.at(np.arange(voxels.count) + 1) * min(voxels.grid.spacing)


def _deepen(voxels: Voxels, before: Store | None, after: Store, axis: int, box: Box) -> None:
    squares = np.full(extent(box), np.inf, np.float32) if before is None else read(before, box)
    labels, squares = (np.ascontiguousarray(np.moveaxis(each, axis, 2)) for each in (voxels.structures(box), squares))
    after[box] = np.moveaxis(_lower_envelope(labels, squares, voxels.grid.aspect[axis]), 2, axis)


def _fit(voxels: Voxels, levels: Levels, squares: Store, diameters: Store, box: Box) -> np.ndarray:
    """Store the diameters of a block's small balls at their centres, and list the large ones as `_paint` takes them."""
    aspect, near = voxels.grid.aspect, grown(box, 1)
    depth, labels = np.sqrt(read(squares, near)), voxels.structures(near)
    ridge = _ridge(depth, labels, aspect)
    ridge = ridge[np.argsort(-depth.ravel()[ridge], kind="stable")]
    ridge = ridge[_thinned(depth, ridge, aspect)]
    centres, radii = np.column_stack(np.unravel_index(ridge, depth.shape)) + corner(near), depth.ravel()[ridge]
    widths, small = 2.0 * radii, radii <= LARGEST_MEASURED
    if small.any():
        wide = voxels.window(box, (1.25 * radii[small].max() + PROFILE * aspect.max()) * min(voxels.grid.spacing))
        found = voxels.structures(wide), voxels.grey(wide), centres[small] - corner(wide), radii[small]
        widths[small] = _across(*found, aspect, levels)
    stored, values = radii <= LARGEST_STORED * aspect.max() ** 0.5, np.zeros(extent(box), np.float16)
    values[tuple((centres[stored] - corner(box)).T)] = widths[stored]
    diameters[box] = values
    return np.column_stack([centres, radii, widths, labels.ravel()[ridge]])[~stored]


def _across(
    labels: np.ndarray, grey: np.ndarray, centres: np.ndarray, radii: np.ndarray, aspect: np.ndarray, levels: Levels
) -> np.ndarray:
    """The chord through each ball's centre, between the places where it touches the surface."""
    owners, (axes, spread) = labels[tuple(centres.T)], _axes(labels, centres, radii, aspect)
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


def _paint_block(voxels: Voxels, squares: Store, diameters: Store, large: np.ndarray, store: Store, box: Box) -> Keyed:
    aspect = voxels.grid.aspect
    wide = grown(box, np.ceil((LARGEST_STORED * aspect.max() ** 0.5 + 2) / aspect).astype(int))
    widths, around = read(diameters, wide, beyond="constant"), voxels.structures(wide)
    at, labels = (
        np.unravel_index(np.flatnonzero(widths.view(np.uint16)), widths.shape),
        around[within(box, wide)].copy(),
    )
    small = np.column_stack([np.transpose(at) + corner(wide), np.sqrt(read(squares, wide)[at]), widths[at], around[at]])
    balls = np.vstack([small, large])
    balls[:, :3] -= corner(box)
    values = _paint(labels, balls[np.argsort(balls[:, 3], kind="stable")], aspect)
    store[box] = values.astype(np.float16)
    # A ball paints runs, which are far fewer than voxels.
    starts = np.flatnonzero((np.diff(values.ravel(), prepend=-1) != 0) | (np.diff(labels.ravel(), prepend=0) != 0))
    lengths, known = np.diff(starts, append=values.size), values.ravel()[starts] > 0
    return histogram(labels.ravel()[starts[known]], values.ravel()[starts[known]], lengths[known] * 1.0, 1.0)


@kernel
def _lower_envelope(labels: np.ndarray, squares: np.ndarray, step: float) -> np.ndarray:
    """One axis of the squared distance to another label (Felzenszwalb and Huttenlocher 2012), a run at a time."""
    length = labels.shape[2]
    places, heights, begins = np.empty(length + 2), np.empty(length + 2), np.empty(length + 2)
    for i in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            stop = 0
            while stop < length:
                start, label = stop, labels[i, j, stop]
                while stop < length and labels[i, j, stop] == label:
                    squares[i, j, stop] = squares[i, j, stop] if label > 0 else 0
                    stop += 1
                top = -1
                for k in range(max(start - 1, 0), min(stop + 1, length) if label > 0 else 0):
                    place, begin = k * step, -np.inf
                    height = place * place + (squares[i, j, k] if start <= k < stop else 0.0)
                    if height < np.inf:
                        while top >= 0:
                            begin = (height - heights[top]) / (2 * (place - places[top]))
                            if begin > begins[top]:
                                break
                            top -= 1
                        top += 1
                        places[top], heights[top], begins[top] = place, height, begin
                for k in range(stop - 1, start - 1 if top >= 0 else stop, -1):
                    while begins[top] > k * step:
                        top -= 1
                    squares[i, j, k] = heights[top] + k * step * (k * step - 2 * places[top])
    return squares


@kernel
def _ridge(depth: np.ndarray, labels: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """The voxels, but for the outermost, whose ball lies not mostly within that of a neighbour."""
    found, count = np.empty(depth.size, np.int32), 0
    for z in range(1, depth.shape[0] - 1):
        for y in range(1, depth.shape[1] - 1):
            for x in range(1, depth.shape[2] - 1):
                here, label = depth[z, y, x], labels[z, y, x]
                if 0 < here < np.inf:
                    rise = 0.0
                    for way in (-1, 1):
                        rise = max(rise, (labels[z + way, y, x] == label) * (depth[z + way, y, x] - here) / aspect[0])
                        rise = max(rise, (labels[z, y + way, x] == label) * (depth[z, y + way, x] - here) / aspect[1])
                        rise = max(rise, (labels[z, y, x + way] == label) * (depth[z, y, x + way] - here) / aspect[2])
                    found[count] = (z * depth.shape[1] + y) * depth.shape[2] + x
                    count += rise < 0.4
    return found[:count]


@kernel
def _span(centre: float, square: float, step: float, size: int) -> range:
    """The indices on an axis whose squared distance from a centre is at most `square`."""
    half = np.sqrt(max(square, 0.0)) / step
    return range(max(int(np.ceil(centre - half)), 0), min(int(np.floor(centre + half)) + 1, size))


@kernel
def _thinned(depth: np.ndarray, ridge: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Which centres, the deepest first, lie near none that was kept before, and have a ball that is in none."""
    (slices, rows, columns), kept = depth.shape, np.zeros(len(ridge), np.bool_)
    taken = np.zeros(depth.shape, np.bool_)
    for k in range(len(ridge)):
        cz, cy, cx = ridge[k] // (rows * columns), ridge[k] // columns % rows, ridge[k] % columns
        if not taken[cz, cy, cx]:
            kept[k], radius = True, depth[cz, cy, cx]
            near = min(SPACING * radius + SLACK, 0.99 * radius)
            for z in _span(cz, radius**2, aspect[0], slices):
                off_z = ((z - cz) * aspect[0]) ** 2
                for y in _span(cy, radius**2 - off_z, aspect[1], rows):
                    off_y = off_z + ((y - cy) * aspect[1]) ** 2
                    for x in _span(cx, radius**2 - off_y, aspect[2], columns):
                        reach = max(near, radius + SLACK - depth[z, y, x])
                        taken[z, y, x] |= off_y + ((x - cx) * aspect[2]) ** 2 <= reach * reach
    return kept


@kernel
def _axes(
    labels: np.ndarray, centres: np.ndarray, radii: np.ndarray, aspect: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each ball, the main axis of the foreign voxels just beyond it, and over how many axes they are spread."""
    axes, spread = np.empty((len(centres), 3)), np.empty(len(centres))
    for k in range(len(centres)):
        cz, cy, cx = centres[k, 0], centres[k, 1], centres[k, 2]
        square, label = (1.2 * radii[k] + 0.5 + aspect.max()) ** 2, labels[cz, cy, cx]
        zz = yy = xx = zy = zx = yx = 0.0
        nearest = (np.inf, 1.0, 0.0, 0.0)
        for z in _span(cz, square, aspect[0], labels.shape[0]):
            dz = (z - cz) * aspect[0]
            for y in _span(cy, square - dz * dz, aspect[1], labels.shape[1]):
                dy = (y - cy) * aspect[1]
                for x in _span(cx, square - dz * dz - dy * dy, aspect[2], labels.shape[2]):
                    if labels[z, y, x] != label and labels[z, y, x] != UNSEEN:
                        dx = (x - cx) * aspect[2]
                        far = dz * dz + dy * dy + dx * dx
                        if far < nearest[0]:
                            nearest = (far, dz, dy, dx)
                        weight = square - far
                        zz, yy, xx = zz + weight * dz * dz, yy + weight * dy * dy, xx + weight * dx * dx
                        zy, zx, yx = zy + weight * dz * dy, zx + weight * dz * dx, yx + weight * dy * dx
        dz, dy, dx = nearest[1], nearest[2], nearest[3]
        for _ in range(6 if nearest[0] < np.inf else 0):  # power iteration
            dz, dy, dx = zz * dz + zy * dy + zx * dx, zy * dz + yy * dy + yx * dx, zx * dz + yx * dy + xx * dx
        size = np.sqrt(dz * dz + dy * dy + dx * dx)
        dz, dy, dx = (dz / size, dy / size, dx / size) if size > 0 else (1.0, 0.0, 0.0)
        along = zz * dz * dz + yy * dy * dy + xx * dx * dx + 2 * (zy * dz * dy + zx * dz * dx + yx * dy * dx)
        axes[k, 0], axes[k, 1], axes[k, 2], spread[k] = dz, dy, dx, (zz + yy + xx) / (along + 1e-9)
    return axes, spread


@kernel
def _paint(labels: np.ndarray, balls: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Paint balls (z, y, x, radius, diameter, structure) in turn, each on its own structure."""
    values = np.zeros(labels.shape, np.float32)
    for k in range(len(balls)):
        cz, cy, cx, width, owner = balls[k, 0], balls[k, 1], balls[k, 2], np.float32(balls[k, 4]), int(balls[k, 5])
        square = (balls[k, 3] * (1 + SPACING**2 / 2) + SLACK) ** 2
        for z in _span(cz, square, aspect[0], labels.shape[0]):
            left = square - ((z - cz) * aspect[0]) ** 2
            for y in _span(cy, left, aspect[1], labels.shape[1]):
                for x in _span(cx, left - ((y - cy) * aspect[1]) ** 2, aspect[2], labels.shape[2]):
                    values[z, y, x] = width if labels[z, y, x] == owner else values[z, y, x]
    return values
