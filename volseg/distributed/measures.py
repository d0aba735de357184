"""The colours and the table of labels that do not fit memory, put together from what each block shows."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.cluster.sums import add_rows
from volseg.core.labelmap import LabelMap
from volseg.core.volume import Box, Grid
from volseg.measure import moments
from volseg.measure.colours import gaps_along_axes
from volseg.measure.pairs import Pairs, collect_pairs
from volseg.measure.table import Table, place_and_axes, table_of
from volseg.workspace.blocks import Store, Workspace, corner, overlap, read, tiles, whole

WIDEST_GAP = 12
"""Voxels. Across a block's face, structures further apart than this are not seen to be neighbours."""


def gaps(labels: Store, grid: Grid, workspace: Workspace) -> Pairs:
    parts = workspace.map("Choosing colours", partial(_block_gaps, labels, grid.steps), tiles(grid.shape))
    return collect_pairs(parts, np.minimum)


def _block_gaps(labels: Store, steps: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    wide = overlap(tuple(slice(s.start, s.stop + WIDEST_GAP) for s in box), whole(labels.shape))
    found = gaps_along_axes(labels[wide], steps)
    return found.first << 32 | found.second, found.values


class _Parts(NamedTuple):
    """The parts of structures in a block. Means and covariances are of z, y, x and intensity."""

    labels: np.ndarray
    voxels: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    least: np.ndarray
    greatest: np.ndarray


def measure(labelmap: LabelMap, labels: Store, scan: Store, workspace: Workspace) -> Table:
    """Every column that adds up over blocks: all but those of surfaces, contacts, gaps and voids."""
    grid, count = labelmap.grid, len(labelmap)
    blocks = workspace.map("Measuring", partial(_block_parts, labels, scan, grid), tiles(grid.shape))
    parts = _Parts(*map(np.concatenate, zip(*blocks, strict=True)))
    rows = parts.labels.astype(np.int64) - 1
    shares = (parts.voxels / np.bincount(rows, parts.voxels, count)[rows])[:, None]
    means = add_rows(rows, shares * parts.means, count)
    off = parts.means - means[rows]
    about_mean = parts.covariances + off[:, :, None] * off[:, None]
    covariances = add_rows(rows, shares * about_mean.reshape(-1, 16), count).reshape(-1, 4, 4)
    least, greatest = np.full((count, 6), np.inf), np.full((count, 6), -np.inf)
    np.minimum.at(least, rows, parts.least)
    np.maximum.at(greatest, rows, parts.greatest)
    columns = {
        "intensity_mean": means[:, 3],
        "intensity_std": np.sqrt(covariances[:, 3, 3]),
        "cut_by_border": ((least[:, :3] == 0) | (greatest[:, :3] + 1 == grid.shape)).any(axis=1),
        **place_and_axes(means[:, :3], covariances[:, :3, :3], np.stack([least[:, 3:], greatest[:, 3:]]), grid),
    }
    return table_of(labelmap, columns)


def _block_parts(labels: Store, scan: Store, grid: Grid, box: Box) -> _Parts:
    """Extents are in indices, and then in space from the first voxel."""
    block = labels[box]
    sizes = np.bincount(block.ravel())
    sizes[0] = 0
    present = np.flatnonzero(sizes)
    local, count = np.cumsum(sizes > 0, dtype=np.uint32).take(block), len(present)
    centres, spreads = moments.centres_and_covariances(local, count)
    mean, deviation = moments.intensities(local, count, read(scan, box))
    covariances = np.zeros((count, 4, 4))
    covariances[:, :3, :3], covariances[:, 3, 3] = spreads, deviation**2
    matrices = (np.eye(3), grid.affine[:3, 2::-1])
    extents = np.concatenate([moments.extents(local, count, m) + m @ corner(box) for m in matrices], axis=-1)
    return _Parts(present, sizes[present], np.column_stack([centres + corner(box), mean]), covariances, *extents)
