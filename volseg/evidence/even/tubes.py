"""Finds the tube or the round wrapping that holds a specimen. It and the air beyond it are no part of the specimen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.no_data import PartlyMeasured
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import Workspace, slices

RAYS, SECTIONS, HARMONICS, STEP = 96, 9, 4, 0.5
"""From the middle of a slice; slices along the tube; of its outline, which may be off centre; voxels along a ray."""
SOLID = 0.15
"""The share of the contrast above which a ray has met something."""
SEEN, ON_OUTLINE, OVAL = 0.4, 0.85, 0.04
"""The share of the rays that see air beyond the wall, and of those that end on its outline; and how far, in radii,
that may be from a circle."""
THICKEST, GAPS = 0.25, 0.1
"""The wall, in radii, and the share of the rays that find a gap behind it. A coating has none."""
LIGHT, DENSEST, PACKED = 0.75, 1.15, 0.25
"""A wall of up to the first share of the contents' contrast is a holder. One of up to the second is so only round a
loose pack that fills this much of it, since a part may have a round wall too."""
THROUGH = 0.6
"""The share of the scan's length that a tube runs through, from one end."""


class _Section(NamedTuple):
    """The harmonics of the wall's outer radius, its thickness and contrast, and the values inside, less the air's."""

    radius: np.ndarray
    thickness: float
    wall: float
    contents: np.ndarray
    loose: bool


@dataclass(frozen=True, eq=False)
class _Beyond:
    """Which voxels of a box lie in the wall or outside it. `radii` has the harmonics for each slice across the axis."""

    axis: int
    centre: np.ndarray
    radii: np.ndarray

    def __call__(self, box: Box) -> np.ndarray:
        across = [np.arange(part.start, part.stop) for part in box]
        along = across.pop(self.axis).clip(0, len(self.radii) - 1)
        y, x = across[0][:, None] - self.centre[0], across[1] - self.centre[1]
        inner = np.tensordot(self.radii[along], _harmonics(np.arctan2(y, x)).astype(np.float32), 1)
        return np.moveaxis(np.hypot(y, x) > inner, 0, self.axis)


def without_tube(volume: Volume, subsample: Subsample, levels: np.ndarray, workspace: Workspace) -> Volume:
    """The scan with no data from a tube's wall outwards; the same object if it shows no tube."""
    for axis, length in enumerate(volume.grid.shape):
        places = np.linspace(0, length - 1, SECTIONS).astype(int)
        if not any(_section(volume, axis, length // part, levels) for part in (2, 3)):
            continue
        found = {at: section for at in places.tolist() if (section := _section(volume, axis, at, levels))}
        if len(found) < THROUGH * SECTIONS or not {0, length - 1} & set(found):
            continue
        radii, thicknesses, walls, held, loose = zip(*found.values(), strict=True)
        contents, wall = np.concatenate(held), np.median(walls)
        solid = contents[contents > wall / 2]
        ratio = wall / np.quantile(solid, 0.7) if len(solid) > 0.002 * len(contents) else np.inf
        if ratio < LIGHT or (
            ratio < DENSEST and all(loose) and max((each > wall / 2).mean() for each in held) > PACKED
        ):
            table = np.column_stack([np.interp(np.arange(length), list(found), each) for each in np.transpose(radii)])
            # It looks thicker where the specimen lies against it, and the blur of a dense wall would pass for specimen.
            table[:, 0] -= sorted(thicknesses)[1] + ratio**2
            centre = (np.delete(volume.grid.shape, axis) - 1) / 2
            fields: dict[str, Any] = {"original": volume.array, "fill": np.nan} | vars(volume)
            return replace(PartlyMeasured(**fields), beyond=_Beyond(axis, centre, table.astype(np.float32)))
    return volume


def _section(volume: Volume, axis: int, at: int, levels: np.ndarray) -> _Section | None:
    """The tube in one slice, if the outermost thing there is a round wall of even thickness."""
    plane = filters.smooth_whole(slices(volume.array, axis, at) - np.float32(levels[0]), (0, 0.8, 0.8))[0]
    angles, size = np.linspace(0, 2 * np.pi, RAYS, endpoint=False), np.reshape(plane.shape, (2, 1, 1))
    steps = np.arange(0, np.hypot(*plane.shape) / 2 + 1, STEP)
    points = np.rint((size - 1) / 2 + np.array([np.sin(angles), np.cos(angles)])[..., None] * steps).astype(int)
    within = ((points >= 0) & (points < size)).all(axis=0)
    rays = np.where(within, plane[tuple(points.clip(0, size - 1))], 0)
    met = rays > SOLID * np.diff(levels).max()
    outer = len(steps) - 1 - met[:, ::-1].argmax(axis=1)
    if (seen := met.any(axis=1) & (outer + 1 < within.sum(axis=1))).mean() < SEEN:
        return None

    basis, close = _harmonics(angles).T, seen
    stiffness = np.diag(np.arange(1, basis.shape[1] + 1) // 2 > 1) * 0.05  # keeps what is not seen round
    for tolerance in (8, 4, 2, 1):
        outline = np.linalg.lstsq(basis[close].T @ basis[close] + stiffness, basis[close].T @ outer[close])[0]
        close = seen & (abs(basis @ outline - outer) < tolerance * max(1 / STEP, 0.01 * outline[0]))
    depths = np.arange(int(0.7 * outline[0]))
    if close.sum() < ON_OUTLINE * seen.sum() or np.linalg.norm(outline[3:]) > OVAL * outline[0] or len(depths) < 20:
        return None

    inwards = np.take_along_axis(rays[close], (outer[close, None] - depths).clip(0), axis=1)
    least = np.sort(inwards, axis=0)[int(GAPS * len(inwards))]
    behind = (least < np.maximum.accumulate(least) / 2).argmax()
    if not 0 < behind < THICKEST * outline[0] or least[:behind].max() <= 0:
        return None
    wall = np.median(inwards[:, least[:behind].argmax()])
    y, x = np.indices(plane.shape) - (size - 1) / 2
    inside = np.hypot(y, x) < STEP * (np.tensordot(outline, _harmonics(np.arctan2(y, x)), 1) - behind) - 2
    return _Section(
        STEP * outline, STEP * float(behind), wall, plane[inside], bool((least[behind:] > wall / 2).mean() < 0.2)
    )


def _harmonics(angles: np.ndarray) -> np.ndarray:
    waves = [wave(k * angles) for k in range(1, HARMONICS + 1) for wave in (np.sin, np.cos)]
    return np.array([np.ones_like(angles), *waves])
