"""One coarse look at the whole scan: the intensity-gradient histogram, and the materials that it shows."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.samples import extract
from volseg.workspace.blocks import Workspace, corner, extent, grown, read, tiles

PATCH, MOST_PATCHES = 48, 120
"""The survey reads cubes of this edge, at most this many: 13 M voxels, whatever the scan's size."""
SAMPLES = 500_000
"""About how many voxels of those it keeps."""
INTENSITY_BINS, GRADIENT_BINS = 128, 256
FEWEST_IN_BIN = 4
"""Samples that an intensity bin needs for its gradient to count."""
TYPICAL = 0.3
"""The quantile of a bin's gradients that stands for it: low, since edges of other materials pass through the bin."""
DIP = 0.45
"""A material's gradient is at most this share of the arches on both sides of it."""
LEAST_CONTRAST = 0.1
"""Levels closer than this share of their height above the darkest are one material under uneven brightness."""


class Histogram(NamedTuple):
    """Sample counts by intensity bin and gradient bin, and the edges of both."""

    counts: np.ndarray
    intensity_edges: np.ndarray
    gradient_edges: np.ndarray


class Survey(NamedTuple):
    """Samples from all over a scan, as flat arrays.

    `laplacian` is in voxels, `rim` marks those on the border, and `step` is the finest spacing.
    """

    intensity: np.ndarray
    gradient: np.ndarray
    laplacian: np.ndarray
    rim: np.ndarray
    step: float

    def histogram(self) -> Histogram:
        low, high = np.sort(self.intensity)[[self._spare, -1 - self._spare]].astype(float)
        steepest = float(np.partition(self.gradient, -1 - self._spare)[-1 - self._spare]) or 1.0
        high = high if high > low else low + max(1.0, abs(low))
        rows = ((self.intensity - low) * (INTENSITY_BINS / (high - low))).clip(0, INTENSITY_BINS - 1).astype(int)
        columns = (self.gradient * (GRADIENT_BINS / steepest)).clip(0, GRADIENT_BINS - 1).astype(int)
        counts = np.bincount(rows * GRADIENT_BINS + columns, minlength=INTENSITY_BINS * GRADIENT_BINS)
        return Histogram(
            counts.reshape(INTENSITY_BINS, GRADIENT_BINS),
            np.linspace(low, high, INTENSITY_BINS + 1),
            np.linspace(0, steepest, GRADIENT_BINS + 1),
        )

    @property
    def _spare(self) -> int:
        """Extreme samples that do not stretch the histogram: dead and hot pixels."""
        return len(self.intensity) // 50_000


def take_survey(volume: Volume, smoothing: float, workspace: Workspace) -> Survey:
    """Sample a scan, leaving out any padding round its field of view."""
    patches = tiles(volume.grid.shape, PATCH)
    if len(patches) > MOST_PATCHES:
        patches = [patches[k] for k in np.sort(np.random.default_rng(0).choice(len(patches), MOST_PATCHES, False))]
    share = min(1.0, SAMPLES / min(np.prod(volume.grid.shape, dtype=float), MOST_PATCHES * PATCH**3))
    parts = workspace.map("Surveying", partial(_sample, volume, smoothing, share, _padding(volume)), patches)
    intensity, gradient, laplacian, rim = map(np.concatenate, zip(*parts, strict=True))
    return Survey(intensity, gradient, laplacian, rim, min(volume.grid.spacing))


def _sample(
    volume: Volume, smoothing: float, share: float, padding: np.ndarray | None, box: Box
) -> tuple[np.ndarray, ...]:
    samples = extract(volume, outer := grown(box, 1), smoothing)
    size = int(np.prod(extent(box)))
    # At random, since a lattice would fall in step with machined faces.
    rng = np.random.default_rng([s.start for s in box])
    picked = np.arange(size) if share == 1 else np.sort(rng.integers(size, size=int(np.ceil(size * share))))
    z, y, x = voxels = np.array(np.unravel_index(picked, extent(box))) + corner(box)[:, None]
    rim = np.zeros(len(picked), bool)
    for index, length in zip((z, y, x), volume.grid.shape, strict=True):
        rim |= (index == 0) | (index == length - 1)
    keep = slice(None) if padding is None else ~padding[y, x]
    at = tuple(voxels[:, keep] - corner(outer)[:, None])
    return samples.intensity[at], samples.gradient[at], filters.laplacian(samples.intensity)[at], rim[keep]


