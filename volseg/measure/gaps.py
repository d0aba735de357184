"""The narrowest gap between neighbouring structures.

Every voxel learns which structure voxel is nearest (Felzenszwalb and Huttenlocher 2012, doi:10.4086/toc.2012.v008a019).
Where two adjacent voxels point to different structures, the two that they point to span a gap.
"""

from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.features.coarse import cell_factors, gather, pooled
from volseg.measure.keyed import PAIR_BITS, Keyed, bins_of, quantiles
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import Workspace
from volseg.workspace.parallel import kernel, thread_map

NARROWEST_PATCH = 4.0
"""In faces of the finest spacing: the narrowest gap holds over so much surface, so that no noisy voxel decides it."""
REACH = 511
"""How far a voxel looks along each axis, so that its three offsets fit in 32 bits, ten bits each."""
_HERE = REACH << 20 | REACH << 10 | REACH
_NOWHERE = -1


def narrowest_gaps(voxels: Voxels, facing: Keyed, contacts: np.ndarray, workspace: Workspace) -> Keyed:
    """By pair, for structures with no third one between them. `facing` holds the histograms of their rays' widths."""
    # A large scan is searched on a coarser grid. That matters only for gaps too wide for the rays.
    grid, cell = voxels.grid, cell_factors(voxels.grid, 1)
    coarse = gather("Finding gaps", partial(_pooled, voxels, cell), grid, cell, workspace)
    rough = _between_labels(coarse, grid.steps * cell)
    keys, widths, areas = bins_of(facing)
    shares = np.minimum(NARROWEST_PATCH * grid.steps.min() ** 2 / Keyed.of(keys, areas).values, 0.1)
    fine = quantiles(keys, widths, areas, shares[:, None])
    fine = Keyed(fine.keys, fine.values[:, 0])
    # Rays may pass by the nearest place; the labels then know better.
    fine = fine.where(~(fine.values > rough.at(fine.keys) + 2 * np.linalg.norm(grid.steps * cell)))
    rough = rough.where(~np.isin(rough.keys, fine.keys))
    return Keyed.joined([fine, rough, Keyed(contacts, np.zeros(len(contacts)))], np.minimum)


def _pooled(voxels: Voxels, cell: np.ndarray, box: Box) -> np.ndarray:
    return pooled(voxels.structures(box).clip(0), cell, np.maximum)


def _between_labels(labels: np.ndarray, steps: np.ndarray) -> Keyed:
    """0 for structures that share a face; good to about a voxel."""
    nearest = np.full(labels.shape, _NOWHERE, np.int32)

    def within_slice(z: int) -> None:
        nearest[z][labels[z] != 0] = _HERE
        _look_along(nearest[z], 2, steps)
        _look_across(nearest[z], 1, steps)

    def spans(z: int) -> Keyed:
        keys, widths = np.empty(3 * labels[z].size, np.int64), np.empty(3 * labels[z].size)
        found = _spans(labels, nearest, z, steps, keys, widths)
        return Keyed.of(keys[:found], widths[:found], np.minimum)

    thread_map(within_slice, range(len(labels)))
    thread_map(partial(_look_across, axis=0, steps=steps), nearest.swapaxes(0, 1))
    return Keyed.joined(thread_map(spans, range(len(labels))), np.minimum)


def _look_across(plane: np.ndarray, axis: int, steps: np.ndarray) -> None:
    lines = np.ascontiguousarray(plane.T)
    _look_along(lines, axis, steps)
    plane[:] = lines.T


@kernel
def _unpack(offset: int) -> tuple[int, int, int]:
    return (offset >> 20) - REACH, (offset >> 10 & 1023) - REACH, (offset & 1023) - REACH


@kernel
def _look_along(lines: np.ndarray, axis: int, steps: np.ndarray) -> None:
    """Give each voxel of each line the best of the offsets on that line: the lower envelope of their parabolas."""
    length = lines.shape[1]
    places, offsets = np.empty(length, np.int64), np.empty(length, np.int64)
    heights, begins = np.empty(length), np.empty(length)
    z_step, y_step, x_step = steps[0] / steps[axis], steps[1] / steps[axis], steps[2] / steps[axis]
    for line in range(len(lines)):
        top = -1
        for place in range(length):
            offset = lines[line, place]
            if offset == _NOWHERE:
                continue
            if 0 < place < length - 1 and offset == lines[line, place - 1] == lines[line, place + 1] == _HERE:
                continue  # deep inside, and nearest only to itself
            dz, dy, dx = _unpack(offset)
            height = (dz * z_step) ** 2 + (dy * y_step) ** 2 + (dx * x_step) ** 2 + place * place
            begin = -np.inf
            while top >= 0:
                begin = (height - heights[top]) / (2 * (place - places[top]))
                if begin > begins[top]:
                    break
                top -= 1
            top += 1
            places[top], offsets[top], heights[top], begins[top] = place, offset, height, begin
        if top < 0:
            continue
        for place in range(length - 1, -1, -1):
            while begins[top] > place:
                top -= 1
            if lines[line, place] != _HERE:
                away = places[top] - place
                lines[line, place] = offsets[top] + (away << 10 * (2 - axis)) if abs(away) <= REACH else _NOWHERE


@kernel
def _spans(
    labels: np.ndarray, nearest: np.ndarray, z: int, steps: np.ndarray, keys: np.ndarray, widths: np.ndarray
) -> int:
    """Note the gaps that the voxels of one slice find with the voxels before them, and return how many there are."""
    found = 0
    for back_z, back_y, back_x in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
        for y in range(back_y, labels.shape[1] if z >= back_z else 0):
            for x in range(back_x, labels.shape[2]):
                ours, theirs = nearest[z, y, x], nearest[z - back_z, y - back_y, x - back_x]
                if ours == _NOWHERE or theirs == _NOWHERE:
                    continue
                az, ay, ax = _unpack(ours)
                bz, by, bx = _unpack(theirs)
                bz, by, bx = bz - back_z, by - back_y, bx - back_x
                a, b = labels[z + az, y + ay, x + ax], labels[z + bz, y + by, x + bx]
                if a == b:
                    continue
                dz, dy, dx = az - bz, ay - by, ax - bx
                between_centres = np.sqrt((dz * steps[0]) ** 2 + (dy * steps[1]) ** 2 + (dx * steps[2]) ** 2)
                width = between_centres * (1 - 1 / np.sqrt(dz * dz + dy * dy + dx * dx))  # less half of each voxel
                key = np.int64(min(a, b)) << PAIR_BITS | max(a, b)
                if found and keys[found - 1] == key:
                    widths[found - 1] = min(widths[found - 1], width)
                else:
                    keys[found], widths[found] = key, width
                    found += 1
    return found
