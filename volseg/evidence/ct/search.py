"""Runs the network over a scan, but only where something is dense enough to be the wall of a bone."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.evidence.ct.network import WorkingScan
from volseg.features.coarse import pooled
from volseg.features.resampling import covering
from volseg.workspace.blocks import (
    Store,
    Workspace,
    corner,
    extent,
    grown,
    occupied,
    overlap,
    read,
    tiles,
    whole,
    within,
)

FAINTEST_WALL = 170.0
"""Hounsfield units that some voxel near every part of a bone exceeds."""
CELL = 4
"""Working voxels: the edge of the cells in which walls are sought, and how far round them the network looks."""
WIDEST_MARROW = 6
"""Cells. Walls that are farther apart are read one at a time."""


class Findings(NamedTuple):
    """A `Reading` of the whole working grid, in bytes from 0 to 255."""

    share: Store
    nearness: Store
    densest: float


def search(scan: WorkingScan, workspace: Workspace) -> Findings:
    share, nearness = (workspace.zeros(scan.shape, np.uint8) for _ in range(2))
    densest = workspace.map("Finding bone", partial(_search_block, scan, share, nearness), tiles(scan.shape))
    return Findings(share, nearness, max(densest))


def _search_block(scan: WorkingScan, share: Store, nearness: Store, block: Box) -> float:
    factors = np.maximum(np.round(CELL * scan.sizes), 1).astype(int)
    around = grown(block, CELL)
    cells = covering(covering(overlap(around, whole(scan.shape)), scan.sizes), 1 / factors)
    brightest = pooled(read(scan.volume.array, covering(cells, factors)), factors, np.maximum)
    fields, densest = np.zeros((2, *extent(block)), np.uint8), -np.inf
    for clump in _clumps(brightest > scan.grey.intensity(FAINTEST_WALL), whole(brightest.shape)):
        walls = covering(clump, factors / scan.sizes, corner(cells))
        seen = grown(overlap(walls, around), CELL)
        if min(extent(kept := overlap(seen, block))) > 0:
            reading = scan.read(seen)
            for field, values in zip(fields, (reading.share, reading.nearness), strict=True):
                field[within(kept, block)] = values[within(kept, seen)] * 255 + 0.5
            densest = max(densest, reading.densest)
    share[block], nearness[block] = fields
    return densest


def _clumps(mask: np.ndarray, box: Box) -> list[Box]:
    """Boxes round what is set in a box of a mask, cut apart at wide gaps."""
    if not (found := occupied(mask[box], box)):
        return []
    for axis, span in enumerate(found):
        filled = np.flatnonzero(np.moveaxis(mask[found], axis, 0).any(axis=(1, 2)))
        if (gaps := np.diff(filled, append=0)).max() > WIDEST_MARROW:
            cut = span.start + int(filled[gaps.argmax()]) + 1
            halves = ((*found[:axis], s, *found[axis + 1 :]) for s in (slice(span.start, cut), slice(cut, span.stop)))
            return [clump for half in halves for clump in _clumps(mask, half)]
    return [found]
