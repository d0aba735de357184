"""Values that are no material: NaN, infinity, and a CT scanner's padding outside its circle."""

import numpy as np

AIR = -1000
"""Hounsfield units."""
AIR_RANGE = (-1100, -900)
"""Hounsfield units within which air reads, noise included. Scanners pad with -1500, -2000, -2048 or -3024."""
LEAST_SHARE = 0.002
"""Of the voxels: less of a value than this is a stray, and is neither padding nor the air round a patient."""
HUGE = np.float64(1e30)
"""No scanner measures this much. The largest floats are a common mark for no data, and count as NaN."""
SAMPLES_PER_AXIS = 48
"""Enough voxels to find padding, and few enough to cost nothing."""


def repaired(array: np.ndarray, modality: str | None, *, in_place: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """A scan with every voxel a material, and notes on what changed. It is copied only if it must be."""
    notes = []
    if array.dtype.kind == "f" and not is_measured(np.array([array.min(), array.max()])).all():
        array, in_place = array if in_place else array.copy(), True
        finite = is_measured(array)
        count = finite.size - int(np.count_nonzero(finite))
        low, high = (0.0, 0.0)
        if count < finite.size:
            low, high = array.min(where=finite, initial=np.inf), array.max(where=finite, initial=-np.inf)
        make_finite(array, low, high)
        notes.append(non_finite_note(count))

    if (padding := padding_of(array, modality)) is not None:
        array = array if in_place else array.copy()
        pad_with_air(array)
        notes.append(padding_note(padding))
    return array, tuple(notes)


def is_measured(values: np.ndarray) -> np.ndarray:
    return (values > -HUGE) & (values < HUGE)


def make_finite(array: np.ndarray, low: float, high: float) -> None:
    for plane in array:
        plane[plane == np.inf] = high
        plane[~is_measured(plane)] = low


def pad_with_air(array: np.ndarray) -> None:
    for plane in array:
        plane[plane < AIR_RANGE[0]] = AIR


def sample_lines(shape: tuple[int, ...]) -> list[np.ndarray]:
    """The indices along each axis at which padding is looked for."""
    return [np.linspace(0, n - 1, min(n, SAMPLES_PER_AXIS), dtype=int) for n in shape]


def non_finite_note(count: int) -> str:
    return f"{count:,} voxels are NaN or infinite, and were read as the darkest or brightest value."


def padding_note(padding: float) -> str:
    return f"The padding outside the scan circle ({padding:g}) was read as air."


def padding_of(array: np.ndarray, modality: str | None) -> float | None:
    """The one value far below air that fills the corners of a CT scan, if there is one."""
    if array.dtype.kind == "u":
        return None
    sample = array[np.ix_(*sample_lines(array.shape))]
    below = sample[sample < np.float32(AIR_RANGE[0])]
    if not below.size:
        return None
    values, counts = np.unique(below, return_counts=True)
    padding, padded = values[counts.argmax()], counts.max()
    at_border = any((sample.take([0, -1], axis) == padding).any() for axis in range(3))
    air = np.count_nonzero(sample <= np.float32(AIR_RANGE[1])) - below.size
    # A scan that was resampled has a thin ramp from the padding up to air. One that is not in Hounsfield units has
    # no peak at air, and may have whole materials below it.
    ramp = below.size - padded
    calibrated = (air > LEAST_SHARE * sample.size and ramp < min(padded, air) / 2) or (modality == "CT" and ramp == 0)
    return float(padding) if at_border and calibrated and padded > LEAST_SHARE * sample.size else None
