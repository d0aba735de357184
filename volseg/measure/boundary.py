"""Passes over the structures' surfaces: areas, outermost points, contacts and the gaps between facing surfaces."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.measure.contacts import Contacts, find_contacts, touching
from volseg.measure.faces import Faces, find_faces
from volseg.measure.feret import greatest_widths, least_widths, outermost
from volseg.measure.keyed import Keyed, histogram, pair_keys
from volseg.measure.levels import Levels
from volseg.measure.rays import PROFILE, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import Store, Workspace, corner, extent, occupied, tiles, within
from volseg.workspace.parallel import kernel

WIDEST_GAP = 40
"""In voxels of the finest spacing: how far a surface looks for one that faces it."""
CORNER, LEAST_NOISE = 14, 0.01
"""A bend of so many spreads of the noise is a corner: five times what noise alone gives."""
FACING = 0.7
"""Two surfaces face each other if the cosine between the one's normal and the other's reverse is at least this."""


class Surfels(NamedTuple):
    """The faces of a window, each with a ray along its normal.

    Attributes
    ----------
    shifts
        How far along its ray the edge lies.
    opposite, widths
        The structure that faces it, or 0, and the gap to that in millimetres.
    """

    faces: Faces
    rays: Rays
    shifts: np.ndarray
    opposite: np.ndarray
    widths: np.ndarray


def surface_areas(voxels: Voxels, workspace: Workspace) -> np.ndarray:
    """For each structure, its area and the number of faces at which it is cut off."""
    return Keyed.joined(workspace.map("Measuring areas", partial(_areas, voxels), tiles(voxels.grid.shape))).values


def contacts(voxels: Voxels, levels: Levels, workspace: Workspace) -> Contacts:
    parts = workspace.map("Finding contacts", partial(_contacts, voxels, levels), tiles(voxels.grid.shape))
    dips, rims = map(Keyed.joined, zip(*parts, strict=True))
    return find_contacts(dips, rims, levels)


def trace(voxels: Voxels, levels: Levels, frames: np.ndarray, workspace: Workspace) -> tuple[Keyed, np.ndarray]:
    """By pair, a histogram of the gaps between facing surfaces; and each structure's greatest and least width.

    `frames` come from `feret.whitening`.
    """
    parts = workspace.map("Tracing surfaces", partial(_trace, voxels, levels, frames), tiles(voxels.grid.shape))
    gaps, *hulls = zip(*parts, strict=True)
    owners, points, means = map(np.concatenate, hulls)
    # Averaging would round off the corners that a length ends at; a width is taken between sides.
    return Keyed.joined(gaps), np.array([greatest_widths(owners, points, frames), least_widths(owners, means, frames)])


def gap_map(voxels: Voxels, levels: Levels, workspace: Workspace) -> Store:
    """At each surface voxel that faces another structure, the gap in voxels of the finest spacing; elsewhere 0."""
    store = workspace.zeros(voxels.grid.shape, np.float16)
    workspace.map("Mapping gaps", partial(_map_gaps, voxels, levels, store), tiles(voxels.grid.shape))
    return store


def surfels(
    faces: Faces, labels: np.ndarray, grey: np.ndarray, steps: np.ndarray, levels: Levels, reach: float
) -> Surfels:
    owners, rays = faces.owners, Rays.along(faces.points, faces.normals, steps)
    solid = rays.turned().run(labels, owners, 2 * PROFILE, faces.others)[0]
    clear, met = rays.run(labels, 0 * owners, np.maximum(reach / rays.units, 2 * PROFILE), owners)
    clear[faces.others > 0], met[faces.others > 0] = 0, faces.others[faces.others > 0]
    beside = _joint_beside(faces, rays, grey, levels)
    rays, solid[beside != 0] = rays.moved(beside), np.inf
    shifts = rays.edge(grey, levels.sides[owners], solid, clear) * (faces.others != UNSEEN)

    across = np.flatnonzero((met > 0) & (met != owners))
    back = rays.where(across).moved(clear[across]).turned()
    inward = _towards(labels, back.moved(0.01).points, met[across]) / steps
    facing = np.einsum("ij,ij->i", inward, faces.normals[across]) >= FACING * np.linalg.norm(inward, axis=1)
    facing |= clear[across] == 0
    across, back = across[facing], back.where(facing)
    behind = back.turned().run(labels, met[across], 2 * PROFILE, owners[across])[0]
    behind[beside[across] != 0] = np.inf
    lengths = clear[across] - shifts[across] - back.edge(grey, levels.sides[met[across]], behind, clear[across])
    opposite, widths = np.zeros_like(owners), np.zeros(len(owners))
    opposite[across], widths[across] = met[across], np.maximum(lengths, 0) * back.units
    return Surfels(faces, rays, shifts, opposite, widths)


def _joint_beside(faces: Faces, rays: Rays, grey: np.ndarray, levels: Levels) -> np.ndarray:
    """Where two bones' labels meet, they often do so on one's cortex: how far along each ray the joint lies."""
    bones = np.flatnonzero((faces.others > 0) & levels.shelled[faces.owners] & levels.shelled[faces.others])
    beside = np.zeros(len(faces.owners))
    beside[bones] = rays.where(bones).valley(grey, levels.sides[faces.owners[bones]])
    return beside


def _faces_in(voxels: Voxels, box: Box, reach: float) -> tuple[Box, np.ndarray, Faces]:
    """A window that reaches so far round the structures of a block, its structures, and the block's faces."""
    core = occupied(voxels.structures(box) > 0, box)
    core, reach = (core, reach) if core else (tuple(slice(s.start, s.start + 1) for s in box), 0)
    labels = voxels.structures(wide := voxels.window(core, reach))
    return wide, labels, find_faces(labels, within(core, wide), voxels.grid.steps)


