"""The area that each structure shares with each other one, and with the background.

Counting voxel faces makes a ball half as large again. Here each face counts by the cosine between it and the local
normal, which sums to the true area of a plane at any slant.
"""

from itertools import chain

import numpy as np

from volseg.measure.pairs import Pairs, collect_pairs, pair_key, reduce_keys
from volseg.workspace.parallel import kernel, thread_map

NORMAL_SIGMA, NORMAL_REACH = 1.5, 2.1
"""In voxels: the Gaussian that normals are taken over, and where it is cut off. Less sees the steps on a slope; more
rounds off edges."""
_MARGIN = int(NORMAL_REACH) + 1
SLAB = 16
"""Slices to a task."""


def shared_areas(labels: np.ndarray, steps: np.ndarray) -> Pairs:
    """For labels that share a voxel face. What lies beyond the array counts as background, label 0."""
    strides = np.cumprod([1, labels.shape[2] + 2 * _MARGIN, labels.shape[1] + 2 * _MARGIN])[::-1].copy()
    offsets, weights = map(np.array, zip(*map(_stencil, range(3)), strict=True))
    jumps = offsets @ strides

    def measure_slab(start: int) -> list[tuple[np.ndarray, np.ndarray]]:
        stop = min(start + SLAB, len(labels))
        low, high = max(start - _MARGIN, 0), min(stop + _MARGIN, len(labels))
        margins = [(_MARGIN - (start - low), _MARGIN - (high - stop)), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)]
        flat = np.pad(labels[low:high], margins).ravel()
        keys, areas = np.empty(3 * strides[0], np.int64), np.empty(3 * strides[0])
        parts = []
        # A face belongs to the voxel after it, so the last slab takes in the empty slice that follows.
        for z in range(_MARGIN, _MARGIN + stop - start + (stop == len(labels))):
            found = _weigh_faces(flat, z, strides, jumps, weights, steps, keys, areas)
            parts.append(reduce_keys(keys[:found], areas[:found], np.add))
        return parts

    return collect_pairs(chain.from_iterable(thread_map(measure_slab, range(0, len(labels), SLAB))), np.add)


def _stencil(axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The voxels around the face before a voxel on this axis, and their weights in the gradient at that face."""
    offsets = np.indices((2 * _MARGIN + 1,) * 3).reshape(3, -1).T - _MARGIN
    away = offsets + 0.5 * np.eye(3)[axis]
    squares = (away**2).sum(axis=1, keepdims=True)
    near = squares[:, 0] <= NORMAL_REACH**2
    weights = (away * np.exp(-squares / (2 * NORMAL_SIGMA**2)))[near]
    return offsets[near], weights / (weights * away[near]).sum(axis=0)


@kernel
def _weigh_faces(
    flat: np.ndarray,
    z: int,
    strides: np.ndarray,
    jumps: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    keys: np.ndarray,
    areas: np.ndarray,
) -> int:
    """Note the area of each face between two labels in slice `z` of a padded array, and return how many there are."""
    volume = steps[0] * steps[1] * steps[2]
    found = 0
    for axis in range(3):
        for voxel in range(z * strides[0], (z + 1) * strides[0]):
            a, b = flat[voxel], flat[voxel - strides[axis]]
            if a == b:
                continue
            dz = dy = dx = 0.0
            for k in range(jumps.shape[1]):
                label = flat[voxel + jumps[axis, k]]
                side = int(label == a) - int(label == b)
                dz += side * weights[axis, k, 0]
                dy += side * weights[axis, k, 1]
                dx += side * weights[axis, k, 2]
            square = dz * dz + dy * dy + dx * dx
            area = volume / steps[axis]  # where noise leaves no normal
            if square > 1e-12:
                stretch = np.sqrt((dz / steps[0]) ** 2 + (dy / steps[1]) ** 2 + (dx / steps[2]) ** 2)
                area = volume * stretch * abs((dz, dy, dx)[axis]) / square
            key = pair_key(a, b)
            if found and keys[found - 1] == key:
                areas[found - 1] += area
            else:
                keys[found], areas[found] = key, area
                found += 1
    return found
