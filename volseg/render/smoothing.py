"""A mask as a smooth field on the display grid, whose surface lies at one half."""

import numpy as np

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


def blur_for(steps: np.ndarray, display_step: float) -> np.ndarray:
    """Sigma along z, y, x in millimetres, for a scan with voxels of these sizes."""
    least = max(SIGMA_VOXELS * max(steps.min(), display_step), SIGMA_WITHIN_SLICES * steps.max())
    return np.maximum(least, SIGMA_SLICES * steps)


def resampled(
    array: np.ndarray, start: np.ndarray, steps: np.ndarray, sigmas: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The array, blurred, at the whole-numbered positions of an array of `shape`.

    Its first voxel lies at `start` and the others `steps` apart, in the output's voxels. Blurring, reducing,
    filling in between slices and shifting are then one small matrix per axis.
    """
    field = array.astype(np.float32)
    for first, step, sigma, length in zip(start, steps, sigmas, shape, strict=True):
        distance = (first + step * np.arange(len(field))[:, None] - np.arange(length)) / sigma
        # The cut-off keeps denormal numbers, which are slow, out of the product.
        weights = np.exp(-0.5 * np.minimum(distance**2, 40)) * (step / (sigma * np.sqrt(2 * np.pi)))
        # Each product moves the first axis to the end, so three of them restore the order.
        field = (field.reshape(len(field), -1).T @ weights.astype(np.float32)).reshape(*field.shape[1:], length)
    return field


def coverage_of(blurred: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A blurred mask as bytes with the surface at 128. Thin parts, which blurring would erase, are kept."""
    highest = blurred.max() + np.float32(1e-9)
    peak = highest if max(blurred.shape / sigmas) <= SMALL_SIGMAS else _local_maximum(blurred, sigmas)
    coverage = blurred * (255 * THICK_PEAK / (1 - 2 * TAIL) / np.clip(peak, min(LEAST_PEAK, highest), THICK_PEAK))
    coverage -= 255 * TAIL / (1 - 2 * TAIL)
    return np.clip(coverage, 0, 255, out=coverage).astype(np.uint8)


def _maximum_filter(field: np.ndarray, radii: list[int]) -> np.ndarray:
    """Quicker than scipy's at these radii: see benchmarks/render_filters.py."""
    peak = field.copy()
    for axis, radius in enumerate(radii):
        along = peak.swapaxes(0, axis)
        for _ in range(radius):
            np.maximum(along[1:], along[:-1], out=along[1:])
            np.maximum(along[:-1], along[1:], out=along[:-1])
    return peak


def _local_maximum(blurred: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    peak = _maximum_filter(blurred, [max(1, round(PEAK_SIGMAS * sigma)) for sigma in sigmas])
    # Blurred in turn, or thin parts would show the voxels again. Every second voxel is enough for that.
    padded = np.pad(peak[::2, ::2, ::2], 2, "edge")
    return resampled(padded, np.full(3, -4), np.full(3, 2), np.maximum(sigmas, 1.5), blurred.shape)
