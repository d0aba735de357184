"""Voxels that were given to a structure outright, by a brush or a cut."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Box, Grid

OFF_LATTICE = 0.05
"""In voxels: how far two headers may differ on where the same voxel lies."""


class Paint(NamedTuple):
    """Voxels of the structure of this name, at every level.

    `corner` and `shape` give a box of the array, z, y, x. `runs` are the lengths of the stretches in it, x running
    fastest, that are in turn left alone and painted.
    """

    name: str
    corner: tuple[int, ...]
    shape: tuple[int, ...]
    runs: tuple[int, ...]

    @classmethod
    def of(cls, name: str, voxels: np.ndarray) -> Paint:
        """From array indices (n, 3), of which there must be some."""
        corner = voxels.min(axis=0)
        mask = np.zeros(voxels.max(axis=0) + 1 - corner, bool)
        mask[tuple((voxels - corner).T)] = True
        changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))
        return cls(name, tuple(corner.tolist()), mask.shape, tuple(np.diff(changes, prepend=0).tolist()))

    @property
    def box(self) -> Box:
        return tuple(slice(start, start + n) for start, n in zip(self.corner, self.shape, strict=True))

    def mask(self) -> np.ndarray:
        mask, filled = np.zeros(self.shape, bool), np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs)
        mask.ravel()[: len(filled)] = filled
        return mask

    def voxels(self) -> np.ndarray:
        return np.argwhere(self.mask()) + self.corner

    def moved(self, old: Grid, new: Grid) -> Paint:
        """The same voxels in a copy of the scan that is flipped or cropped."""
        exact = new.to_indices(old.to_points(self.voxels()))
        voxels = np.rint(exact).astype(np.int64)
        same_voxels = (
            np.isclose(old.voxel_volume, new.voxel_volume, 0.01) and np.abs(exact - voxels).max() < OFF_LATTICE
        )
        if not same_voxels or (voxels < 0).any() or (voxels >= new.shape).any():
            raise VolsegError(f"{self.name!r} was painted on voxels that this scan lacks: {old.difference(new)}")
        return Paint.of(self.name, voxels)
