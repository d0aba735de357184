"""Filters on a block with a halo. They run along the flat array, which vectorises, and spoil only the halo.

scipy.ndimage has the same filters, but importing it would add to the start-up of every run.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from volseg.workspace.parallel import kernel

TRUNCATE = 2.5
"""Standard deviations of a Gaussian that are kept."""


def strides(block: np.ndarray) -> np.ndarray:
    """The steps in the flat array to the next voxel along z, y, x."""
    return np.array([block.shape[1] * block.shape[2], block.shape[2], 1])


def places(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`np.unravel_index` for a block, as (3, n), and several times as fast."""
    rows = (voxels := voxels.astype(np.int32)) // shape[2]
    return np.array([z := rows // shape[1], rows - z * shape[1], voxels - rows * shape[2]])


def reach(sigma: ArrayLike) -> np.ndarray:
    """The halo, in voxels along each axis, that `smooth` spoils."""
    return (np.full(3, TRUNCATE) * sigma + 0.2).astype(np.int64)


def smooth(block: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """Gaussian blur of a float32 block; `sigma` is in voxels along each axis. The halo is left as it was."""
    blurred = np.array(block, np.float32, order="C")
    _convolve(np.ascontiguousarray(block), _taps(sigma), blurred, reach(sigma))
    return blurred


def smooth_inside(block: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """`smooth`, without the halo."""
    blurred = np.empty(block.shape - 2 * reach(sigma), np.float32)
    _convolve(np.ascontiguousarray(block), _taps(sigma), blurred, np.zeros(3, np.int64))
    return blurred


def smooth_whole(values: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """`smooth` for an array with no halo: its edge is repeated."""
    return smooth_inside(np.pad(values.astype(np.float32, order="C"), reach(sigma)[:, None], "edge"), sigma)


def _taps(sigma: ArrayLike) -> tuple[np.ndarray, ...]:
    """For each axis, the Gaussian from its middle outwards."""
    return _taps_of(*np.full(3, sigma).tolist())


@lru_cache
def _taps_of(*sigmas: float) -> tuple[np.ndarray, ...]:
    bells = [np.exp(-0.5 * (np.arange(r + 1) / (s or 1)) ** 2) for s, r in zip(sigmas, reach(sigmas), strict=True)]
    return tuple((bell / (2 * bell.sum() - bell[0])).astype(np.float32) for bell in bells)


@kernel
def _convolve(block: np.ndarray, taps: tuple[np.ndarray, ...], out: np.ndarray, at: np.ndarray) -> None:
    """Write what the taps fully cover into `out`, from `at`. A slice stays in the cache for all three axes."""
    (depth, height, width), values = block.shape, block.reshape(-1)
    along_z, along_y, along_x = taps
    rz, ry, rx = len(along_z) - 1, len(along_y) - 1, len(along_x) - 1
    one, other = np.empty(height * width, np.float32), np.empty(height * width, np.float32)
    for z in range(rz, depth - rz if height > 2 * ry and width > 2 * rx else 0):
        _convolve_run(values, z * len(one), len(one), along_z, one)
        _convolve_run(one, ry * width, width, along_y, other[: (height - 2 * ry) * width])
        _convolve_run(other, rx, 1, along_x, one[: (height - 2 * ry) * width - 2 * rx])
        for y in range(height - 2 * ry):
            row, done = out[at[0] + z - rz, at[1] + y, at[2] :], one[y * width :]
            for x in range(width - 2 * rx):
                row[x] = done[x]


@kernel
def _convolve_run(values: np.ndarray, start: int, stride: int, taps: np.ndarray, out: np.ndarray) -> None:
    here, centre = values[start:], taps[0]
    if len(taps) == 1:
        for i in range(len(out)):
            out[i] = here[i]
    for k in range(1, len(taps)):
        before, after, tap = values[start - k * stride :], values[start + k * stride :], taps[k]
        if k == 1:
            for i in range(len(out)):
                out[i] = centre * here[i] + tap * (before[i] + after[i])
        else:
            for i in range(len(out)):
                out[i] += tap * (before[i] + after[i])


def looked_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, without numpy's copy of the indices at eight bytes each. They must lie within the table."""
    values = np.empty(indices.shape, table.dtype)
    _look_up(table, indices.ravel(), values.reshape(-1))
    return values


@kernel
def _look_up(table: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(indices)):
        values[i] = table[indices[i]]
