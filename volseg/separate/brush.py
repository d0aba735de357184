"""Which voxels a stroke, a hint or a split by shape takes. All are array indices (n, 3)."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from volseg.core.volume import Box, Grid, Volume
from volseg.workspace.blocks import bounds, corner, extent, grown, overlap, read, whole

REACH_RADII, REACH_VOXELS = 6, (16, 32)
"""How far a hint acts beyond its stroke: in radii of the brush, but within this range of the finest voxel sides."""
EDGE_NOISES, EDGE_CONTRAST = 3.0, 0.02
"""A step between voxels is an edge from this many median steps, or in a clean image this share of the contrast."""
SMOOTHING_VOXELS = 0.7
RAMP_VOXELS = 3
"""How far blur spreads an edge."""


def stroke(grid: Grid, path: np.ndarray, radius: float, normal: np.ndarray | None) -> np.ndarray:
    """The voxels within `radius` millimetres of a path of points; with a `normal`, only those in the path's slice."""
    path = grid.to_indices(path)
    reach = radius / grid.steps
    if normal is not None:
        axis = np.abs(normal @ np.reshape(grid.direction, (3, 3)))[::-1].argmax()
        path[:, axis], reach[axis] = np.rint(path[0, axis]), 0
    found = [np.empty((0, 3), np.int64)]
    for a, b in pairwise(np.r_[path[:1], path]):
        ends = np.clip([np.minimum(a, b) - reach, np.maximum(a, b) + reach], -1, grid.shape)
        box = overlap(bounds(np.rint(ends).astype(np.int64)), whole(grid.shape))
        if min(extent(box)) <= 0:
            continue
        offsets = [(index - start) * step for index, start, step in zip(np.ogrid[box], a, grid.steps, strict=True)]
        along = (b - a) * grid.steps
        share = np.clip(sum(map(np.multiply, offsets, along)) / max(along @ along, 1e-12), 0, 1)
        distance = sum((offset - share * step) ** 2 for offset, step in zip(offsets, along, strict=True))
        found.append(np.argwhere(distance <= radius**2 * (1 + 1e-9)) + corner(box))
    under = np.rint(path[((path > -0.5) & (path < np.subtract(grid.shape, 0.5))).all(axis=1)]).astype(np.int64)
    return np.concatenate([*found, under])  # a brush finer than a voxel still leaves a mark


def hinted(volume: Volume, own_in: Callable[[Box], np.ndarray], dab: np.ndarray, radius: float) -> np.ndarray:
    """The voxels that follow a dab into its structure, in 3-D, as far as the image's edges.

    A random walker (Grady 2006) finds them, and a watershed of the gradient puts their outline on the edge's crest.
    `own_in` gives the mask, in a box, of what the structure holds already.
    """
    from scipy import ndimage

    grid = volume.grid
    reach = float(np.clip(REACH_RADII * radius / grid.steps.min(), *REACH_VOXELS))
    box = overlap(grown(bounds(dab), np.ceil(reach / grid.aspect).astype(int) + 1), whole(grid.shape))
    image = ndimage.gaussian_filter(read(volume.array, box, np.float32), SMOOTHING_VOXELS / grid.aspect)
    dabbed, own = np.zeros(image.shape, bool), own_in(box)
    dabbed[tuple((dab - corner(box)).T)] = True
    free = ~own & ~dabbed & (ndimage.distance_transform_edt(~dabbed, grid.aspect) <= reach)

    steps = np.concatenate([np.abs(np.diff(image, axis=axis)).ravel() for axis in range(3)])
    edge = max(EDGE_NOISES * float(np.median(steps)), EDGE_CONTRAST * float(np.ptp(image)), 1e-30)
    won = dabbed | (_walker(image / edge, grid.aspect, own | dabbed, free, reach) > 0.5) & free
    won = ndimage.binary_propagation(dabbed, mask=won)

    gradient = ndimage.gaussian_gradient_magnitude(image, SMOOTHING_VOXELS)
    ramp = (gradient > edge / 2) & free & ndimage.binary_dilation(won, iterations=RAMP_VOXELS + 1)
    flooded = _watershed(gradient, np.where(ramp, 0, np.where(won | own, 1, 2))) == 1
    return np.argwhere(ndimage.binary_propagation(dabbed, mask=dabbed | flooded & free)) + corner(box)


def _walker(image: np.ndarray, aspect: np.ndarray, source: np.ndarray, free: np.ndarray, reach: float) -> np.ndarray:
    """The chance that a walk from each free voxel meets the source, before any other fixed voxel or about `reach`."""
    from scipy import sparse
    from scipy.sparse.linalg import cg

    size, strides = image.size, np.cumprod((1, *image.shape[:0:-1]))[::-1]
    links = sparse.csr_array((size, size), dtype=np.float32)
    for axis in np.flatnonzero(np.array(image.shape) > 1):
        weights = np.exp(-(np.diff(image, axis=axis, append=np.inf) ** 2)) / aspect[axis] ** 2
        links += sparse.diags_array(weights.ravel()[: -strides[axis]], offsets=strides[axis], shape=(size, size))
    rows = (links + links.T).tocsr()[np.flatnonzero(free)]
    degree = rows.sum(axis=1) + reach**-2
    # In single precision: for doubles BLAS starts threads, which cost far more than the work on a busy machine.
    system = (sparse.diags_array(degree) - rows[:, np.flatnonzero(free)]).tocsr().astype(np.float32)
    pull, scaling = (rows @ source.ravel()).astype(np.float32), sparse.diags_array(1 / degree, dtype=np.float32)
    chance = np.zeros(image.shape)
    if free.any():
        chance[free] = cg(system, pull, rtol=1e-3, M=scaling)[0]
    return chance


def beyond_neck(voxels: np.ndarray, grid: Grid, ends: np.ndarray) -> np.ndarray:
    """Which voxels of a body go with the second of two `ends`, when it is parted where it is narrowest between them."""
    from scipy import ndimage

    box = grown(bounds(voxels), 1)
    inside, places = np.zeros(extent(box), bool), tuple((voxels - corner(box)).T)
    inside[places] = True
    depth = ndimage.distance_transform_edt(inside, grid.aspect)
    # A ridge midway between the ends, lower than any neck, decides where there is none.
    first, second = (np.linalg.norm((voxels - end) * grid.aspect, axis=1) for end in ends)
    depth[places] += 0.5 * np.abs(first - second) / (first + second)
    markers = np.zeros(inside.shape, np.uint8)
    for number, end in enumerate(ends - corner(box), 1):
        markers[tuple(end)] = number
        while True:  # uphill, or an end on the surface would be flooded from the other before it could spread
            around = depth[tuple(slice(k - 1, k + 2) for k in end)]
            step = np.subtract(np.unravel_index(around.argmax(), around.shape), 1)
            distances = np.linalg.norm((ends - corner(box) - end - step) * grid.aspect, axis=1)
            if around.max() <= depth[tuple(end)] or distances.argmin() != number - 1:
                break
            markers[tuple(end := end + step)] = number
    return _watershed(-depth, markers)[places] == 2


def _watershed(height: np.ndarray, markers: np.ndarray) -> np.ndarray:
    import SimpleITK as sitk

    images = (sitk.GetImageFromArray(height.astype(np.float32)), sitk.GetImageFromArray(markers.astype(np.uint8)))
    return sitk.GetArrayFromImage(sitk.MorphologicalWatershedFromMarkers(*images, markWatershedLine=False))
