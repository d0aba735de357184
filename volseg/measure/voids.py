"""Pockets that one structure encloses: pores in a casting, the inside of a shell.

A pocket is background in the labels or, in a structure of one even material, a dip in the grey values too faint to have
been left out of its label. One that reaches beyond the scan, or has several structures for walls, is nobody's. What
lies loose in a pocket is no wall.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from volseg.core.volume import Box
from volseg.measure.components import Seams, dilated, join_pieces, seams_of
from volseg.measure.faces import find_faces
from volseg.measure.keyed import PAIR_BITS, Keyed, pairs_of
from volseg.measure.levels import Levels
from volseg.measure.moments import Moments, moments_in, moments_of
from volseg.measure.rays import PROFILE, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import Workspace, corner, grown, tiles, within

FAINTEST, SIGNIFICANT, SMOOTHING = 0.25, 5.0, 0.6
"""A void dips by this share of the contrast and by so many spreads of the noise, after smoothing by so many voxels."""
HALO, LARGEST_BLURRED = 7, 10_000
"""In voxels. Blur takes nothing to speak of from a void larger than the second, so its label is trusted."""
MOST_POINTS = 4_000_000
"""Of the surfaces that the depth of voids is measured between."""


class Voids(NamedTuple):
    """For each void, largest first in each structure: that structure, its volume, its centre as an index.

    `blocks` pairs each block with the void, or -1, that each of its pockets belongs to.
    """

    owners: np.ndarray
    volumes: np.ndarray
    centres: np.ndarray
    blocks: list[tuple[Box, np.ndarray]]


def find_voids(voxels: Voxels, levels: Levels, structures: Moments, workspace: Workspace) -> Voids:
    grid, boxes = voxels.grid, tiles(voxels.grid.shape)
    seams, sums, least, walls = zip(
        *workspace.map("Finding voids", partial(_survey, voxels, levels), boxes), strict=True
    )
    components, is_open = join_pieces(seams, grid.shape)

    def joined(parts: tuple[Keyed, ...], how: np.ufunc) -> Keyed:
        return Keyed.joined(
            (Keyed(ids[part.keys], part.values) for ids, part in zip(components, parts, strict=True)), how
        )

    present, totals = joined(sums, np.add)
    pockets = moments_of(totals, joined(least, np.minimum).values, grid)
    keys = [
        ids[pocket].astype(np.int64) << PAIR_BITS | wall for ids, (pocket, wall) in zip(components, walls, strict=True)
    ]
    component, wall = pairs_of(np.unique(np.concatenate(keys)))
    row = np.searchsorted(present, component)
    holds = (structures.low[wall - 1] < pockets.low[row]) | (structures.high[wall - 1] > pockets.high[row])
    holds = holds.any(axis=1) & ~is_open[component]
    holds &= np.bincount(row, holds)[row] == 1
    row, owners = row[holds], wall[holds]
    order = np.lexsort((*pockets.centres[row].T, -pockets.sizes[row], owners))
    row, owners, numbers = row[order], owners[order], np.full(len(is_open), -1)
    numbers[present[row]] = np.arange(len(row))
    sizes, blocks = pockets.sizes[row], [(box, numbers[ids]) for box, ids in zip(boxes, components, strict=True)]

    blurred = np.r_[(sizes < LARGEST_BLURRED) & np.isfinite(levels.mottle[owners]), False]
    if near := [block for block in blocks if blurred[block[1]].any()]:
        parts = workspace.map("Measuring voids", partial(_weigh, voxels, levels, owners), near)
        count, total, ring, ring_total = Keyed.joined(parts).at(np.arange(len(row)), 0).T
        inside, outside = levels.sides[owners].T
        inside = np.where(ring > count / 4, ring_total / np.maximum(ring, 1), inside)  # the level just round it
        weighed = (count * inside - total) / (inside - outside)
        # Far less is missing from a void that holds something other than the background.
        sizes = np.where(blurred[:-1] & (weighed > sizes / 2), weighed, sizes)
    return Voids(owners, sizes * grid.voxel_volume, pockets.centres[row], blocks)


def void_depths(voxels: Voxels, levels: Levels, voids: Voids, areas: np.ndarray, workspace: Workspace) -> np.ndarray:
    """The least distance from each void's wall to the outer surface of its structure, given the structures' areas."""
    if not len(voids.owners):
        return np.zeros(0)
    steps, owners = voxels.grid.steps, np.unique(voids.owners)
    every = int(1.5 * areas[owners - 1].sum() / steps.min() ** 2 / MOST_POINTS) + 1
    parts = workspace.map("Placing voids", partial(_surface, voxels, levels, owners, every), voids.blocks)
    found, points = map(np.concatenate, zip(*parts, strict=True))
    apart = np.linalg.norm(steps * voxels.grid.shape) * 2  # along a fourth axis, so that one tree serves all structures
    outer, radii = KDTree(points[found < 0] * [1, 1, 1, apart]), np.cbrt(voids.volumes * 3 / (4 * np.pi))
    as_balls = outer.query(np.column_stack([voids.centres * steps, voids.owners * apart]))[0] - radii
    wall = (found >= 0) & (radii[found] > PROFILE * steps.min()) & (voids.owners[found] == points[:, 3])
    by_wall = Keyed.of(found[wall], outer.query(points[wall] * [1, 1, 1, apart])[0], np.minimum).at(
        np.arange(len(radii))
    )
    return np.maximum(np.where(np.isnan(by_wall), as_balls, by_wall), 0)


def _pockets(voxels: Voxels, levels: Levels, box: Box) -> tuple[Box, np.ndarray, np.ndarray, np.ndarray]:
    """A window round a block, with its structures, its grey values and its numbered pockets."""
    wide = grown(box, HALO)
    labels, grey = voxels.structures(wide), voxels.grey(wide)
    hollow, dips = labels <= 0, np.maximum(FAINTEST, SIGNIFICANT * levels.mottle)
    inside, outside = levels.sides.T
    dips[inside < outside] = np.nan  # a bright speck in a pore, or in dark marrow, is no void
    if (dips < 1).any() and labels.max() > 0:
        scale = np.where(dips < 1, 1 / (dips * (inside - outside)), np.nan).astype(np.float32)
        rows = np.maximum(labels, 0)
        faint = (
            inside.astype(np.float32)[rows] - ndimage.gaussian_filter(grey, SMOOTHING / voxels.grid.aspect, radius=1)
        ) * scale[rows] > 1
        hollow |= faint & ~_near_a_surface(labels)
    return wide, labels, grey, ndimage.label(hollow)[0]


def _near_a_surface(labels: np.ndarray) -> np.ndarray:
    """Within two voxels or so of another label, where blur alone makes a dip."""
    near = np.zeros(labels.shape, bool)
    for axis in range(3):
        along, changes = near.swapaxes(0, axis), np.diff(labels.swapaxes(0, axis), axis=0) != 0
        along[1:] |= changes
        along[:-1] |= changes
    return dilated(range(3), near)


def _survey(voxels: Voxels, levels: Levels, box: Box) -> tuple[Seams, Keyed, Keyed, tuple[np.ndarray, np.ndarray]]:
    wide, labels, _, pockets = _pockets(voxels, levels, box)
    core = within(box, wide)
    seams, inner = seams_of(pockets, core, labels == UNSEEN), pockets[core].copy()
    seams.unseen[0] = True
    closed, keys = ~seams.unseen[inner], [np.zeros(0, np.int64)]
    for step in np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]) if closed.any() else ():
        beside = labels[tuple(slice(s.start + k, s.stop + k) for s, k in zip(core, step, strict=True))]
        wall = closed & (beside > 0)
        keys.append(inner[wall].astype(np.int64) << PAIR_BITS | beside[wall])
    return seams, *moments_in(inner, box, voxels.grid), pairs_of(np.unique(np.concatenate(keys)))


def _weigh(voxels: Voxels, levels: Levels, owners: np.ndarray, block: tuple[Box, np.ndarray]) -> Keyed:
    """By void: the voxels that its blur reaches and their summed intensity, and the same of a ring round those."""
    box, numbers = block
    wide, labels, grey, pockets = _pockets(voxels, levels, box)
    ours = np.full(labels.shape, -1)
    ours[within(box, wide)] = numbers[pockets[within(box, wide)]]
    far, nearest = ndimage.distance_transform_edt(pockets == 0, return_indices=True)
    close = far <= 1.5 * PROFILE
    void, far, labels, grey = ours[tuple(nearest[:, close])], far[close], labels[close], grey[close].astype(float)
    kept, zone = (void >= 0) & ((labels == owners[void]) | (labels == 0)), far <= PROFILE
    return Keyed.of(void[kept], np.column_stack([zone, zone * grey, ~zone, ~zone * grey])[kept])


def _surface(
    voxels: Voxels, levels: Levels, owners: np.ndarray, every: int, block: tuple[Box, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Points on these structures, with the structure as a fourth coordinate, and the void that each is a wall of."""
    (box, numbers), steps = block, voxels.grid.steps
    wide, labels, grey, pockets = _pockets(voxels, levels, box)
    faces, core = find_faces(labels, within(grown(box, 1), wide), steps, every=every), np.zeros(labels.shape, bool)
    core[within(box, wide)] = True  # only there is it known what a pocket belongs to
    faces = faces.where(np.isin(faces.owners, owners) & (core.ravel()[faces.outer] | (faces.others == UNSEEN)))
    rays = Rays.along(faces.points, faces.normals, steps)
    points = rays.moved(rays.to_edge(labels, grey, faces.owners, faces.others, levels.sides)).points + corner(wide)
    walls = numbers[pockets.ravel()[faces.outer]]
    first, means = faces.patches(points, np.where(walls < 0, faces.owners, voxels.count + 1 + walls))
    return walls[first], np.column_stack([means * steps, faces.owners[first]])
