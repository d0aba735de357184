"""Passes over the structures' surfaces: areas, contacts and the gaps between facing surfaces."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from volseg.core.volume import Box
from volseg.measure.contacts import FLAT, Contacts, find_contacts, find_dips, touching
from volseg.measure.faces import Faces, find_faces
from volseg.measure.keyed import Keyed, histogram, pair_keys
from volseg.measure.levels import Levels
from volseg.measure.rays import PROFILE, Rays
from volseg.measure.voxels import UNSEEN, Voxels
from volseg.workspace.blocks import Store, Workspace, corner, extent, occupied, tiles, within
from volseg.workspace.parallel import kernel

WIDEST_GAP = 40
"""In voxels of the finest spacing: how far a surface looks for one that faces it."""
MOST_MAPPED = 300_000
"""Faces in a block. Grains a few voxels wide have more than it has voxels, and a map needs no more than a sample."""
FACING = 0.7
"""Two surfaces face each other if the cosine between the one's normal and the other's reverse is at least this."""


def surface_areas(voxels: Voxels, workspace: Workspace) -> np.ndarray:
    """For each structure, its area and the number of faces at which it is cut off."""
    return Keyed.joined(workspace.map("Measuring areas", partial(_areas, voxels), tiles(voxels.grid.shape))).values


def contacts(voxels: Voxels, levels: Levels, volumes: np.ndarray, workspace: Workspace) -> Contacts:
    parts = workspace.map("Finding contacts", partial(_contacts, voxels, levels), tiles(voxels.grid.shape))
    dips, rims = map(Keyed.joined, zip(*parts, strict=True))
    return find_contacts(dips, rims, levels, volumes, voxels.grid.steps)


def facing_gaps(voxels: Voxels, levels: Levels, workspace: Workspace) -> Keyed:
    """By pair, a histogram of the gaps between facing surfaces."""
    return Keyed.joined(workspace.map("Tracing gaps", partial(_gaps, voxels, levels), tiles(voxels.grid.shape)))


def gap_map(voxels: Voxels, levels: Levels, hidden: np.ndarray, workspace: Workspace) -> Store:
    """At each surface voxel that faces another structure, the gap in voxels of the finest spacing; elsewhere 0.

    Between the `hidden` pairs, a place that shows no gap has no value.
    """
    store = workspace.zeros(voxels.grid.shape, np.float16)
    workspace.map("Mapping gaps", partial(_map_gaps, voxels, levels, hidden, store), tiles(voxels.grid.shape))
    return store


def _to_joints(faces: Faces, grey: np.ndarray, levels: Levels, steps: np.ndarray) -> tuple[Rays, np.ndarray]:
    """Rays across faces between two structures, and which were moved: bones' labels often meet beside their joint."""
    rays = Rays.along(faces.points.copy(), faces.normals, steps)
    bones, beside = levels.shelled[faces.owners] & levels.shelled[faces.others], np.zeros(len(faces.owners))
    beside[bones] = rays.where(bones).valley(grey, levels.sides[faces.owners[bones]])
    rays.points[bones] += beside[bones, None] * rays.steps[bones]
    return rays, beside != 0


def _faces_in(voxels: Voxels, box: Box, reach: float, most: float = np.inf) -> tuple[Box, np.ndarray, Faces]:
    """A window that reaches so far round the structures of a block, its structures, and the block's faces."""
    core = occupied(voxels.structures(box) > 0, box)
    core, reach = (core, reach) if core else (tuple(slice(s.start, s.start + 1) for s in box), 0)
    labels = voxels.structures(wide := voxels.window(core, reach))
    return wide, labels, find_faces(labels, within(core, wide), voxels.grid.steps, most=most)


def _areas(voxels: Voxels, box: Box) -> Keyed:
    faces = _faces_in(voxels, box, 0)[2]
    return Keyed.of(faces.owners, np.column_stack([faces.areas, faces.others == UNSEEN]))


def _contacts(voxels: Voxels, levels: Levels, box: Box) -> tuple[Keyed, Keyed]:
    (wide, _, faces), steps = _faces_in(voxels, box, 2 * PROFILE * max(voxels.grid.spacing)), voxels.grid.steps
    faces = faces.where((faces.others > 0) & (faces.areas > 0))
    grey = np.full((1, 1, 1), np.nan, np.float32) if voxels.scan is None else voxels.grey(wide)  # then there is no dip
    return touching(faces, _to_joints(faces, grey, levels, steps)[0], grey, levels, corner(wide), steps)


def _facing(
    voxels: Voxels, levels: Levels, box: Box, most: float = np.inf
) -> tuple[Box, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A window and, of the faces of a block that face another structure: voxel, area, pair and gap in millimetres."""
    steps = voxels.grid.steps
    reach = WIDEST_GAP * steps.min() * (voxels.count > 1)
    wide, labels, faces = _faces_in(voxels, box, reach + PROFILE * steps.max(), most)
    grey, flat = voxels.grey(wide), faces.areas == 0
    meeting, free = faces.where((faces.others > 0) & ~flat), faces.where((faces.others == 0) & ~flat)
    rays = Rays.along(free.points, free.normals, steps)
    clear, met = rays.run(labels, free.others, np.maximum(reach / rays.units, 2 * PROFILE), free.owners)
    rows = np.flatnonzero((met > 0) & (met != free.owners))
    inward = _towards(labels, rays.where(rows).moved(clear[rows] - 0.01).points, met[rows]) / steps
    cosines, squares = (np.einsum("ij,ij->i", inward, each) for each in (free.normals.take(rows, axis=0), inward))
    rows = rows[(cosines >= FACING * np.sqrt(squares)) | (clear[rows] == 0)]
    free, clear, met = free.where(rows), clear[rows], met[rows]

    def widths_of(faces: Faces, rays: Rays, clear: np.ndarray, met: np.ndarray, moved: Any = False) -> np.ndarray:
        widths = clear
        for out, own, other in ((rays, faces.owners, faces.others), (rays.moved(clear).turned(), met, faces.owners)):
            solid = np.where(moved, np.inf, out.turned().run(labels, own, 2 * PROFILE, other)[0])
            widths = widths - out.edge(grey, levels.sides.take(own, axis=0), solid, clear)
        return np.maximum(widths, 0) * rays.units

    widths = np.r_[np.zeros(len(meeting.owners)), widths_of(free, rays.where(rows), clear, met)]
    if voxels.scan is not None:
        rays, moved = _to_joints(meeting, grey, levels, steps)
        rows = np.flatnonzero(find_dips(meeting, rays, grey, levels)[0] >= FLAT)
        widths[rows] = widths_of(meeting.where(rows), rays.where(rows), 0.0 * rows, meeting.others[rows], moved[rows])
    pairs = pair_keys(np.r_[meeting.owners, free.owners], np.r_[meeting.others, met])
    return wide, np.r_[meeting.inner, free.inner], np.r_[meeting.areas, free.areas], pairs, widths


def _gaps(voxels: Voxels, levels: Levels, box: Box) -> Keyed:
    _, _, areas, pairs, widths = _facing(voxels, levels, box)
    return histogram(pairs, widths, areas / 2, voxels.grid.steps.min())


def _map_gaps(voxels: Voxels, levels: Levels, hidden: np.ndarray, store: Store, box: Box) -> None:
    (wide, inner, _, pairs, widths), steps = _facing(voxels, levels, box, MOST_MAPPED), voxels.grid.steps
    shown = (widths > 0) | ~np.isin(pairs, hidden)
    sums = Keyed.of(inner[shown], np.column_stack([widths[shown], np.ones(shown.sum())]))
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
