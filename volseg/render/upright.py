"""Arrays turned so that their axes run as nearly along x, y and z as they can, and the named sides of a scan."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.labelmap import LabelMap
from volseg.core.volume import Grid, Volume

Side = str | Sequence[float] | np.ndarray
"""A name in `SIDES`, or a direction x, y, z."""

SIDES = {
    "front": (0, -1, 0),
    "back": (0, 1, 0),
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "top": (0, 0, 1),
    "bottom": (0, 0, -1),
}
"""Outward directions in LPS. Left and right are the patient's."""
SIDES |= {
    anatomical: SIDES[plain]
    for anatomical, plain in {"anterior": "front", "posterior": "back", "superior": "top", "inferior": "bottom"}.items()
}

SLIGHT_TURN = 0.02
"""In radians. The light is off by too little to be seen."""
AIR_HOUNSFIELD = (-1100, -900)
"""A scan with much of its volume in this range is a calibrated CT."""
BODY_HOUNSFIELD = (-200, 200)
"""Fat to muscle with contrast: what a patient is mostly made of."""
NOTABLE_SHARE = 0.02
"""The share of a scan's voxels that counts as much."""


def direction_of(side: Side) -> np.ndarray:
    """The unit vector that points out of this side."""
    try:
        vector = np.array(SIDES[side.lower()] if isinstance(side, str) else side, float).reshape(3)
    except (KeyError, ValueError, TypeError):
        vector = np.zeros(3)
    if not 0 < np.linalg.norm(vector) < np.inf:
        raise VolsegError(f"{side!r} is no side: give one of {', '.join(SIDES)}, or a direction x,y,z")
    return vector / np.linalg.norm(vector)


def upright(array: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """A view of the array, and its grid, whose direction is near the identity. No voxel moves in space.

    VTK draws nothing of a left-handed volume, and slices are shown along these axes.
    """
    columns = np.reshape(grid.direction, (3, 3))
    order = list(max(permutations(range(3)), key=lambda order: np.abs(columns[range(3), order]).sum()))
    columns = columns[:, order]
    signs = np.where(np.diag(columns) < 0, -1, 1)
    first = np.zeros(3)
    first[order] = np.where(signs < 0, np.take(grid.shape[::-1], order) - 1, 0)
    turned = array.T.transpose(order)[:: signs[0], :: signs[1], :: signs[2]].T
    return turned, replace(
        grid,
        shape=turned.shape,
        spacing=tuple(np.take(grid.spacing, order)),
        origin=tuple(grid.to_points(first[::-1])),
        direction=tuple((columns * signs).ravel()),
    )


def aligned_extent(extent: np.ndarray, grid: Grid) -> np.ndarray:
    """The extent along z, y and x in space of a box that has this extent along the grid's axes."""
    return (np.abs(np.reshape(grid.direction, (3, 3))) @ extent[::-1])[::-1]


def axis_aligned(array: np.ndarray, grid: Grid, order: int = 1, fill: float = 0) -> tuple[np.ndarray, Grid]:
    """An array of cubes, resampled along x, y and z if it is oblique: VTK lights a turned volume wrongly."""
    turn, step = np.reshape(grid.direction, (3, 3)), grid.spacing[0]
    if np.abs(turn - np.eye(3)).max() < SLIGHT_TURN:
        return array, grid
    from scipy import ndimage

    shape = np.ceil(aligned_extent(np.array(grid.shape), grid)).astype(int)
    origin = grid.to_points(np.subtract(grid.shape, 1) / 2) - (shape[::-1] - 1) / 2 * step
    aligned = Grid(tuple(shape), grid.spacing, tuple(origin))
    matrix, offset = np.linalg.inv(turn)[::-1, ::-1], grid.to_indices(origin)
    return ndimage.affine_transform(array, matrix, offset, aligned.shape, order=order, cval=fill), aligned


def thinned(array: np.ndarray, longest: int) -> np.ndarray:
    """A view of every n-th voxel, with no axis longer than `longest`."""
    return array[tuple(slice(None, None, -(-length // longest)) for length in array.shape)]


def is_hounsfield(volume: Volume) -> bool:
    """Whether this is a calibrated CT of a body. NIfTI files name no modality, so the intensities are asked."""
    values = thinned(volume.array, 48)
    shares = [((values >= low) & (values <= high)).mean() for low, high in (AIR_HOUNSFIELD, BODY_HOUNSFIELD)]
    return bool(min(shares) > NOTABLE_SHARE)


def is_patient(labelmap: LabelMap) -> bool:
    """Whether left, front and top mean anatomy."""
    scan = labelmap.volume
    return scan is not None and (scan.modality == "MR" or is_hounsfield(scan) or labelmap.context is not None)
