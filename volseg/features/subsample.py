"""A subsample of the whole scan, and its intensity-gradient histogram."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features import filters
from volseg.features.corrected import Corrected
from volseg.features.no_data import PartlyMeasured
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Workspace, corner, extent, grown, tiles
from volseg.workspace.parallel import kernel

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
    are their places, `step` is the finest spacing, and `starts` are where the samples of each patch begin.
    """

    values: np.ndarray
    intensity: np.ndarray
    gradient: np.ndarray
    laplacian: np.ndarray
    rim: np.ndarray
    voxels: np.ndarray
    step: float
    starts: np.ndarray

    def part(self, rows: slice) -> tuple[np.ndarray, ...]:
        return tuple(column[rows] for column in self[:-2])

    def thinned(self, most: int) -> Subsample:
        every = len(self.intensity) // most + 1
        return Subsample._make(
            [*map(np.ascontiguousarray, self.part(np.s_[::every])), self.step, -(-self.starts // every)]
        )

    def extremes(self, spare: int) -> tuple[float, float]:
        """The lowest and the highest intensity but for so many. numpy finds two places at once four times as slowly."""
        low, high = (float(np.partition(self.intensity, end)[end]) for end in (spare, -1 - spare))
        return low, high

    def histogram(self) -> Histogram:
        low, high = self.extremes(self._spare)
        steepest = float(np.partition(self.gradient, -1 - self._spare)[-1 - self._spare]) or 1.0
        high = high if high > low else low + max(1.0, abs(low))
        rows = ((self.intensity - low) * (INTENSITY_BINS / (high - low))).clip(0, INTENSITY_BINS - 1).astype("u2")
        columns = (self.gradient * (GRADIENT_BINS / steepest)).clip(0, GRADIENT_BINS - 1).astype("u2")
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


def take_subsample(
    volume: Volume, smoothing: float, workspace: Workspace, before: Subsample | None = None
) -> Subsample:
    """Sample a scan, leaving out what lies outside its field of view, with the blur of that edge.

    Of the subsample from `before` its last correction, the patches that this has not changed are kept.
    """
    patches = tiles(volume.grid.shape, PATCH)
    if len(patches) > MOST_PATCHES:
        patches = [patches[k] for k in np.sort(np.random.default_rng(0).choice(len(patches), MOST_PATCHES, False))]
    share = min(1.0, SAMPLES / min(np.prod(volume.grid.shape, dtype=float), MOST_PATCHES * PATCH**3))
    kept = {}
    if before and isinstance(corrected := volume.array, Corrected):
        halo = filters.reach(smoothing / volume.grid.aspect) + 1
        rows = map(slice, before.starts, before.starts[1:])
        kept = {k: before.part(own) for k, own in enumerate(rows) if not corrected.changes(grown(patches[k], halo))}
    wanted = [patch for k, patch in enumerate(patches) if k not in kept]
    fresh = iter(workspace.map("Sampling", partial(_sample, volume, smoothing, share), wanted))
    parts = [kept.get(k) or next(fresh) for k in range(len(patches))]
    if not any(len(part[0]) for part in parts):  # the field of view is all edge
        return take_subsample(Volume(volume.array, volume.grid), smoothing, workspace)
    starts = np.cumsum([0, *(len(part[0]) for part in parts)])
    return Subsample._make([*map(np.concatenate, zip(*parts, strict=True)), min(volume.grid.spacing), starts])


def _sample(volume: Volume, smoothing: float, share: float, box: Box) -> tuple[np.ndarray, ...]:
    size = math.prod(extent(box))
    # At random, since a lattice would fall in step with machined faces.
    rng = np.random.default_rng([s.start for s in box])
    picked = np.arange(size, dtype="i4") if share == 1 else rng.integers(size, size=math.ceil(size * share), dtype="i4")
    intensity = smoothed(volume, grown(box, 1), smoothing)
    measures, voxels, rim = (
        np.empty((3, len(picked)), "f4"),
        np.empty((len(picked), 3), int),
        np.empty(len(picked), bool),
    )
    halves = (0.5 / volume.grid.steps).astype(np.float32)
    _measure(intensity, picked, halves, corner(box), np.array(volume.grid.shape), measures, voxels, rim)
    columns = volume.array[box].take(picked), *measures, rim, voxels
    if isinstance(volume, PartlyMeasured):
        sigma = (smoothing + 0.5) / volume.grid.aspect
        if (missing := volume.missing(grown(box, filters.reach(sigma) + 1))).any():
            near = filters.smooth_inside(missing.astype(np.float32), sigma) > 0
            at = (voxels - corner(box) + 1) @ (strides := filters.strides(near))
            rim |= np.any([near.take(at + side * stride) for stride in strides for side in (-1, 1)], axis=0)
            clear = ~near.take(at)
            return tuple(column[clear] for column in columns)
    return columns


@kernel
def _measure(
    padded: np.ndarray,
    picked: np.ndarray,
    halves: np.ndarray,
    start: np.ndarray,
    scan_shape: np.ndarray,
    measures: np.ndarray,
    voxels: np.ndarray,
    rim: np.ndarray,
) -> None:
    """The intensity, gradient and Laplacian of some voxels of a patch, and their places in the scan."""
    for n in range(len(picked)):
        row, x = divmod(picked[n], padded.shape[2] - 2)
        z, y = divmod(row, padded.shape[1] - 2)
        rim[n] = False
        for axis, place in enumerate((start[0] + z, start[1] + y, start[2] + x)):
            voxels[n, axis] = place
            rim[n] |= place == 0 or place == scan_shape[axis] - 1
        z, y, x = z + 1, y + 1, x + 1
        z0, y0, x0 = padded[z - 1, y, x], padded[z, y - 1, x], padded[z, y, x - 1]
        z1, y1, x1 = padded[z + 1, y, x], padded[z, y + 1, x], padded[z, y, x + 1]
        gz, gy, gx = (z1 - z0) * halves[0], (y1 - y0) * halves[1], (x1 - x0) * halves[2]
        measures[0, n] = here = padded[z, y, x]
        measures[1, n] = np.sqrt(gz * gz + gy * gy + gx * gx)
        measures[2, n] = z0 + z1 + y0 + y1 + x0 + x1 - np.float32(6) * here
