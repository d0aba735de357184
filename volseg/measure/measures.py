"""The passes over a label map's voxels, each made when something first needs it, and once."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.measure import boundary, feret, moments, voids
from volseg.measure.contacts import CARTILAGE, RESOLVED, Contacts
from volseg.measure.fibres import fibre_lengths
from volseg.measure.gaps import narrowest_gaps
from volseg.measure.keyed import Keyed, are_near, bins_of, pairs_of, quantiles, rows_of
from volseg.measure.levels import MANY, SMALL, Levels, alike, find_levels
from volseg.measure.thickness import local_thickness
from volseg.measure.voxels import Voxels
from volseg.workspace.blocks import Store


class Measures:
    """Arrays have one row for each structure. Pairs are keyed by the structures' places in the list, from 1.

    It holds the voxels and not the label map, so that a label map is freed as soon as its last user lets go.
    """

    def __init__(self, labelmap: LabelMap) -> None:
        self.voxels, self.workspace, self.grid = Voxels.of(labelmap), labelmap.workspace, labelmap.grid
        self.sizes = np.array([s.voxels for s in labelmap.structures], np.int64)
        self.volumes = self.sizes * self.grid.voxel_volume

    @cached_property
    def moments(self) -> moments.Moments:
        return moments.find_moments(self.voxels, self.workspace)

    @cached_property
    def intensities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return moments.intensities(self.voxels, self.workspace)

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The lengths (n, 3), rising, and the directions (n, xyz, 3) of the ellipsoid with the same second moments."""
        to_space = self.grid.affine[:3, 2::-1]
        variances, directions = np.linalg.eigh(to_space @ self.moments.covariances @ to_space.T)
        leading = np.take_along_axis(directions, np.abs(directions).argmax(axis=1, keepdims=True), axis=1)
        return np.sqrt(20 * variances), directions * np.sign(leading) + 0.0

    @cached_property
    def levels(self) -> Levels:
        many = (self.sizes < SMALL).sum() > MANY and self.voxels.scan is not None
        kinds = alike(self.sizes, *self.intensities[::2]) if many else np.arange(len(self.sizes) + 1)
        return find_levels(self.voxels, kinds, self.workspace)

    @cached_property
    def _facing(self) -> Keyed:
        return boundary.facing_gaps(self.voxels, self.levels, self.workspace)

    @cached_property
    def _areas(self) -> np.ndarray:
        return boundary.surface_areas(self.voxels, self.workspace)

    @property
    def areas(self) -> np.ndarray:
        return self._areas[:, 0]

    @property
    def cut(self) -> np.ndarray:
        return self._areas[:, 1] > 0

    @cached_property
    def ferets(self) -> np.ndarray:
        """The greatest and the least width."""
        return feret.ferets(self.voxels, self.levels, self.moments.covariances, self.workspace)

    @cached_property
    def _undipped(self) -> Contacts:
        return boundary.contacts(self.voxels, self.levels, self.volumes, self.workspace)

    @cached_property
    def _hidden_joints(self) -> np.ndarray:
        """Pairs of bones that show no dip where the voxels are too wide to show the joint that parts them elsewhere."""
        if not self.levels.shelled.any():
            return np.zeros(0, np.int64)
        keys, units = self._undipped.keys, self._undipped.units
        bones = self.levels.shelled[np.array(pairs_of(keys))].any(axis=0)
        joints = self.joint_spaces.at(keys)
        return keys[bones & (joints != 0) & (np.fmin(joints, CARTILAGE) < RESOLVED * units)]

    @cached_property
    def contacts(self) -> Contacts:
        return Contacts(*rows_of(self._undipped, ~np.isin(self._undipped.keys, self._hidden_joints)))

    @cached_property
    def gaps(self) -> Keyed:
        keys, widths, _ = bins_of(self._facing)
        shown = self._facing.where((widths > 0.1 * self.grid.steps.min()) | ~np.isin(keys, self._hidden_joints))
        return narrowest_gaps(self.voxels, shown, self.contacts.keys, self.workspace)

    @cached_property
    def joint_spaces(self) -> Keyed:
        keys, medians = quantiles(*bins_of(self._facing), [0.5])
        return self.near(Keyed(keys, medians[:, 0]))

    def near(self, gaps: Keyed) -> Keyed:
        return gaps.where(are_near(gaps, np.r_[0, self.volumes], self.grid.steps))

    @cached_property
    def fibre_lengths(self) -> np.ndarray:
        return fibre_lengths(self.voxels, self.moments, self.areas, self.workspace)

    @cached_property
    def voids(self) -> voids.Voids:
        return voids.find_voids(self.voxels, self.levels, self.moments, self.workspace)

    @cached_property
    def void_depths(self) -> np.ndarray:
        return voids.void_depths(self.voxels, self.levels, self.voids, self.areas, self.workspace)

    @cached_property
    def thickness(self) -> tuple[Store, np.ndarray]:
        return local_thickness(self.voxels, self.levels, self.sizes, self.workspace)

    @cached_property
    def _gap_map(self) -> Store:
        return boundary.gap_map(self.voxels, self.levels, self._hidden_joints, self.workspace)

    def map(self, name: str) -> Any:
        """Thickness or gap, in voxels of the finest spacing, which half precision holds. 0 is no value."""
        return self.thickness[0] if name == "thickness" else self._gap_map
