"""Finds the tube, cell or wrapping round a specimen. It and the air beyond it are no part of the specimen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.no_data import PartlyMeasured
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import Workspace, slices

RAYS, SECTIONS, HARMONICS, STEP = 96, 9, 4, 0.5
"""From the middle of a slice; slices along the tube; of its outline, which may be off centre; voxels along a ray."""
SOLID, CLEAR_OF_NOISE = 0.15, 4.0
"""The share of the contrast, and the times the air's noise, above which a ray has met something."""
SEEN, ON_OUTLINE, OVAL = 0.4, 0.85, 0.04
"""The share of the rays that see air beyond the wall, and of those that end on its outline; and how far, in radii,
that may be from a circle."""
ALL_ROUND, SMOOTH = 0.9, 0.7
"""Of a wall that is not round, which no curve carries on: the share of the rays that see air beyond it, and that end
beside their neighbours."""
THICKEST, GAPS = 0.25, 0.1
"""The wall, in radii, and the share of the rays that find a gap behind it. A coating has none."""
LIGHT, DENSEST, PACKED = 0.75, 1.15, 0.25
"""A wall of up to the first share of the contents' contrast is a holder if it is round, or holds a loose pack that
fills the third share of it. One of up to the second must do both, since a part has walls too."""
ACROSS = 128
"""The contents are looked at in at most so many voxels along each side of a slice."""
THROUGH = 0.6
"""The share of the scan's length that a tube runs through, from one end."""


class _Section(NamedTuple):
    """The wall's outer radius and its slant along each ray, its thickness and contrast, and the values inside."""

    radius: np.ndarray
    slant: np.ndarray
    thickness: float
    wall: float
    contents: np.ndarray
    loose: bool
    round: bool


@dataclass(frozen=True, eq=False)
class _Beyond:
    """Which voxels of a box lie in the wall or outside it. `radii` has a row of rays for each slice."""

    axis: int
    centre: np.ndarray
    radii: np.ndarray

    def __call__(self, box: Box) -> np.ndarray:
        across = [np.arange(part.start, part.stop) for part in box]
        along = across.pop(self.axis).clip(0, len(self.radii) - 1)
        y, x = across[0][:, None] - self.centre[0], across[1] - self.centre[1]
        return np.moveaxis(~_within(self.radii[along], y, x), 0, self.axis)