def _padding(volume: Volume) -> np.ndarray | None:
    """The corners of a slice that lie outside the reconstructed circle, with the blur that they cast, or None."""
    depth, height, width = volume.grid.shape
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]  # type: ignore[misc]
    radius, margin = np.hypot(y, x), 8 / min(height, width)
    plane = read(volume.array, (slice(depth // 2, depth // 2 + 1), slice(0, height), slice(0, width)))[0]
    blank = plane == plane[0, 0]
    corners, ring = blank[radius > 1 + margin], blank[(radius < 1 - margin) & (radius > 0.8 - margin)]
    padded = corners.size and ring.size and corners.all() and ring.mean() < 0.02
    return radius > 1 - margin if padded else None


def find_levels(survey: Survey) -> tuple[np.ndarray, float]:
    """The intensities of the materials, rising, and the noise inside them.

    The gradient dips at each real material, however rare, and arches over the partial-volume values between two.
    """
    counts, intensity_edges, gradient_edges = survey.histogram()
    filled = np.flatnonzero(counts.sum(axis=1) >= FEWEST_IN_BIN)
    if len(filled) < 2:
        return np.array([float(np.median(survey.intensity))]), 0.0
    counts, centres = counts[filled], (intensity_edges[filled] + intensity_edges[filled + 1]) / 2
    below = counts.cumsum(axis=1)
    typical = gradient_edges[1:][(below >= TYPICAL * below[:, -1:]).argmax(axis=1)]

    dips = _dips(typical)
    arches = [a + int(typical[a:b].argmax()) for a, b in pairwise(dips)]
    found = []
    for start, stop, dip in zip([0, *arches], [*arches, len(filled)], dips, strict=True):
        flat = counts[start:stop, gradient_edges[1:] <= 2 * typical[dip]].sum(axis=1).cumsum()
        middle = start + np.searchsorted(flat, flat[-1] / 2)
        found.append((centres[middle], typical[[dip, middle]] * survey.step, flat[-1]))
    levels, slopes, sizes = map(np.array, zip(*found, strict=True))
    noise = float(np.average(slopes[:, 1], weights=sizes))

    # The floor of a narrow gap is flat too, but less so than a material, or else it is hollow.
    apart = np.minimum(np.diff(levels, prepend=-np.inf), np.diff(levels, append=np.inf))
    real = slopes[:, 0] <= 2 * noise + 0.04 * apart
    flat = survey.gradient * survey.step <= 2 * noise
    for k in range(1, len(levels) - 1):
        hollows = survey.laplacian[flat & (np.abs(survey.intensity - levels[k]) < apart[k] / 4)]
        real[k] &= not len(hollows) or np.median(hollows) < 2 * noise + 0.1 * apart[k]
    real[[0, -1]] = True
    kept: list[float] = []
    for level in levels[real].tolist():
        if len(kept) > 1 and level - kept[-1] < LEAST_CONTRAST * (level - kept[0]):
            kept[-1] = (kept[-1] + level) / 2
        else:
            kept.append(level)
    return np.array(kept), noise


def edge_width(survey: Survey, levels: np.ndarray) -> float:
    """Voxels over which the sharper edges between two neighbouring materials rise, were they straight ramps."""
    widths = []
    for low, high in pairwise(levels):
        slopes = survey.gradient[np.abs(survey.intensity - (low + high) / 2) < 0.1 * (high - low)] * survey.step
        widths.append((high - low) / max(np.quantile(slopes, 0.7), 1e-30) if len(slopes) else 0.0)
    return float(np.median(widths)) if widths else 0.0


def _dips(curve: np.ndarray) -> list[int]:
    """The minima that an arch of more than 1 / DIP times their height parts from every lower one."""
    dips = []
    for at, value in enumerate(curve):
        lower_before, lower_after = np.flatnonzero(curve[:at] <= value), np.flatnonzero(curve[at:] < value)
        sides = [curve[lower_before[-1] : at]] if len(lower_before) else []
        sides += [curve[at : at + lower_after[0]]] if len(lower_after) else []
        if all(value < DIP * side.max() for side in sides):
            dips.append(at)
    return dips
