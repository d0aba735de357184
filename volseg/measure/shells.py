"""What makes a contour fit for meshing and printing: no needless shells, and no overlap with a neighbour."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from volseg.measure.keyed import Keyed
from volseg.measure.moments import Moments
from volseg.workspace.parallel import kernel

CRUMB_SHARE, CRUMB_VOXELS = 0.01, 200
"""A loose piece that is less than this share of its structure's largest, and smaller than this, is left out."""
LEAD, MOST_RETREAT = 0.1, 0.45
"""A structure must outweigh its neighbours by this much at its surface, which may go so many voxels into its label."""


def kept_shells(
    points: np.ndarray, triangles: np.ndarray, rows: np.ndarray, moments: Moments, cavities: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which points to keep, and by structure the volume of what is left out, in which cavities count as negative.

    Points are x, y, z indices of the scan, and `rows` their structures. A cavity that holds something is always kept.
    """
    links = sparse.coo_array((np.ones(2 * len(triangles), bool), (triangles[:, 0].repeat(2), triangles[:, 1:].ravel())))
    links.resize(len(points), len(points))
    count, shells = connected_components(links, directed=False)
    if count == rows[-1] - rows[0] + 1:
        return np.ones(len(points), bool), np.zeros(rows[-1] + 1)
    a, b, c = points[triangles.T]
    volumes = np.bincount(shells[triangles[:, 0]], np.einsum("ij,ij->i", a, np.cross(b - a, c - a))) / 6
    owners = Keyed.of(shells, rows, np.maximum).values
    largest = Keyed.of(owners, volumes, np.maximum).at(owners)
    kept = volumes > np.minimum(CRUMB_SHARE * largest, CRUMB_VOXELS)
    low, high = (Keyed.of(shells, points[:, ::-1], how).values for how in (np.minimum, np.maximum))
    things = np.vstack([moments.low, low[kept]]), np.vstack([moments.high, high[kept]])
    for shell in np.flatnonzero((volumes < 0) & (volumes > -largest)):
        kept[shell] = cavities or ((things[0] > low[shell]) & (things[1] < high[shell])).all(axis=1).any()
    return kept[shells], np.bincount(owners, volumes * ~kept)


@kernel
def keep_apart(
    points: np.ndarray, outward: np.ndarray, proud: np.ndarray, owners: np.ndarray, sides: np.ndarray, margin: int
) -> None:
    """Draw points back until their structure outweighs all others in a smooth vote of the 27 voxels around.

    Every structure sees the same vote, so no two claim one place. `proud` is how far each point lies beyond its label.
    """
    weights, (_, depth, rows, columns) = np.empty((3, 3)), sides.shape
    for k in range(len(points)):
        room = proud[k] + MOST_RETREAT
        for _ in range(12):
            for axis in range(3):
                off = points[k, axis] - np.floor(points[k, axis] + 0.5)
                weights[axis, 0], weights[axis, 2] = (0.5 - off) ** 2 / 2, (0.5 + off) ** 2 / 2  # a quadratic B-spline
                weights[axis, 1] = 0.75 - off * off
            x, y = int(points[k, 0] + margin - 0.5), int(points[k, 1] + margin - 0.5)
            z, lead, foreign = int(points[k, 2] + margin - 0.5), 0.0, False
            for i in range(27 if min(x, y, z) >= 0 and z + 2 < depth and y + 2 < rows and x + 2 < columns else 0):
                side = sides[owners[k], z + i // 9, y + i // 3 % 3, x + i % 3]
                lead += side * weights[2, i // 9] * weights[1, i // 3 % 3] * weights[0, i % 3]
                foreign |= side < 0
            step = min(0.75 * (LEAD - lead), room)  # the vote changes by about 4 / 3 across a voxel
            if not foreign or step < 0.005:
                break
            room -= step
            for axis in range(3):
                points[k, axis] -= step * outward[k, axis]