def without_tube(volume: Volume, subsample: Subsample, levels: np.ndarray, workspace: Workspace) -> Volume:
    """The scan with no data from a tube's wall outwards; the same object if it shows no tube."""
    for axis, length in enumerate(volume.grid.shape):
        places = np.linspace(0, length - 1, SECTIONS).astype(int)
        section_at = cache(partial(_section, volume, axis, levels))
        if not all(any(map(section_at, pair)) for pair in ((length // 2, length // 3), (0, length - 1))):
            continue
        found = {at: section for at in places.tolist() if (section := section_at(at))}
        if len(found) < THROUGH * SECTIONS:
            continue
        radii, slants, thicknesses, walls, held, loose, rounds = zip(*found.values(), strict=True)
        contents, wall = np.concatenate(held), np.median(walls)
        solid = contents[contents > wall / 2]
        ratio = wall / np.quantile(solid, 0.7) if len(solid) > 0.002 * len(contents) else np.inf
        packed = any(free and (each > wall / 2).mean() > PACKED for free, each in zip(loose, held, strict=True))
        is_round = np.mean(rounds) > 0.5
        if (ratio < LIGHT and (is_round or packed)) or (ratio < DENSEST and is_round and packed and all(loose)):
            # It looks thicker where the specimen lies against it, and the blur of a dense wall would pass for specimen.
            inner = np.array(radii) - np.array(slants) * (sorted(thicknesses)[1] + ratio**2)
            table = np.column_stack([np.interp(np.arange(length), list(found), each) for each in inner.T])
            centre = (np.delete(volume.grid.shape, axis) - 1) / 2
            fields: dict[str, Any] = {"original": volume.array, "fill": np.nan} | vars(volume)
            return replace(PartlyMeasured(**fields), beyond=_Beyond(axis, centre, table.astype(np.float32)))
    return volume


def _section(volume: Volume, axis: int, levels: np.ndarray, at: int) -> _Section | None:
    """The tube in one slice, if the outermost thing there is a wall of even thickness."""
    plane = filters.smooth_whole(slices(volume.array, axis, at) - np.float32(levels[0]), (0, 0.8, 0.8))[0]
    angles, size = np.linspace(0, 2 * np.pi, RAYS, endpoint=False), np.reshape(plane.shape, (2, 1, 1))
    steps = np.arange(0, np.hypot(*plane.shape) / 2 + 1, STEP)
    points = np.rint((size - 1) / 2 + np.array([np.sin(angles), np.cos(angles)])[..., None] * steps).astype(int)
    within = ((points >= 0) & (points < size)).all(axis=0)
    rays = np.where(within, plane[tuple(points.clip(0, size - 1))], 0)
    outer, seen = _outermost(rays > (solid := SOLID * np.diff(levels).max()), within)
    if seen.mean() < SEEN:
        return None

    waves = [wave(k * angles) for k in range(1, HARMONICS + 1) for wave in (np.sin, np.cos)]
    basis, close = np.column_stack([np.ones(RAYS), *waves]), seen
    stiffness = np.diag(np.arange(1, basis.shape[1] + 1) // 2 > 1) * 0.05  # keeps what is not seen round
    for tolerance in (8, 4, 2, 1):
        outline = np.linalg.lstsq(basis[close].T @ basis[close] + stiffness, basis[close].T @ outer[close])[0]
        close = seen & (abs(basis @ outline - outer) < tolerance * max(1 / STEP, 0.01 * outline[0]))
    radius, depths = basis @ outline, np.arange(int(0.7 * outline[0]))
    if not (round_ := close.sum() >= ON_OUTLINE * seen.sum() and np.linalg.norm(outline[3:]) <= OVAL * outline[0]):
        # No fit passes over the noise here.
        noise = -1.48 * np.median(below) if len(below := plane[plane < 0]) else 0
        outer, seen = _outermost(rays > max(solid, CLEAR_OF_NOISE * noise), within)
        radius = np.median([np.roll(outer, turn) for turn in range(-2, 3)], axis=0)
        close = seen & (abs(radius - outer) < 2 / STEP)
    if len(depths) < 20 or not (round_ or (close.mean() > SMOOTH and seen.mean() > ALL_ROUND)):
        return None

    slant = np.hypot(1, (np.roll(radius, 1) - np.roll(radius, -1)) / (2 * angles[1] * radius.clip(1)))
    slant = np.max([np.roll(slant, turn) for turn in (-1, 0, 1)], axis=0)  # a corner has the slant of its sides
    places = outer[:, None] - np.rint(slant[:, None] * depths).astype(int)
    inwards = np.take_along_axis(rays, places.clip(0), axis=1)[close]
    least = np.sort(inwards, axis=0)[int(GAPS * len(inwards))]
    behind = (least < np.maximum.accumulate(least) / 2).argmax()
    if not 0 < behind < THICKEST * outline[0] or least[:behind].max() <= 0:
        return None
    wall = np.median(inwards[:, least[:behind].argmax()])
    few = np.s_[:: len(plane) // ACROSS + 1, :: plane.shape[1] // ACROSS + 1]
    y, x = (np.arange(n)[part] - (n - 1) / 2 for n, part in zip(plane.shape, few, strict=True))
    held = plane[few][_within(STEP * (radius - slant * behind) - 2, y[:, None], x)]
    loose = (least[behind:] > wall / 2).mean() < 0.2
    return _Section(STEP * radius, slant, STEP * float(behind), wall, held, bool(loose), bool(round_))


def _outermost(met: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last step at which each ray meets something, and whether it sees air beyond."""
    outer = met.shape[1] - 1 - met[:, ::-1].argmax(axis=1)
    return outer, met.any(axis=1) & (outer + 1 < within.sum(axis=1))


def _within(radii: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Which points lie inside outlines, which the last axis gives ray by ray."""
    angle = np.arctan2(y, x, dtype=np.float32) * np.float32(RAYS / (2 * np.pi))
    ray = np.floor(angle).astype(int)  # those below 0 count from the end
    before, after = radii[..., ray], radii[..., ray + 1]
    return np.sqrt(y * y + x * x) <= before + (angle - ray) * (after - before)
