"""The levels of a multiscale image."""

import numpy as np

from volseg.core.volume import Grid

COARSEST = 128
"""Voxels along the longest axis, at which a pyramid ends."""


def level_strides(grid: Grid) -> list[np.ndarray]:
    """The stride along z, y, x of each level. Thick axes are halved only once the others have caught up."""
    levels = [np.ones(3, int)]
    while max(shape := thinned_shape(grid.shape, levels[-1])) > COARSEST:
        sizes = np.where(np.greater(shape, 1), grid.steps * levels[-1], np.inf)
        levels.append(levels[-1] * np.where(sizes < np.sqrt(2) * sizes.min(), 2, 1))
    return levels


def thinned_shape(shape: tuple[int, ...], strides: np.ndarray) -> tuple[int, ...]:
    return tuple((-(-np.array(shape) // strides)).tolist())
