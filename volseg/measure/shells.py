"""Which shells of a contour are needed for meshing and printing."""

from __future__ import annotations

import numpy as np

from volseg.measure.keyed import Keyed
from volseg.measure.moments import Moments
from volseg.workspace.parallel import kernel

CRUMB_SHARE, CRUMB_VOXELS = 0.01, 200
"""A loose piece that is less than this share of its structure's largest, and smaller than this, is left out."""


def without_needless_shells(
    points: np.ndarray, triangles: np.ndarray, owners: np.ndarray, moments: Moments, cavities: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | float]:
    """The same three arrays, and by owner the volume of what is left out, in which cavities count as negative.

    Points are x, y, z indices of the scan, and their owners rise from 0. A cavity that holds something is always kept.
    """
    shells = _shells(len(points), triangles)
    if shells.max() == owners[-1]:
        return points, triangles, owners, 0.0
    a, b, c = points[triangles.T]
    volumes = np.bincount(shells[triangles[:, 0]], np.einsum("ij,ij->i", a, np.cross(b - a, c - a))) / 6
    holders = Keyed.of(shells, owners, np.maximum).values
    largest = Keyed.of(holders, volumes, np.maximum).values[holders]
    kept = volumes > np.minimum(CRUMB_SHARE * largest, CRUMB_VOXELS)
    low, high = (Keyed.of(shells, points[:, ::-1], how).values for how in (np.minimum, np.maximum))
    things = np.vstack([np.hstack([moments.low, -moments.high]), np.hstack([low, -high])[kept]])
    things = things[things[:, 0].argsort()]
    first, last = np.searchsorted(things[:, 0], [low[:, 0], high[:, 0]])
    for k in np.flatnonzero((volumes < 0) & (volumes > -largest)):
        kept[k] = cavities or (things[first[k] : last[k]] > [*low[k], *-high[k]]).all(axis=1).any()
    left_out, kept = np.bincount(holders, volumes * ~kept), kept[shells]
    return (
        points[kept],
        (np.cumsum(kept, dtype=np.uint32) - 1)[triangles[kept[triangles[:, 0]]]],
        owners[kept],
        left_out,
    )


@kernel
def _shells(count: int, triangles: np.ndarray) -> np.ndarray:
    """The connected piece of each point, from 0. SciPy takes longer over this than all else in a surface does."""
    above, found = np.empty(count, np.int64), 0
    for point in range(count):
        above[point] = point
    for face in range(len(triangles)):
        for corner in range(1, 3):
            a, b = above[triangles[face, 0]], above[triangles[face, corner]]
            while a != b:  # Rem's union: each point hangs under a lower one
                a, b = min(a, b), max(a, b)
                above[b], b = min(a, above[b]), above[b] if above[b] != b else a
    for point in range(count):
        above[point], found = (found, found + 1) if above[point] == point else (above[above[point]], found)
    return above
