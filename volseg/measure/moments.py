"""What one pass over the voxels tells of each structure: extent, centre, spread in space and in intensity.

Functions that take `labels` and `count` want labels from 1 to `count`, and give one row for each.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from volseg.workspace.parallel import kernel

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap
    from volseg.core.volume import Box


def index_boxes(labelmap: LabelMap) -> list[Box]:
    """The least box around each of `labelmap.structures`."""
    low, high = index_extents(labelmap.consecutive, len(labelmap))
    return [tuple(map(slice, *corners)) for corners in zip(low.tolist(), (high + 1).tolist(), strict=True)]


def index_extents(labels: np.ndarray, count: int) -> np.ndarray:
    """The lowest and the highest index (2, count, 3)."""
    return extents(labels, count, np.eye(3)).astype(np.int64)


def extents(labels: np.ndarray, count: int, matrix: np.ndarray) -> np.ndarray:
    """The least and the greatest `matrix @ index` (2, count, 3)."""
    bounds = np.full((2, count + 1, 3), np.inf)
    bounds[1] = -np.inf
    _widen(labels, np.ascontiguousarray(matrix), bounds)
    return bounds[:, 1:]


def centres_and_covariances(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """In array indices, (count, 3) and (count, 3, 3), with each voxel taken as a solid box."""
    sums = np.zeros((count + 1, 4, 4))
    _sum_products(labels, sums)
    means = sums[1:] / sums[1:, :1, :1]
    centres = means[:, 0, 1:]
    return centres, means[:, 1:, 1:] - centres[:, :, None] * centres[:, None] + np.eye(3) / 12


def intensities(labels: np.ndarray, count: int, scan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation."""
    sums = np.zeros((count + 1, 4))
    _sum_intensities(labels, scan, sums)
    voxels, first, total, squares = sums[1:].T
    return first + total / voxels, np.sqrt(np.maximum(squares / voxels - (total / voxels) ** 2, 0))


@kernel
def _run_end(row: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(row) and row[stop] == row[start]:
        stop += 1
    return stop


@kernel
def _widen(labels: np.ndarray, matrix: np.ndarray, bounds: np.ndarray) -> None:
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            row, stop = labels[z, y], 0
            while stop < len(row):
                start, stop = stop, _run_end(row, stop)
                label = row[start]
                for axis in range(3):
                    base = matrix[axis, 0] * z + matrix[axis, 1] * y
                    a, b = base + matrix[axis, 2] * start, base + matrix[axis, 2] * (stop - 1)
                    bounds[0, label, axis] = min(bounds[0, label, axis], a, b)
                    bounds[1, label, axis] = max(bounds[1, label, axis], a, b)


@kernel
def _sum_products(labels: np.ndarray, sums: np.ndarray) -> None:
    """Add up the outer products of (1, z, y, x), a run of equal labels at a time."""
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            row, stop = labels[z, y], 0
            while stop < len(row):
                start, stop = stop, _run_end(row, stop)
                label, length = row[start], float(stop - start)
                middle = (1.0, float(z), float(y), (start + stop - 1) / 2)
                for i in range(4):
                    for j in range(4):
                        sums[label, i, j] += length * middle[i] * middle[j]
                sums[label, 3, 3] += length * (length * length - 1) / 12


@kernel
def _sum_intensities(labels: np.ndarray, scan: np.ndarray, sums: np.ndarray) -> None:
    """Sums are taken about each structure's first value, so that a large offset does not swamp a small spread."""
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                label = labels[z, y, x]
                if label:
                    if sums[label, 0] == 0:
                        sums[label, 1] = scan[z, y, x]
                    deviation = scan[z, y, x] - sums[label, 1]
                    sums[label, 0] += 1
                    sums[label, 2] += deviation
                    sums[label, 3] += deviation * deviation
