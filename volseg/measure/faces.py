"""The voxel faces that bound each structure, with the normal and the area of the surface that they stand for.

Counting faces makes a ball half as large again. Here each counts by the cosine between it and the local normal, which
sums to the true area of a plane at any slant.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.measure.keyed import rows_of
from volseg.workspace.blocks import extent
from volseg.workspace.parallel import kernel

NORMAL_SIGMA, NORMAL_REACH = 1.5, 2.1
"""In voxels: the Gaussian that normals are taken over, and where it is cut off. Less sees the steps on a slope; more
rounds off edges."""
PATCH = 3
"""Voxels along the edge of a patch."""


class Faces(NamedTuple):
    """Faces in a window. One between two structures occurs once for each.

    Attributes
    ----------
    owners, others
        What lies on its inner and on its outer side.
    inner, outer
        Those two voxels, as indices into the flattened window.
    points
        Its centre, in the window's indices.
    normals
        Outward, of length 1 in space, along the array's axes.
    """

    owners: np.ndarray
    others: np.ndarray
    inner: np.ndarray
    outer: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    areas: np.ndarray

    def where(self, keep: np.ndarray) -> Faces:
        return Faces(*rows_of(self, keep))

    def patches(self, points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points of these faces (n, 3), averaged over small patches of each group: a face of each, and its mean.

        The extreme of many noisy points lies too far out. Opposite sides of a thin wall stay apart.
        """
        axes = np.abs(self.normals).argmax(axis=1)
        sides = 2 * axes + (self.normals[np.arange(len(axes)), axes] > 0)
        cells = (self.points / PATCH).astype(np.int64) @ [1 << 23, 1 << 13, 1 << 3]
        _, first, patch = np.unique(groups.astype(np.int64) << 33 | cells | sides, True, True)
        weights = self.areas + 1e-12
        sums = np.column_stack([np.bincount(patch, weights * column) for column in points.T])
        return first, sums / np.bincount(patch, weights)[:, None]


def find_faces(
    labels: np.ndarray,
    core: Box,
    steps: np.ndarray,
    wanted: np.ndarray | None = None,
    every: int = 1,
    most: float = np.inf,
) -> Faces:
    """The faces of the voxels in `core`, which must lie three voxels inside the window.

    With `wanted`, a flag for each structure and a last one for `UNSEEN`: `every` so many faces of those alone.
    Of more than `most`, an even sample is taken.
    """
    flat, strides = labels.ravel(), np.cumprod([1, *labels.shape[:0:-1]])[::-1]
    wanted = np.r_[False, np.ones(max(labels.max(), 0), bool), False] if wanted is None else wanted
    rows = (np.arange(core[0].start, core[0].stop)[:, None] * labels.shape[1] + np.r_[core[1]]).ravel()
    found = _bounding(flat, rows * strides[1] + core[2].start, extent(core)[2], strides.copy(), wanted)
    found = found[:: max(every, int(len(found) / most) + 1)]
    voxels, way = found >> 3, (found & 7).astype(np.uint8)
    outer = voxels + np.outer(strides, [1, -1]).take(way)
    offsets, weights = map(np.array, zip(*map(_stencil, range(3)), strict=True))
    shapes = _shapes(flat, voxels, outer, way, strides.copy(), offsets @ strides, weights, steps.copy())
    return Faces(flat.take(voxels), flat.take(outer), voxels, outer, *shapes)


@kernel
def _bounding(flat: np.ndarray, rows: np.ndarray, length: int, strides: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each face as its voxel, and three bits for its axis and its side."""
    found, count = np.empty(6 * len(rows) * length + 1, np.int64), 0
    jumps = (strides[0], -strides[0], strides[1], -strides[1], strides[2], -strides[2])
    for start in rows:
        for voxel in range(start, start + length):
            label = flat[np.uint64(voxel)]
            if wanted[label]:
                for way in range(6):
                    found[np.uint64(count)] = voxel << 3 | way
                    count += flat[np.uint64(voxel + jumps[way])] != label
    return found[:count]


@cache
def _stencil(axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The voxels around the face before a voxel on this axis, and their weights in the gradient at that face."""
    offsets = np.indices((7, 7, 7)).reshape(3, -1).T - 3
    away = offsets + 0.5 * np.eye(3)[axis]
    squares = (away**2).sum(axis=1, keepdims=True)
    near = squares[:, 0] <= NORMAL_REACH**2
    weights = (away * np.exp(-squares / (2 * NORMAL_SIGMA**2)))[near]
    return offsets[near], weights / (weights * away[near]).sum(axis=0)


@kernel
def _shapes(
    flat: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    ways: np.ndarray,
    strides: np.ndarray,
    jumps: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres, normals and areas, by the gradient from each face's owner to the structure beyond it, or to all else."""
    points, normals, areas = np.empty((len(ways), 3)), np.empty((len(ways), 3)), np.empty(len(ways))
    for face in range(len(ways)):
        owner, other, after, axis = flat[inner[face]], flat[outer[face]], max(inner[face], outer[face]), ways[face] // 2
        dz = dy = dx = 0.0
        for k in range(jumps.shape[1]):
            label = flat[np.uint64(after + jumps[axis, k])]
            side = ((label == other) | (other <= 0)) * (label != owner) - (label == owner)
            dz, dy, dx = (
                dz + side * weights[axis, k, 0],
                dy + side * weights[axis, k, 1],
                dx + side * weights[axis, k, 2],
            )
        if dz * dz + dy * dy + dx * dx < 1e-12:  # noise leaves no normal
            sign = 1.0 - 2 * (ways[face] % 2)
            dz, dy, dx = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
        slopes, stretch = (dz, dy, dx), np.sqrt((dz / steps[0]) ** 2 + (dy / steps[1]) ** 2 + (dx / steps[2]) ** 2)
        areas[face] = steps[0] * steps[1] * steps[2] * stretch * abs(slopes[axis]) / (dz * dz + dy * dy + dx * dx)
        for k in range(3):
            place, after = divmod(after, strides[k])
            points[face, k], normals[face, k] = place - (k == axis) / 2, slopes[k] / (steps[k] * stretch)
    return points, normals, areas
