"""Voxels as samples of (intensity, gradient, position), in physical units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid, Volume
from volseg.features import filters
from volseg.workspace.blocks import corner, grown, read, whole, within
from volseg.workspace.parallel import kernel

SMOOTHING = 0.6
"""The default blur, in voxels of the finest axis: it halves the noise and keeps a gap of one voxel."""
SATURATION = 0.03
"""In contrasts a voxel. Steeper gradients all count alike for orientation, so a surface does not drown a texture."""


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
    box
        Which voxels these are. It may reach past the scan, where the edge is repeated.
    grid
        The whole scan's grid.
    padded
        The intensity with one more voxel on every side.
    """

    intensity: np.ndarray
    box: Box
    grid: Grid
    padded: np.ndarray

    @property
    def gradient(self) -> np.ndarray:
        """The size of the intensity's gradient, per millimetre."""
        return np.sqrt(sum(np.square(np.gradient(self.padded, *self.grid.steps.tolist()))))[1:-1, 1:-1, 1:-1]

    def structure_tensors(self, groups: np.ndarray, count: int, contrast: float) -> np.ndarray:
        """The orientation of groups of samples: the sums zz, yy, xx, zy, zx, yx of their gradients' products.

        `groups` numbers the voxels from the box's corner on, with 0 for none.
        """
        tensors = np.zeros((count, 6))
        _add_tensors(groups, self.padded, (0.5 / (contrast * self.grid.aspect)).astype(np.float32), tensors)
        return tensors

    def disorder(self, inside: np.ndarray, contrast: float, sigma: np.ndarray) -> np.ndarray:
        """0 where the samples `inside` have one orientation within a blur, 1 where they have all. Spoils a halo."""
        core = (slice(1, -1),) * 3
        z, y, x = (slope[core] for slope in np.gradient(self.padded, *(contrast * self.grid.aspect).tolist()))
        weight = inside / (z * z + y * y + x * x + np.float32(SATURATION**2))
        products = (z, z), (y, y), (x, x), (z, y), (z, x), (y, x)
        zz, yy, xx, zy, zx, yx = (filters.smooth(weight * a * b, sigma) for a, b in products)
        # From the tensor's invariants: about three times the ratio of its two lesser eigenvalues.
        determinant = zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
        minors = zz * yy + zz * xx + yy * xx - zy * zy - zx * zx - yx * yx
        return (3 * determinant * (zz + yy + xx) / (minors * minors + np.float32(1e-20))).clip(0, 1)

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
    return Samples(intensity[core].copy(), box, volume.grid, intensity)


def smoothed(volume: Volume, box: Box, smoothing: float = SMOOTHING) -> np.ndarray:
    """The intensities alone."""
    sigma = smoothing / volume.grid.aspect
    return filters.smooth_inside(read(volume.array, grown(box, filters.reach(sigma)), np.float32), sigma)


@kernel
def _add_tensors(groups: np.ndarray, padded: np.ndarray, scale: np.ndarray, tensors: np.ndarray) -> None:
    sz, sy, sx, flat = scale[0], scale[1], scale[2], np.float32(SATURATION**2)
    for k in range(groups.shape[0]):
        for j in range(groups.shape[1]):
            zz = yy = xx = zy = zx = yx = np.float32(0)
            for i in range(groups.shape[2]):
                group = groups[k, j, i]
                if not group:
                    continue
                z = (padded[k + 2, j + 1, i + 1] - padded[k, j + 1, i + 1]) * sz
                y = (padded[k + 1, j + 2, i + 1] - padded[k + 1, j, i + 1]) * sy
                x = (padded[k + 1, j + 1, i + 2] - padded[k + 1, j + 1, i]) * sx
                w = np.float32(1) / (z * z + y * y + x * x + flat)
                zz, yy, xx = zz + w * z * z, yy + w * y * y, xx + w * x * x
                zy, zx, yx = zy + w * z * y, zx + w * z * x, yx + w * y * x
                if i + 1 == groups.shape[2] or groups[k, j, i + 1] != group:  # the end of a run
                    run = zz, yy, xx, zy, zx, yx
                    for column in range(6):
                        tensors[group, column] += run[column]
                    zz = yy = xx = zy = zx = yx = np.float32(0)
