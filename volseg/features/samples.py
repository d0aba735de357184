"""Voxels as samples of (intensity, gradient, position), in physical units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid, Volume
from volseg.features import filters
from volseg.workspace.blocks import corner, grown, read, whole, within

SMOOTHING = 0.6
"""The default blur, in voxels of the finest axis: it halves the noise and keeps a gap of one voxel."""


class Weights(NamedTuple):
    """How much each feature of a sample counts."""

    intensity: float = 1.0
    gradient: float = 1.0
    position: float = 1.0


EVEN = Weights()


class Samples(NamedTuple):
    """The samples of a box. Positions follow from the grid, so they are not stored.

    Attributes
    ----------
    intensity
        The smoothed scan, float32, z, y, x.
    gradient
        The size of its gradient, per millimetre.
    box
        Which voxels these are. It may reach past the scan, where the edge is repeated.
    grid
        The whole scan's grid.
    """

    intensity: np.ndarray
    gradient: np.ndarray
    box: Box
    grid: Grid

    def rows(self, where: np.ndarray | None = None) -> np.ndarray:
        """(n, 5) rows of intensity, gradient, x, y, z in LPS millimetres, for all voxels or those of a mask."""
        where = np.ones(self.intensity.shape, bool) if where is None else where
        points = self.grid.to_points(np.argwhere(where) + corner(self.box))
        return np.column_stack([self.intensity[where], self.gradient[where], points])


def extract(volume: Volume, box: Box | None = None, smoothing: float = SMOOTHING) -> Samples:
    """The samples of a scan, or of a box of it.

    Parameters
    ----------
    smoothing
        Standard deviation of the blur against noise, in voxels of the finest axis.

    Examples
    --------
    >>> import volseg
    >>> extract(volseg.load("sample:engine")).rows().shape[1]
    5
    """
    box = box or whole(volume.grid.shape)
    outer = grown(box, 1)
    intensity, core = smoothed(volume, outer, smoothing), within(box, outer)
    gradient = filters.gradient_magnitude(intensity, volume.grid.steps)
    return Samples(intensity[core].copy(), gradient[core].copy(), box, volume.grid)


def smoothed(volume: Volume, box: Box, smoothing: float = SMOOTHING) -> np.ndarray:
    """The intensities alone."""
    sigma = smoothing / volume.grid.aspect
    return filters.smooth_inside(read(volume.array, grown(box, filters.reach(sigma)), np.float32), sigma)
