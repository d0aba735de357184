"""The marrow of one scan has one contrast, which a network that sees a tile at a time cannot know.

So the bone that it is sure of shows which signals are too bright for bone. None is too dark, since cortex has none.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from volseg.core.volume import Box
from volseg.evidence.mri.network import WorkingScan
from volseg.evidence.mri.signal import Signal
from volseg.features import filters
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Store, Workspace, grown, overlap, tiles, whole, within

BINS, BRIGHTEST = 32, 2.0
"""Of the histograms, which reach to so many times the signal of the brighter tissue."""
SURE, FLESH = 0.85, 0.2
"""The shares above which a voxel stands for bone, and below which for the flesh round it."""
RAREST = 1e-3
"""Added to the share of each bin, so that a signal that neither has says nothing."""
TRUST, LEAST_FACTOR = 0.6, 0.05
"""The power of the likelihood ratio, and its bound: marrow with oedema is bright too."""
SHELL, BACKED = 1.5, 1.2
"""The dark fascia round a muscle that has been ruled out is left as a shell. So a voxel's share is at most the second
number times the mean within the first, in working voxels."""


@dataclass(frozen=True, eq=False)
class Marrow:
    """`factors` multiply the odds of bone, for each bin of the signal."""

    scan: WorkingScan
    bone: Store
    signal: Signal
    factors: np.ndarray

    def share(self, box: Box) -> np.ndarray:
        """Of bone, on the scan's grid."""
        blur = SHELL * self.scan.sizes
        outer = overlap(grown(box, filters.reach(blur)), whole(self.scan.volume.grid.shape))
        share = self.revised(self.scan.on_scan(self.bone, outer), outer)
        around = filters.smooth_inside(np.pad(share, filters.reach(blur)[:, None]), blur)  # dim end rows are a shell
        return np.minimum(share, BACKED * around)[within(box, outer)]

    def revised(self, share: np.ndarray, box: Box) -> np.ndarray:
        odds = share * self.factors[_bins(self.signal, box)]
        return odds / (odds + 1 - share)


def learn_marrow(scan: WorkingScan, bone: Store, signal: Signal, workspace: Workspace) -> Marrow:
    parts = workspace.map("Measuring marrow", partial(_counts, scan, bone, signal), tiles(scan.volume.grid.shape))
    inside, around = (counts / max(counts.sum(), 1) for counts in np.sum(parts, axis=0))
    factors = (((inside + RAREST) / (around + RAREST)) ** TRUST).clip(LEAST_FACTOR, 1)
    return Marrow(scan, bone, signal, np.where(inside.cumsum() > 0.5, factors, 1).astype(np.float32))


def _counts(scan: WorkingScan, bone: Store, signal: Signal, block: Box) -> np.ndarray:
    if not (near := scan.near(bone, block)):
        return np.zeros((2, BINS), int)
    share, bins = scan.on_scan(bone, near), _bins(signal, near)
    return np.array([np.bincount(bins[each], minlength=BINS) for each in (share > SURE, (share > 0) & (share < FLESH))])


def _bins(signal: Signal, box: Box) -> np.ndarray:
    above_air = smoothed(signal.evened, box) - signal.air
    return (above_air * (BINS / BRIGHTEST / signal.high)).clip(0, BINS - 1).astype(np.uint8)
