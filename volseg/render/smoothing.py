"""A mask as a smooth field on the display grid, whose surface lies at one half."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from volseg.workspace.parallel import kernel

SIGMA_VOXELS = 1.15
"""Blur that hides the voxels' corners, in voxels of the scan or of the display, whichever are coarser."""
SIGMA_SLICES = 0.85
"""Least blur across thick slices, in slices: less leaves ridges."""
SIGMA_WITHIN_SLICES = 0.68
"""Least blur within thick slices, in slice thicknesses: less leaves terraces on slopes."""
REACH_SIGMAS = 2.6
"""Beyond this distance from the mask the field is zero."""
PEAK_SIGMAS = 1.8
"""A part's highest blurred value is looked for this far from each voxel."""
THICK_PEAK = 0.85
"""A part that stays below this value is thin, and is lifted to it."""
LEAST_PEAK = 0.05
"""Less than this, beside more, is the blur's far tail and is not lifted."""
SMALL_SIGMAS = 20
"""A box no longer than this holds a grain, for which one peak serves. That halves the time for a pack."""
TAIL = 0.12
"""This much is cut from each end of the field's range, so that it ends within the reach."""
BAND_SIGMAS, BAND_ROWS = 5, 32
"""A matrix is multiplied so many rows at a time, leaving out the columns that are this far from all of them."""


def blur_for(steps: np.ndarray, display_step: float) -> np.ndarray:
    """Sigma along z, y, x in millimetres, for a scan with voxels of these sizes."""
    least = max(SIGMA_VOXELS * max(steps.min(), display_step), SIGMA_WITHIN_SLICES * steps.max())
    return np.maximum(least, SIGMA_SLICES * steps)


def resampled(
    array: np.ndarray, start: Sequence[float], steps: Sequence[float], sigmas: Sequence[float], shape: Sequence[int]
) -> np.ndarray:
    """The array, blurred, at the whole-numbered positions of an array of `shape`.

    Its first voxel lies at `start` and the others `steps` apart, in the output's voxels. Blurring, reducing,
    filling in between slices and shifting are then one small matrix per axis.
    """
    field = array.astype(np.float32, order="C", copy=False)
    for axis in (2, 1, 0):
        before, after, length = math.prod(field.shape[:axis]), math.prod(field.shape[axis + 1 :]), shape[axis]
        bands = _bands(start[axis], steps[axis], sigmas[axis], field.shape[axis], length)
        given = field.reshape(before, -1, after)
        field = np.empty((*field.shape[:axis], length, *field.shape[axis + 1 :]), np.float32)
        made = field.reshape(before, length, after)
        if after == 1:  # one product, not one for each line
            given, made = given.T, made.T
        for rows, near, weights in bands:
            np.matmul(weights, given[:, near], out=made[:, rows])
    return field


@lru_cache(1024)  # the grains of a pack share most of theirs
def _bands(start: float, step: float, sigma: float, count: int, length: int) -> list[tuple[slice, slice, np.ndarray]]:
    """The matrix from `count` voxels to `length`, as some rows, the columns near them, and their weights."""
    places, bands = start + step * np.arange(count), []
    for row in range(0, length, BAND_ROWS):
        rows = slice(row, row + BAND_ROWS)
        near = slice(*places.searchsorted([row - BAND_SIGMAS * sigma, rows.stop + BAND_SIGMAS * sigma]).tolist())
        distance = (places[near] - np.arange(length)[rows, None]) / sigma
        # The cut-off keeps denormal numbers, which are slow, out of the product.
        weights = np.exp(-0.5 * np.minimum(distance**2, 40)) * (step / (sigma * np.sqrt(2 * np.pi)))
        bands.append((rows, near, weights.astype(np.float32)))
    return bands


def coverage_of(blurred: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A blurred mask as bytes with the surface at 128. Thin parts, which blurring would erase, are kept."""
    highest = blurred.max() + np.float32(1e-9)
    small = max(blurred.shape / sigmas) <= SMALL_SIGMAS
    peak = np.full_like(blurred, highest) if small else _local_maximum(blurred, sigmas)
    coverage = np.empty(blurred.shape, np.uint8)
    _lift(blurred.reshape(-1), peak.reshape(-1), np.float32(min(LEAST_PEAK, highest)), coverage.reshape(-1))
    return coverage


@kernel
def _lift(blurred: np.ndarray, peak: np.ndarray, least: np.float32, coverage: np.ndarray) -> None:
    gain, tail = np.float32(255 * THICK_PEAK / (1 - 2 * TAIL)), np.float32(255 * TAIL / (1 - 2 * TAIL))
    for i in range(len(blurred)):
        value = blurred[i] * (gain / min(max(peak[i], least), np.float32(THICK_PEAK))) - tail
        coverage[i] = min(max(np.int32(value), 0), 255)


def _local_maximum(blurred: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Blurred in turn, or thin parts would show the voxels again. Every second voxel is enough for that."""
    peak = blurred
    for axis, sigma in enumerate(sigmas):
        along = peak.swapaxes(0, axis)
        peak = along[::2].copy(order="K")
        for offset in range(1, max(1, round(PEAK_SIGMAS * sigma)) + 1):
            later, earlier = along[offset::2], along[offset % 2 : max(len(along) - offset, 0) : 2]
            np.maximum(peak[: len(later)], later, out=peak[: len(later)])
            np.maximum(peak[len(peak) - len(earlier) :], earlier, out=peak[len(peak) - len(earlier) :])
        peak = peak.swapaxes(0, axis)
    return resampled(np.pad(peak, 2, "edge"), [-4] * 3, [2] * 3, sigmas.clip(1.5).tolist(), blurred.shape)
