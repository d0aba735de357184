"""Whether a scan is an MRI, which most files do not say, and what contrast its sequence gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from volseg.core.volume import Volume
from volseg.evidence.even.finding import Trial
from volseg.evidence.mri.anatomy import FAINTEST_TISSUE, SKIN, Anatomy, bright_signal, look_at
from volseg.evidence.mri.tissues import BRIGHT, DARK, MIDDLE, Tissues
from volseg.features.bias_field import BiasCorrected
from volseg.features.coarse import Coarse
from volseg.features.samples import SMOOTHING
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import Workspace

LOOKED_AT = 60_000
"""Samples of the subsample that the recognition uses."""
NEAR_ZERO, SURROUNDED = 0.25, 0.5
"""An MRI's darkest lies less than this share of its signal above 0, or else air is this share of its border."""
OFF_LEVEL, UNEXPLAINED = 0.12, 0.25
"""A flat sample this share of the bright signal from every level has no material. In MRI, this share has none."""
ARCH = 0.29
"""The low decile of a gradient over the high one: 0.31 for noise, more under the arch of an edge, less in tissue."""
ROUGHEST, MOST_EDGES, IN_AIR = 0.07, 0.22, 0.85
"""An organ cut out of its scan has at most this gradient (in signals a voxel) in its flatter parts, at most this
share of its voxels at an edge, and at least this share of air on the scan's border."""
STOUTEST = 0.4
"""The radius of a limb or a head is at least this share of that of a ball of its volume."""
DEEP = 12.0
"""Units under the skin from which tissues are measured: past the scalp and the skull."""
LEAST_SIGNAL = 6.0
"""Noise levels that tissue exceeds."""
ALIKE = 0.9
"""Two tissues whose signals have a higher ratio are one material."""
SUPPRESSED, DIMMED = 0.2, 0.55
"""Below the first ratio the darker tissue is suppressed fat; below the second it is if it also lies under the skin."""
DARKER, BRIGHTER = 0.45, 1.6
"""The third tissue is too thin for cells to measure. Against the middle one: fluid and cortex; or else cartilage."""
BONE_IN_CT = 2.5
"""So many times the bright tissue's signal is cortex in a CT with no air, whose spongy bone is flat like tissue."""
BLUR, LOUDEST_NOISE = 0.5, 0.03
"""The blur is at least this many units, and leaves about this share of the middle tissue's signal as noise."""


def find_tissues(volume: Volume, modality: str | None, trial: Trial, workspace: Workspace) -> Tissues | None:
    """The evidence, if a scan is an MRI of a body."""
    if modality != "MR" and (modality == "CT" or not _looks_soft(trial.subsample, trial.levels)):
        return None
    anatomy = look_at(volume, SMOOTHING, workspace)
    if anatomy is None or not _is_stout(anatomy, volume) or not (found := _signals(anatomy)):
        return None
    signals, marrow = found
    if modality != "MR" and np.percentile(anatomy.signal[anatomy.depth > 0], 98) > BONE_IN_CT * signals[BRIGHT]:
        return None
    # White noise falls with the root of the voxels averaged, and thick slices are not.
    power = 0.5 * (volume.grid.aspect < 1.5).sum()
    needed = SMOOTHING * (anatomy.noise / signals[MIDDLE] / LOUDEST_NOISE) ** (1 / 1.5)
    smoothing = max(SMOOTHING, BLUR * anatomy.unit, float(needed))
    evened: Any = BiasCorrected(volume.array, anatomy.gain, anatomy.air)
    return Tissues(
        volume=replace(volume, array=evened),
        levels=anatomy.air + signals,
        smoothing=smoothing,
        contrast=float(signals[MIDDLE]),
        noise=float(anatomy.noise * (SMOOTHING / smoothing) ** power),
        depth=Coarse(anatomy.depth, anatomy.gain.factors),
        unit=anatomy.unit,
        voxel=float(volume.grid.aspect.prod() / anatomy.unit**3),
        marrow=marrow,
    )


def _looks_soft(subsample: Subsample, levels: np.ndarray) -> bool:
    """Materials are flat at their levels and steep between. Tissue under a coil is flat at every intensity."""
    every = slice(None, None, len(subsample.intensity) // LOOKED_AT + 1)
    intensity, gradient = subsample.intensity[every], subsample.gradient[every] * subsample.step
    lowest = np.percentile(intensity, 2)
    air = float(lowest + np.median(gradient[intensity <= lowest]))  # the lowest lie about a noise level below it
    bright = bright_signal(intensity - air)
    if bright <= 0:
        return False
    signal, slope = (intensity - air) / bright, gradient / bright
    in_air = (signal[subsample.rim[every]] < FAINTEST_TISSUE).sum() / max(subsample.rim[every].sum(), 1)
    if not 0 <= air < NEAR_ZERO * bright and in_air < SURROUNDED:
        return False
    flatter = np.percentile(slope[signal > 0.4], 30)
    flat = signal[(signal > 0.4) & (slope <= flatter)]
    if (np.abs(flat[:, None] - (levels - air) / bright).min(axis=1) > OFF_LEVEL).mean() < UNEXPLAINED:
        return False

    tenths = np.round(10 * signal)
    between = [slope[tenths == tenth] for tenth in range(2, 9)]
    if all(len(slopes) > 20 and np.percentile(slopes, 10) < ARCH * np.percentile(slopes, 90) for slopes in between):
        return True
    # A brain with its skull stripped has a sharp outline, and so an arch.
    edges = ((tenths >= 2) & (tenths <= 6)).sum() / (tenths >= 2).sum()
    return bool(flatter < ROUGHEST and edges < MOST_EDGES and in_air > IN_AIR)


def _is_stout(anatomy: Anatomy, volume: Volume) -> bool:
    depth, factors = anatomy.depth, anatomy.gain.factors
    size = np.count_nonzero(depth) * (factors * volume.grid.aspect).prod()
    return bool(depth.max() > STOUTEST * np.cbrt(size * 3 / (4 * np.pi)))


def _signals(anatomy: Anatomy) -> tuple[np.ndarray, int] | None:
    """The signal of each material, and which of them marrow is: as fat, whatever lies under the skin."""
    depth = anatomy.depth / anatomy.unit
    signal, spread = anatomy.signal[depth > DEEP], anatomy.spread[depth > DEEP]
    calm = signal[spread <= np.median(spread)]
    low, high = np.percentile(calm, [20, 90])
    for _ in range(10):  # two medians, each of the cells nearest to it
        low, high = np.median(calm[calm <= (low + high) / 2]), np.median(calm[calm >= (low + high) / 2])
    if high <= LEAST_SIGNAL * anatomy.noise or low > ALIKE * high:
        return None
    rind = anatomy.signal[(depth > SKIN) & (depth < 2 * SKIN)]
    if low < SUPPRESSED * high or (low < DIMMED * high and (rind < (low + high) / 2).sum() > len(rind) / 2):
        return np.array([0, max(low, 0.01 * high), high, BRIGHTER * high]), DARK
    return np.array([0, DARKER * low, low, high]), BRIGHT
