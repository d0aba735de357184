"""Where structures really touch, as against where blur joins their labels.

Along a true contact the grey values do not dip. At its rim, where a wedge of background opens at some angle, they dip
by that angle's share of a full turn, whatever the blur. So the contact is where the dip is less than at the rim, and
the angle follows from how steeply the dip grows there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from volseg.measure.faces import Faces
from volseg.measure.keyed import Keyed, bins_of, histogram, pair_keys, pairs_of
from volseg.measure.levels import Levels
from volseg.measure.rays import NOISE_BAND, Rays
from volseg.measure.table import rounded

PLACES = [-3.0, -2.25, -1.5, -0.5, 0.0, 0.5, 1.5, 2.25, 3.0]
"""Where the scan is read across a contact. The middle three look for the dip."""
RIM = (0.2, 0.6)
"""The dips, as shares of the contrast, among which the steepness is taken."""
WEDGES = ((0.43, 0.86, 1.0), (0.115, 0.275, 0.5))
"""For blurred wedges of 33, 90 and 180 degrees: the steepness beside that of a flat edge, and the dip at the apex.
A round rim and the search for the deepest sample add 0.025 to the dip of a sharp wedge."""
STRAY = 0.1
"""Along this share of where two bones' labels meet, the joint may lie too far off to be found."""
RESOLVED, CARTILAGE = 2.0, 2.5
"""Voxels that a joint must span for its dip to show everywhere between two thin cortices; and the millimetres to which
even a wide joint narrows where it bears load."""
GRAZE, NOISY = 0.2, 3.0
"""A gap of so many voxels is a contact at a point; a dip of so many spreads of the noise is none."""
FLAT = 0.09
"""A smaller dip is noise, and no gap."""


class Contacts(NamedTuple):
    """For each pair that touches: the area, its centre in indices, its normal from the first to the second, and the
    mean width of a voxel along that."""

    keys: np.ndarray
    areas: np.ndarray
    centres: np.ndarray
    normals: np.ndarray
    units: np.ndarray

    @property
    def ends(self) -> np.ndarray:
        """The first structure of each, and then the second of each."""
        return np.concatenate(pairs_of(self.keys))


def find_dips(faces: Faces, rays: Rays, grey: np.ndarray, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """At faces between two structures: the dip as a share of the fainter side's contrast, and that contrast."""
    (own, outside), other = levels.sides[faces.owners].T, levels.sides[faces.others, 0]
    contrasts = np.array([own - outside, other - outside])
    sign = np.where(contrasts.prod(axis=0) > 0, np.sign(contrasts[0]), np.nan)
    profile = (rays.profile(grey, PLACES) - outside[:, None]) * sign[:, None]
    peaks = np.array([profile[:, :3].max(axis=1), profile[:, -3:].max(axis=1)])
    lower = np.where(np.abs(peaks / np.abs(contrasts) - 1) < NOISE_BAND, np.abs(contrasts), peaks).min(axis=0)
    lower[~(lower > 0)] = np.nan
    return np.nan_to_num(1 - profile[:, 3:6].min(axis=1) / lower).clip(0, 1), lower


def touching(
    faces: Faces, rays: Rays, grey: np.ndarray, levels: Levels, corner: np.ndarray, steps: np.ndarray
) -> tuple[Keyed, Keyed]:
    """Of faces between two structures: a histogram of dips by area, and sums for `find_contacts`."""
    dips, lower = find_dips(faces, rays, grey, levels)
    rim = np.flatnonzero((dips > RIM[0]) & (dips < RIM[1]))
    across = [Rays(rays.points[rim], np.tile(axis, (len(rim), 1)), rays.units[rim]) for axis in np.eye(3)]
    gradients = np.column_stack([np.diff(line.profile(grey, [-0.5, 0.5])) for line in across])
    normals = faces.normals[rim] * steps / rays.units[rim, None]
    steepness = np.zeros((len(dips), 2))
    steepness[rim] = np.column_stack([np.linalg.norm(np.cross(gradients, normals), axis=1) / lower[rim], rim >= 0])

    keys, weights = pair_keys(faces.owners, faces.others), (faces.areas * np.exp(-((dips / RIM[0]) ** 2)))[:, None]
    onward = faces.normals * np.sign(faces.others - faces.owners)[:, None]
    sums = np.column_stack(
        [steepness, weights, weights * (faces.points + corner), weights * onward, weights * rays.units[:, None]]
    )
    return histogram(keys, dips, faces.areas / 2, RIM[0]), Keyed.of(keys, sums)


def find_contacts(dips: Keyed, rims: Keyed, levels: Levels, volumes: np.ndarray, steps: np.ndarray) -> Contacts:
    (steepness, rim_faces, weights), ends = rims.values[:, :3].T, np.array(pairs_of(rims.keys))
    limits = np.interp(np.nan_to_num(steepness / np.maximum(rim_faces, 1) / levels.slope), *WEDGES)
    limits = np.fmax(limits, (NOISY * np.fmax(*levels.noise[ends])).clip(max=WEDGES[1][1]))
    # Round grains that touch at a point dip there too: blur mixes in the gap that opens round it.
    bends = (steps.min() / np.cbrt(3 / (4 * np.pi) * volumes[ends - 1])).sum(axis=0)
    grazes = np.minimum(levels.slope * (GRAZE + levels.blur**2 * bends), RIM[1])
    keys, depths, areas = bins_of(dips)
    pairs = np.searchsorted(rims.keys, keys)
    shared, areas, points = (
        np.bincount(pairs, areas * (depths <= most[pairs]), len(limits)) for most in (limits + 1, limits, grazes)
    )
    areas = np.maximum(areas, np.minimum(points, steps.min() ** 2))
    bones = levels.shelled[ends].all(axis=0)
    found, normals = areas > STRAY * shared * bones, rims.values[:, 6:9]
    normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    means = rims.values[found] / weights[found, None]
    return Contacts(rims.keys[found], rounded(areas[found]), means[:, 3:6], normals[found], means[:, 9])
