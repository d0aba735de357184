"""The specimen's envelope: its solid with the pores that belong to it, and without the air round it.

One pass gives the solid's share of each cell of a coarse grid. A porous specimen, which has many pieces, handles or
cavities, is closed with a ball a few pores wide. Any other is a part, whose bores and hollows are no pores: only what
it encloses is filled.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from volseg.core.volume import Box, Grid
from volseg.features.coarse import cell_factors, gather, pooled
from volseg.workspace.blocks import Workspace, overlap, whole

MOST_CELLS = 400_000
POROUS, FOAMY = 25, 0.05
"""So many pieces, handles and cavities make a specimen porous. Cavities count if they are this share of it: fewer are
the flaws of a part."""
LARGEST_CUT_VOID = 0.01
"""The share of the scan up to which a hollow that its border cuts is a void, unless it runs from face to face."""
CLOSING = 5.0
"""The ball's radius, in mean chords of the pores. A smaller one sinks into those at the surface."""


class Envelope(NamedTuple):
    """Which cells of a coarse grid lie in the specimen, and a cell's size in voxels along z, y, x."""

    cells: np.ndarray
    cell: np.ndarray
    porous: bool

    def inside(self, box: Box) -> np.ndarray:
        """For each voxel of a box in the scan."""
        return self.cells[np.ix_(*(np.arange(s.start, s.stop) // n for s, n in zip(box, self.cell, strict=True)))]


def find_envelope(solid: Callable[[Box], np.ndarray], grid: Grid, workspace: Workspace) -> Envelope:
    """`solid` gives the mask of a block. A specimen that the scan cuts off is taken to go on beyond it."""
    from skimage.measure import euler_number

    cell = cell_factors(grid, np.cbrt(np.prod(grid.shape * grid.aspect) / MOST_CELLS))
    shares = gather("Finding the specimen", partial(_shares, solid, grid, cell), grid, cell, workspace)
    # Half of what a typical cell with any solid has, so that struts thinner than a cell count, and specks do not.
    bare = shares > 0.5 * (shares**2).sum() / max(shares.sum(), 1e-9)
    cells = _filled(bare)
    pieces_and_handles = 2 * ndimage.label(cells, np.ones((3, 3, 3)))[1] - euler_number(cells, 3)
    cavities = ndimage.label(cells & ~bare)[1] * (bare.sum() < (1 - FOAMY) * cells.sum())
    if porous := bool(pieces_and_handles + cavities >= POROUS):
        steps = grid.steps * cell
        radius = min(CLOSING * _mean_chord(bare, steps), (steps * cells.shape).max() / 2)
        margins = np.ceil(radius / steps).astype(int)
        open_air = ndimage.distance_transform_edt(~np.pad(cells, margins[:, None], "edge"), steps) > radius
        closed = ndimage.distance_transform_edt(~open_air, steps) > radius if open_air.any() else ~open_air
        cells = ndimage.binary_fill_holes(cells | closed[tuple(map(slice, margins, margins + cells.shape))])
    return Envelope(cells, cell, porous)


def _filled(solid: np.ndarray) -> np.ndarray:
    """With the cavities, and the voids that the scan's border cuts open."""
    hollows, count = ndimage.label(~solid)
    faces = [[np.isin(np.arange(count + 1), hollows.take(end, axis)) for end in (0, -1)] for axis in range(3)]
    large = np.bincount(hollows.ravel()) > LARGEST_CUT_VOID * solid.size
    outside = np.all(faces, axis=1).any(axis=0) | (large & np.any(faces, axis=(0, 1)))
    return solid | ~outside[hollows]


def _shares(solid: Callable[[Box], np.ndarray], grid: Grid, cell: np.ndarray, box: Box) -> np.ndarray:
    seen = overlap(box, whole(grid.shape))
    beyond = [(0, wanted.stop - there.stop) for wanted, there in zip(box, seen, strict=True)]
    return pooled(np.pad(solid(seen).astype(np.float32), beyond, "edge"), cell)


def _mean_chord(solid: np.ndarray, steps: np.ndarray) -> float:
    """Of the stretches of pore along the axes that have solid at both ends."""
    length = count = 0
    for axis, step in enumerate(steps):
        lines = np.moveaxis(solid, axis, 0)
        pore = np.maximum.accumulate(lines) & np.maximum.accumulate(lines[::-1])[::-1] & ~lines
        length, count = length + step * pore.sum(), count + (pore[1:] & lines[:-1]).sum()
    return length / max(count, 1)
