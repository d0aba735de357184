"""Passes over the structures' surfaces: areas, contacts and the gaps between facing surfaces."""

from __future__ import annotations

from functools import partial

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
FACING = 0.7
"""Two surfaces face each other if the cosine between the one's normal and the other's reverse is at least this."""


def surface_areas(voxels: Voxels, workspace: Workspace) -> np.ndarray:
    """For each structure, its area and the number of faces at which it is cut off."""
    return Keyed.joined(workspace.map("Measuring areas", partial(_areas, voxels), tiles(voxels.grid.shape))).values


def contacts(voxels: Voxels, levels: Levels, workspace: Workspace) -> Contacts:
    parts = workspace.map("Finding contacts", partial(_contacts, voxels, levels), tiles(voxels.grid.shape))
    dips, rims = map(Keyed.joined, zip(*parts, strict=True))
    return find_contacts(dips, rims, levels)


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
    faces = faces.where((faces.others > 0) & (faces.areas > 0))
    grey = np.full((1, 1, 1), np.nan, np.float32) if voxels.scan is None else voxels.grey(wide)  # then there is no dip
    rays = Rays.along(faces.points, faces.normals, steps)
    return touching(faces, rays.moved(_joint_beside(faces, rays, grey, levels)), grey, levels, corner(wide), steps)


def _facing(voxels: Voxels, levels: Levels, box: Box) -> tuple[Box, Faces, np.ndarray, np.ndarray]:
    """A window, the faces of a block that face another structure, the key of that pair, and the gap in millimetres."""
    steps = voxels.grid.steps
    reach = WIDEST_GAP * steps.min() * (voxels.count > 1)
    wide, labels, faces = _faces_in(voxels, box, reach + PROFILE * steps.max())
    rays, grey = Rays.along(faces.points, faces.normals, steps), voxels.grey(wide)
    clear, met = rays.run(labels, 0 * faces.owners, np.maximum(reach / rays.units, 2 * PROFILE), faces.owners)
    clear, met = np.where(faces.others > 0, 0, clear), np.where(faces.others > 0, faces.others, met)
    rows = np.flatnonzero((met > 0) & (met != faces.owners) & (faces.areas > 0))
    inward = _towards(labels, rays.where(rows).moved(clear[rows] - 0.01).points, met[rows]) / steps
    cosines, squares = (np.einsum("ij,ij->i", inward, each) for each in (faces.normals.take(rows, axis=0), inward))
    rows = rows[(cosines >= FACING * np.sqrt(squares)) | (clear[rows] == 0)]
    faces, rays, clear, met = faces.where(rows), rays.where(rows), clear[rows], met[rows]

    beside, widths = _joint_beside(faces, rays, grey, levels), clear
    rays = rays.moved(beside)
    for out, own, other in ((rays, faces.owners, faces.others), (rays.moved(clear).turned(), met, faces.owners)):
        solid = np.where(beside != 0, np.inf, out.turned().run(labels, own, 2 * PROFILE, other)[0])
        widths = widths - out.edge(grey, levels.sides.take(own, axis=0), solid, clear)
    meet = np.flatnonzero(faces.others > 0)
    widths[meet] *= voxels.scan is not None and find_dips(faces.where(meet), rays.where(meet), grey, levels)[0] >= FLAT
    return wide, faces, pair_keys(faces.owners, met), np.maximum(widths, 0) * rays.units


def _gaps(voxels: Voxels, levels: Levels, box: Box) -> Keyed:
    _, faces, pairs, widths = _facing(voxels, levels, box)
    return histogram(pairs, widths, faces.areas / 2, voxels.grid.steps.min())


def _map_gaps(voxels: Voxels, levels: Levels, hidden: np.ndarray, store: Store, box: Box) -> None:
    (wide, faces, pairs, widths), steps = _facing(voxels, levels, box), voxels.grid.steps
    shown = (widths > 0) | ~np.isin(pairs, hidden)
    sums = Keyed.of(faces.inner[shown], np.column_stack([widths[shown], np.ones(shown.sum())]))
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
