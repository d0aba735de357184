"""A subsample of the whole scan, and its intensity-gradient histogram."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.no_data import PartlyMeasured
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Workspace, corner, extent, grown, tiles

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

    `values` are the voxels as they are, `laplacian` is in voxels, `rim` marks those where the data end, `voxels` (n, 3)
    are their places, and `step` is the finest spacing.
    """

    values: np.ndarray
    intensity: np.ndarray
    gradient: np.ndarray
    laplacian: np.ndarray
    rim: np.ndarray
    voxels: np.ndarray
    step: float

    def histogram(self) -> Histogram:
        low, high = np.partition(self.intensity, ends := [self._spare, -1 - self._spare])[ends].astype(float)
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
    """Sample a scan, leaving out what lies outside its field of view, with the blur of that edge."""
    patches = tiles(volume.grid.shape, PATCH)
    if len(patches) > MOST_PATCHES:
        patches = [patches[k] for k in np.sort(np.random.default_rng(0).choice(len(patches), MOST_PATCHES, False))]
    share = min(1.0, SAMPLES / min(np.prod(volume.grid.shape, dtype=float), MOST_PATCHES * PATCH**3))
    parts = workspace.map("Sampling", partial(_sample, volume, smoothing, share), patches)
    if not any(len(part[0]) for part in parts):  # the field of view is all edge
        return take_subsample(Volume(volume.array, volume.grid), smoothing, workspace)
    return Subsample._make([*map(np.concatenate, zip(*parts, strict=True)), min(volume.grid.spacing)])


def _sample(volume: Volume, smoothing: float, share: float, box: Box) -> tuple[np.ndarray, ...]:
    shape, size = extent(box), math.prod(extent(box))
    # At random, since a lattice would fall in step with machined faces.
    rng = np.random.default_rng([s.start for s in box])
    picked = np.arange(size) if share == 1 else rng.integers(size, size=math.ceil(size * share), dtype="i4")
    intensity = smoothed(volume, grown(box, 1), smoothing)
    z, y, x = places = filters.places(picked, shape)
    at, strides = ((z + 1) * (shape[1] + 2) + y + 1) * (shape[2] + 2) + x + 1, filters.strides(intensity)
    voxels = places + corner(box)[:, None]
    rim = ((voxels == 0) | (voxels == np.subtract(volume.grid.shape, 1)[:, None])).any(axis=0)
    if isinstance(volume, PartlyMeasured):
        sigma = (smoothing + 0.5) / volume.grid.aspect
        if (missing := volume.missing(grown(box, filters.reach(sigma) + 1))).any():
            near = filters.smooth_inside(missing.astype(np.float32), sigma) > 0
            rim |= np.any([near.take(at + side * stride) for stride in strides for side in (-1, 1)], axis=0)
            clear = ~near.take(at)
            picked, at, voxels, rim = (each[..., clear] for each in (picked, at, voxels, rim))
    here = intensity.take(at)
    z0, z1, y0, y1, x0, x1 = (intensity.take(at + side * stride) for stride in strides for side in (-1, 1))
    gz, gy, gx = np.array([z1 - z0, y1 - y0, x1 - x0]) * (0.5 / volume.grid.steps).astype(np.float32)[:, None]
    return (
        volume.array[box].take(picked),
        here,
        np.sqrt(gz * gz + gy * gy + gx * gx),
        z0 + z1 + y0 + y1 + x0 + x1 - 6 * here,
        rim,
        np.ascontiguousarray(voxels.T),
    )
