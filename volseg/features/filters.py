"""Filters on a block with a halo. They run along the flat array, which vectorises, and spoil only the halo.

scipy.ndimage has the same filters, but importing it would add to the start-up of every run.
"""

import numpy as np
from numpy.typing import ArrayLike

from volseg.workspace.parallel import kernel

TRUNCATE = 2.5
"""Standard deviations of a Gaussian that are kept."""


def strides(block: np.ndarray) -> np.ndarray:
    """The steps in the flat array to the next voxel along z, y, x."""
    return np.array([block.shape[1] * block.shape[2], block.shape[2], 1])


def reach(sigma: ArrayLike) -> np.ndarray:
    """The halo, in voxels along each axis, that `smooth` spoils."""
    return np.broadcast_to(TRUNCATE * np.asarray(sigma) + 0.2, 3).astype(np.int64)


def smooth(block: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """Gaussian blur of a float32 block; `sigma` is in voxels along each axis."""
    for stride, width, radius in zip(strides(block), np.broadcast_to(sigma, 3), reach(sigma), strict=True):
        if radius:
            taps = np.exp(-0.5 * (np.arange(radius + 1) / width) ** 2)
            taps /= 2 * taps.sum() - taps[0]
            blurred = np.empty_like(block)
            _convolve(block.reshape(-1), stride, taps.astype(np.float32), blurred.reshape(-1))
            block = blurred
    return block


def smooth_whole(values: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """`smooth` for an array with no halo: its edge is repeated."""
    halo = reach(sigma)
    padded = smooth(np.pad(values.astype(np.float32), halo[:, None], "edge"), sigma)
    return padded[tuple(slice(h, h + n) for h, n in zip(halo, values.shape, strict=True))]


def gradient_magnitude(block: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Change per unit of length, by central differences. Spoils one voxel of halo."""
    gradient = np.zeros(block.shape, np.float32)
    _gradient(block.reshape(-1), strides(block), (0.5 / steps).astype(np.float32), gradient.reshape(-1))
    return gradient


def laplacian(block: np.ndarray) -> np.ndarray:
    """The sum of the second differences, in voxels. Spoils one voxel of halo."""
    result = np.zeros(block.shape, np.float32)
    _laplacian(block.reshape(-1), strides(block), result.reshape(-1))
    return result


@kernel
def _convolve(values: np.ndarray, stride: int, taps: np.ndarray, out: np.ndarray) -> None:
    margin = (len(taps) - 1) * stride
    for i in range(min(margin, len(values))):
        out[i], out[len(out) - 1 - i] = values[i], values[len(out) - 1 - i]
    for start in range(margin, len(values) - margin, 4096):  # a run that stays in the first cache for every tap
        run = out[start : min(start + 4096, len(values) - margin)]
        here, centre = values[start:], taps[0]
        for i in range(len(run)):
            run[i] = centre * here[i]
        for k in range(1, len(taps)):
            before, after, tap = values[start - k * stride :], values[start + k * stride :], taps[k]
            for i in range(len(run)):
                run[i] += tap * (before[i] + after[i])


@kernel
def _gradient(values: np.ndarray, stride: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    z0, z1, y0, y1, x0, x1 = _neighbours(values, stride)
    run, sz, sy, sx = out[stride[0] : len(out) - stride[0]], scale[0], scale[1], scale[2]
    for i in range(len(run)):
        z, y, x = (z1[i] - z0[i]) * sz, (y1[i] - y0[i]) * sy, (x1[i] - x0[i]) * sx
        run[i] = np.sqrt(z * z + y * y + x * x)


@kernel
def _laplacian(values: np.ndarray, stride: np.ndarray, out: np.ndarray) -> None:
    z0, z1, y0, y1, x0, x1 = _neighbours(values, stride)
    run, here = out[stride[0] : len(out) - stride[0]], values[stride[0] :]
    for i in range(len(run)):
        run[i] = z0[i] + z1[i] + y0[i] + y1[i] + x0[i] + x1[i] - np.float32(6) * here[i]


@kernel
def _neighbours(values: np.ndarray, stride: np.ndarray) -> tuple[np.ndarray, ...]:
    """The array from its second slice on, shifted to each of the six neighbours."""
    z, y = stride[0], stride[1]
    return values[0:], values[2 * z :], values[z - y :], values[z + y :], values[z - 1 :], values[z + 1 :]


def looked_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, without numpy's copy of the indices at eight bytes each. They must lie within the table."""
    values = np.empty(indices.shape, table.dtype)
    _look_up(table, indices.ravel(), values.reshape(-1))
    return values


@kernel
def _look_up(table: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(indices)):
        values[i] = table[indices[i]]
