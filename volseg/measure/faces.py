"""The voxel faces that bound each structure, with the normal and the area of the surface that they stand for.

Counting faces makes a ball half as large again. Here each counts by the cosine between it and the local normal, which
sums to the true area of a plane at any slant.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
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
        return Faces(*(values[keep] for values in self))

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


def find_faces(labels: np.ndarray, core: Box, steps: np.ndarray, every: int = 1) -> Faces:
    """The faces of the voxels in `core`, which must lie three voxels inside the window; or `every` so many of them."""
    flat, strides = labels.ravel(), np.cumprod([1, *labels.shape[:0:-1]])[::-1]
    solid, found = np.zeros(labels.shape, bool), []
    solid[core] = labels[core] > 0
    for axis, stride in enumerate(strides.tolist()):
        changes = flat[stride:] != flat[:-stride]
        offsets, weights = _stencil(axis)
        for sign, own in ((1, solid.ravel()[:-stride]), (-1, solid.ravel()[stride:])):
            after = np.flatnonzero(changes & own)[::every] + stride  # the voxel after the face on this axis
            inner, outer = (after - stride, after)[::sign]
            slopes = _slopes(flat, after, flat[inner], flat[outer], offsets @ strides, weights)
            slopes[np.einsum("ij,ij->i", slopes, slopes) < 1e-12, axis] = sign  # where noise leaves no normal
            squares, normals = np.einsum("ij,ij->i", slopes, slopes), slopes / steps
            stretch = np.sqrt(np.einsum("ij,ij->i", normals, normals))
            points = np.column_stack(np.unravel_index(after, labels.shape)) - np.eye(3)[axis] / 2
            areas = steps.prod() * stretch * np.abs(slopes[:, axis]) / squares
            found.append((flat[inner], flat[outer], inner, outer, points, normals / stretch[:, None], areas))
    return Faces(*map(np.concatenate, zip(*found, strict=True)))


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
def _slopes(
    flat: np.ndarray, voxels: np.ndarray, owners: np.ndarray, others: np.ndarray, jumps: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The gradient, by index, from each face's owner towards the structure on its other side, or all else."""
    slopes = np.empty((len(voxels), 3))
    for face in range(len(voxels)):
        dz = dy = dx = 0.0
        for k in range(len(jumps)):
            label = flat[voxels[face] + jumps[k]]
            side = -1 if label == owners[face] else int(label == others[face] or others[face] <= 0)
            dz += side * weights[k, 0]
            dy += side * weights[k, 1]
            dx += side * weights[k, 2]
        slopes[face, 0], slopes[face, 1], slopes[face, 2] = dz, dy, dx
    return slopes
