"""A few of a scan's labels, evenly spaced: enough to tell a bone by, whatever the scan's size."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from volseg.core.volume import Grid

STEP = 3.0
"""Millimetres between the voxels that are looked at, where the scan is that fine."""
UNSEEN = -1
"""The label past the scan, or where it was not separated. A bone that ends there may go on."""
NEIGHBOURS = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]


def strides(grid: Grid) -> np.ndarray:
    return np.rint(STEP / grid.steps).clip(1).astype(int)


@dataclass(frozen=True, eq=False)
class Lattice:
    """The signed `labels` of `array[::strides]`, and the grid of the whole array. Points are x, y, z in millimetres."""

    labels: np.ndarray
    whole: Grid

    @cached_property
    def grid(self) -> Grid:
        return replace(self.whole, shape=self.labels.shape, spacing=(self.whole.steps * strides(self.whole))[::-1])

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.pad(self.labels, 1, constant_values=UNSEEN)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The labelled places in the flat padded array, by label, and their labels."""
        flat = self._padded.ravel()
        places = np.flatnonzero(flat > 0)
        return (places := places[flat[places].argsort(kind="stable")]), flat[places]

    def _places(self, label: int) -> np.ndarray:
        places, labels = self._sorted
        return places[labels.searchsorted(label) : labels.searchsorted(label, "right")]

    def at(self, points: np.ndarray) -> np.ndarray:
        indices = np.rint(self.grid.to_indices(points)).clip(-1, self.labels.shape).astype(int) + 1
        return self._padded[indices[..., 0], indices[..., 1], indices[..., 2]]

    def inside(self, label: int) -> np.ndarray:
        """Points that fill a structure."""
        return self.grid.to_points(self._indices(self._places(label)))

    def surface(self, label: int) -> np.ndarray:
        """Points on a structure's surface, but not where it is cut off."""
        beside = self._beside(places := self._places(label))
        which, step = np.nonzero((beside != label) & (beside != UNSEEN))
        return self.grid.to_points(self._indices(places[which]) + NEIGHBOURS[step] / 2)

    def is_cut_off(self, label: int) -> bool:
        return bool((self._beside(self._places(label)) == UNSEEN).any())

    def _beside(self, places: np.ndarray) -> np.ndarray:
        _, rows, columns = self._padded.shape
        return self._padded.ravel()[places[:, None] + NEIGHBOURS @ [rows * columns, columns, 1]]

    def _indices(self, places: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(places, self._padded.shape)) - 1
