"""A subsample of the whole scan, and its intensity-gradient histogram."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.samples import extract
from volseg.workspace.blocks import Workspace, corner, extent, grown, read, tiles

PATCH, MOST_PATCHES = 48, 120
"""The subsample reads cubes of this edge, at most this many: 13 M voxels, whatever the scan's size."""
SAMPLES = 500_000
"""About how many voxels of those it keeps."""
INTENSITY_BINS, GRADIENT_BINS = 128, 256


class Histogram(NamedTuple):
    """Sample counts by intensity bin and gradient bin, and the edges of both."""

    counts: np.ndarray
    intensity_edges: np.ndarray
    gradient_edges: np.ndarray


class Subsample(NamedTuple):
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


def take_subsample(volume: Volume, smoothing: float, workspace: Workspace) -> Subsample:
    """Sample a scan, leaving out any padding round its field of view."""
    patches = tiles(volume.grid.shape, PATCH)
    if len(patches) > MOST_PATCHES:
        patches = [patches[k] for k in np.sort(np.random.default_rng(0).choice(len(patches), MOST_PATCHES, False))]
    share = min(1.0, SAMPLES / min(np.prod(volume.grid.shape, dtype=float), MOST_PATCHES * PATCH**3))
    parts = workspace.map("Sampling", partial(_sample, volume, smoothing, share, _padding(volume)), patches)
    intensity, gradient, laplacian, rim = map(np.concatenate, zip(*parts, strict=True))
    return Subsample(intensity, gradient, laplacian, rim, min(volume.grid.spacing))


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
