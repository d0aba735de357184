"""What one pass over the voxels tells of each structure: extent, centre, spread in space and in intensity."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.measure.keyed import Keyed
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import Workspace, corner, tiles
from volseg.workspace.parallel import kernel


class Moments(NamedTuple):
    """One row for each structure.

    Attributes
    ----------
    sizes
        In voxels.
    centres, covariances
        In array indices, with each voxel taken as a solid box.
    low, high
        The lowest and the highest index.
    least, greatest
        The extent of its voxel centres along the LPS axes.
    """

    sizes: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray
    low: np.ndarray
    high: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    def boxes(self) -> list[Box]:
        return [tuple(map(slice, *ends)) for ends in zip(self.low.tolist(), (self.high + 1).tolist(), strict=True)]


def find_moments(voxels: Voxels, workspace: Workspace) -> Moments:
    sums, bounds = zip(*workspace.map("Measuring", partial(_moments, voxels), tiles(voxels.grid.shape)), strict=True)
    return moments_of(Keyed.joined(sums).values, Keyed.joined(bounds, np.minimum).values, voxels.grid)


def moments_of(sums: np.ndarray, least: np.ndarray, grid: Grid) -> Moments:
    means = sums / sums[:, :1, :1]
    centres, low, high = means[:, 0, 1:], least[:, 0], -least[:, 1]
    covariances = means[:, 1:, 1:] - centres[:, :, None] * centres[:, None] + np.eye(3) / 12
    indices = low[:, :3].astype(np.int64), high[:, :3].astype(np.int64)
    return Moments(sums[:, 0, 0], centres, covariances, *indices, low[:, 3:] + grid.origin, high[:, 3:] + grid.origin)


def intensities(voxels: Voxels, workspace: Workspace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each structure and, first, of the background; and a block of each."""
    if voxels.scan is None:
        return np.full(voxels.count + 1, np.nan), np.full(voxels.count + 1, np.nan), np.zeros(voxels.count + 1)
    parts = workspace.map("Measuring intensities", partial(_intensities, voxels), tiles(voxels.grid.shape))
    rows, sizes, means, squares = map(np.concatenate, zip(*parts, strict=True))
    total, blocks = partial(np.bincount, rows, minlength=voxels.count + 1), np.zeros(voxels.count + 1)
    blocks[rows] = np.arange(len(parts)).repeat([len(part[0]) for part in parts])
    mean = total(sizes * means) / total(sizes).clip(1)
    return mean, np.sqrt(total(squares + sizes * (means - mean[rows]) ** 2) / total(sizes).clip(1)), blocks


def moments_in(labels: np.ndarray, box: Box, grid: Grid) -> tuple[Keyed, Keyed]:
    """For the labels above 0 in a box: sums, and least values, that `moments_of` takes once they are joined."""
    sums, least = np.zeros((max(labels.max(), 0) + 1, 4, 4)), np.empty((max(labels.max(), 0) + 1, 2, 6))
    _add_runs(labels, corner(box), np.vstack([np.eye(3), grid.affine[:3, 2::-1]]), sums, least)
    present = np.flatnonzero(sums[:, 0, 0])
    return Keyed(present, sums[present]), Keyed(present, least[present])


def _moments(voxels: Voxels, box: Box) -> tuple[Keyed, Keyed]:
    return moments_in(voxels.structures(box), box, voxels.grid)


def _intensities(voxels: Voxels, box: Box) -> tuple[np.ndarray, ...]:
    assert voxels.scan is not None
    sums, values = np.zeros((voxels.count + 2, 4)), np.asarray(voxels.scan[box])
    _add_values(voxels.structures(box).ravel(), values.astype(np.result_type(values, np.float32)).ravel(), sums)
    sizes, firsts, totals, squares = sums[present := np.flatnonzero(sums[:-1, 0])].T
    return present, sizes, firsts + totals / sizes, (squares - totals**2 / sizes).clip(0)


@kernel
def _add_values(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Count, first value, and sums of differences from that: so a large offset does not swamp a small spread."""
    stop = np.uint64(0)
    while stop < len(labels):
        start, label, total, squares = stop, labels[stop], 0.0, 0.0
        first = sums[label, 1] if sums[label, 0] else values[start]
        while stop < len(labels) and labels[stop] == label:
            total, squares = total + (values[stop] - first), squares + (values[stop] - first) ** 2
            stop += np.uint64(1)
        sums[label, 0] += stop - start
        sums[label, 1], sums[label, 2], sums[label, 3] = first, sums[label, 2] + total, sums[label, 3] + squares


@kernel
def _add_runs(labels: np.ndarray, start: np.ndarray, matrix: np.ndarray, sums: np.ndarray, least: np.ndarray) -> None:
    """Add up the outer products of (1, z, y, x), and note the least `matrix @ index` and the least of its negative."""
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            row, stop = labels[z, y], 0
            while stop < len(row):
                first, label = stop, row[stop]
                while stop < len(row) and row[stop] == label:
                    stop += 1
                if label <= 0:
                    continue
                length = float(stop - first)
                middle = (1.0, float(z + start[0]), float(y + start[1]), start[2] + (first + stop - 1) / 2)
                for axis in range(len(matrix)):
                    at = matrix[axis, 0] * middle[1] + matrix[axis, 1] * middle[2] + matrix[axis, 2] * middle[3]
                    half, new = abs(matrix[axis, 2]) * (length - 1) / 2, sums[label, 0, 0] == 0
                    least[label, 0, axis] = min(np.inf if new else least[label, 0, axis], at - half)
                    least[label, 1, axis] = min(np.inf if new else least[label, 1, axis], -at - half)
                for i in range(4):
                    for j in range(4):
                        sums[label, i, j] += length * middle[i] * middle[j]
                sums[label, 3, 3] += length * (length * length - 1) / 12