def _areas(voxels: Voxels, box: Box) -> Keyed:
    faces = _faces_in(voxels, box, 0)[2]
    return Keyed.of(faces.owners, np.column_stack([faces.areas, faces.others == UNSEEN]))


def _contacts(voxels: Voxels, levels: Levels, box: Box) -> tuple[Keyed, Keyed]:
    (wide, _, faces), steps = _faces_in(voxels, box, 2 * PROFILE * max(voxels.grid.spacing)), voxels.grid.steps
    faces, grey = faces.where(faces.others > 0), None if voxels.scan is None else voxels.grey(wide)
    rays = Rays.along(faces.points, faces.normals, steps)
    rays = rays if grey is None else rays.moved(_joint_beside(faces, rays, grey, levels))
    return touching(faces, rays, grey, levels, corner(wide), steps)[:2]


def _look_round(voxels: Voxels, levels: Levels, box: Box) -> tuple[Box, np.ndarray, Surfels]:
    """A window round the structures of a block, its grey values, and their surfels."""
    steps = voxels.grid.steps
    reach = WIDEST_GAP * steps.min() * (voxels.count > 1)
    wide, labels, faces = _faces_in(voxels, box, reach + PROFILE * steps.max())
    found = surfels(faces, labels, grey := voxels.grey(wide), steps, levels, reach)
    found.widths[touching(faces, found.rays, None if voxels.scan is None else grey, levels, corner(wide), steps)[2]] = 0
    return wide, grey, found


def _trace(voxels: Voxels, levels: Levels, frames: np.ndarray, box: Box) -> tuple:
    (wide, grey, (faces, rays, shifts, opposite, widths)), steps = _look_round(voxels, levels, box), voxels.grid.steps
    facing, edges = (opposite > 0) & (faces.areas > 0), rays.moved(shifts)
    gaps = histogram(pair_keys(faces.owners, opposite)[facing], widths[facing], faces.areas[facing] / 2, steps.min())
    points = ((edges.points + corner(wide)) * steps).astype(np.float32)
    first, means = faces.patches(points, faces.owners)
    present, ends = outermost(faces.owners, points, frames)

    # Blur draws a surface in by half its curvature times the square of the blur, which takes corners off.
    free = np.flatnonzero(np.bincount(ends.ravel(), minlength=len(points)) * (faces.others == 0))
    edges, owners = edges.where(free), faces.owners[free]
    bends = edges.bend(grey, steps) / np.diff(levels.sides[owners])[:, 0]
    bends[~(bends > CORNER * levels.noise[owners].clip(LEAST_NOISE))] = 0
    points[free] += np.minimum(bends * levels.blur**2 / (2 * levels.slope), 1)[:, None] * edges.steps * steps
    return gaps, present, points[ends], means.astype(np.float32)[outermost(faces.owners[first], means, frames)[1]]


def _map_gaps(voxels: Voxels, levels: Levels, store: Store, box: Box) -> None:
    (wide, _, found), steps = _look_round(voxels, levels, box), voxels.grid.steps
    facing = found.opposite > 0
    sums = Keyed.of(found.faces.inner[facing], np.column_stack([found.widths[facing], np.ones(facing.sum())]))
    places = np.column_stack(np.unravel_index(sums.keys, extent(wide))) + corner(wide) - corner(box)
    values = np.zeros(extent(box), np.float16)
    values[tuple(places.T)] = np.maximum(sums.values[:, 0] / sums.values[:, 1] / steps.min(), 1e-4)
    store[box] = values


@kernel
def _towards(labels: np.ndarray, points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Sobel's gradient of a label at the voxel of each point."""
    gradients = np.zeros(points.shape)
    for k in range(len(points)):
        z = min(max(int(points[k, 0] + 0.5), 1), labels.shape[0] - 2)
        y = min(max(int(points[k, 1] + 0.5), 1), labels.shape[1] - 2)
        x = min(max(int(points[k, 2] + 0.5), 1), labels.shape[2] - 2)
        gz = gy = gx = 0
        for dz in range(-1, 2):
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    weight = (labels[z + dz, y + dy, x + dx] == wanted[k]) * (8 >> abs(dz) + abs(dy) + abs(dx))
                    gz, gy, gx = gz + weight * dz, gy + weight * dy, gx + weight * dx
        gradients[k, 0], gradients[k, 1], gradients[k, 2] = gz, gy, gx
    return gradients
