"""The length along each fibre, however it bends.

A fibre is cut into small cells, which are ordered by their distance through it from one end. The centres of successive
stretches make its centre line.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from volseg.core.volume import Box
from volseg.measure.keyed import Keyed
from volseg.measure.moments import Moments
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import Workspace, corner, tiles

SLENDER, FLATTEST = 4.0, 2.0
"""A fibre is at least so many diameters long, and its section is at most so many times that of a round one."""
MOST_WOUND = 12.0
"""Its length along over its length across. Beyond this it is taken for a sheet or a network, and not traced."""
STRETCH = 4
"""Cells to a stretch. A cell is half a diameter wide."""


def fibre_lengths(voxels: Voxels, moments: Moments, areas: np.ndarray, workspace: Workspace) -> np.ndarray:
    """NaN for a structure that is no fibre, or is in several pieces."""
    steps, count = voxels.grid.steps, voxels.count
    volumes = moments.sizes * voxels.grid.voxel_volume
    diameters = 4 * volumes / areas
    if_round, spans = volumes / (np.pi / 4 * diameters**2), moments.high - moments.low + 1
    chosen = (if_round > SLENDER * diameters) & (if_round < MOST_WOUND * np.linalg.norm(spans * steps, axis=1))
    chosen &= np.linalg.norm(spans * steps, axis=1) > 2 * diameters
    if not chosen.any():
        return np.full(count, np.nan)
    cells = np.maximum(diameters[:, None] / 2 / steps, 1)
    shapes = (spans / cells).astype(np.int64) + 3
    strides = np.column_stack([shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones(count, np.int64)])
    starts = np.r_[0, np.cumsum(shapes.prod(axis=1) * chosen)]
    gather = partial(_cells, voxels, np.r_[False, chosen, False], moments.low - cells, cells, strides, starts)
    keys, sums = Keyed.joined(workspace.map("Tracing fibres", gather, tiles(voxels.grid.shape)))
    rows, sums = np.searchsorted(starts, keys, "right") - 1, sums * [1, *steps]
    centres, links = sums[:, 1:] / sums[:, :1], []
    for offset in np.indices((3, 3, 3)).reshape(3, -1).T[14:] - 1:
        wanted = keys + strides[rows] @ offset
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        links.append([np.flatnonzero(keys[found] == wanted), found[keys[found] == wanted]])
    a, b = np.concatenate(links, axis=1).astype(np.int32)
    graph = sparse.csr_array((np.linalg.norm(centres[a] - centres[b], axis=1), (a, b)), (len(keys),) * 2)
    lasts = np.flatnonzero(np.diff(rows, append=count))
    ends = np.lexsort((dijkstra(graph, False, lasts, min_only=True), rows))[lasts]  # the farthest from anywhere
    along = dijkstra(graph, False, ends, min_only=True)
    whole = np.bincount(rows, np.isinf(along), count) == 0

    stretch = np.nan_to_num(along / (STRETCH * (cells * steps).max(axis=1))[rows], posinf=0).astype(np.int64)
    keys, sums = Keyed.of(rows << 32 | stretch, sums)
    rows, pieces = keys[1:] >> 32, np.linalg.norm(np.diff(sums[:, 1:] / sums[:, :1], axis=0), axis=1)
    same = rows == keys[:-1] >> 32
    # The line runs between the middles of the end stretches; what lies beyond them is taken to have the same section.
    covered = np.bincount(rows, same * (sums[1:, 0] + sums[:-1, 0]) / 2, count) / moments.sizes
    lengths = np.bincount(rows, same * pieces, count) / np.maximum(covered, 1e-9)
    return np.where(whole & (lengths > SLENDER * diameters) & (FLATTEST * lengths > if_round), lengths, np.nan)


def _cells(
    voxels: Voxels,
    chosen: np.ndarray,
    origins: np.ndarray,
    cells: np.ndarray,
    strides: np.ndarray,
    starts: np.ndarray,
    box: Box,
) -> Keyed:
    """By cell: its voxels, and the sum of their indices."""
    labels = voxels.structures(box)
    rows, places = labels[chosen[labels]] - 1, np.argwhere(chosen[labels]) + corner(box)
    keys = starts[rows] + (((places - origins[rows]) / cells[rows] + 1e-9).astype(np.int64) * strides[rows]).sum(axis=1)
    return Keyed.of(keys, np.column_stack([np.ones(len(rows)), places]))
