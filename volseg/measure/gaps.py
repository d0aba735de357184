"""The narrowest gap between neighbouring structures, such as the joint space.

Every voxel learns which structure voxel is nearest (Felzenszwalb and Huttenlocher 2012, doi:10.4086/toc.2012.v008a019).
Where two adjacent voxels point to different structures, the two that they point to span a gap.
"""

from functools import partial

import numpy as np

from volseg.measure.pairs import Pairs, collect_pairs, pair_key, reduce_keys
from volseg.workspace.parallel import kernel, thread_map

REACH = 511
"""How far a voxel looks along each axis, so that its three offsets fit in 32 bits, ten bits each."""
_HERE = REACH << 20 | REACH << 10 | REACH
_NOWHERE = -1


def narrowest_gaps(labels: np.ndarray, steps: np.ndarray) -> Pairs:
    """For structures with no third one between them. 0 for those that share a face; good to about a voxel."""
    nearest = np.full(labels.shape, _NOWHERE, np.int32)

    def within_slice(z: int) -> None:
        nearest[z][labels[z] != 0] = _HERE
        _look_along(nearest[z], 2, steps)
        _look_across(nearest[z], 1, steps)

    def spans(z: int) -> tuple[np.ndarray, np.ndarray]:
        keys, widths = np.empty(3 * labels[z].size, np.int64), np.empty(3 * labels[z].size)
        found = _spans(labels, nearest, z, steps, keys, widths)
        return reduce_keys(keys[:found], widths[:found], np.minimum)

    thread_map(within_slice, range(len(labels)))
    thread_map(partial(_look_across, axis=0, steps=steps), nearest.swapaxes(0, 1))
    return collect_pairs(thread_map(spans, range(len(labels))), np.minimum)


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
                key = pair_key(a, b)
                if found and keys[found - 1] == key:
                    widths[found - 1] = min(widths[found - 1], width)
                else:
                    keys[found], widths[found] = key, width
                    found += 1
    return found
