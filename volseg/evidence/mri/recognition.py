"""Whether a scan is an MRI, which most files do not say, and how the network is to see it."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.even.finding import Trial
from volseg.evidence.mri.network import WorkingScan
from volseg.evidence.mri.signal import FAINTEST_TISSUE, Signal, look_at
from volseg.workspace.blocks import Workspace

LOOKED_AT = 30_000
"""Samples of the subsample that the recognition uses."""
ENDS = (0.002, 0.995)
"""The quantiles that stand for no signal and for the brightest tissue."""
OFF_LEVEL, UNEXPLAINED = 0.12, 0.25
"""A flat sample this share of the range from every level has no material. In a brain, this share has none."""
ARCH = 0.23
"""The low decile of a gradient over the high one: 0.31 for noise, more under the arch of an edge, less in tissue."""
ROUGH, GRAINY = 0.035, 0.09
"""Ranges a voxel. The flattest quarter slopes by under the first in tissue, and by twice the second in a powder."""
ROUGHEST, MOST_EDGES, BLANK = 0.025, 0.25, 0.85
"""An organ cut out of its scan has at most this slope, at most this share of its voxels at an edge, and at least this
share of the scan's border blank."""
HUMAN_STEP, HUMAN_SIZES, KNEE = 1.0, (60.0, 2000.0), 160.0
"""Millimetres: the working voxel, and how long a scan of a person is. Any other is read as if of a knee's length."""
FEWEST_SLICES = 3
CUBE, CUBES, LIKELY, DOUBT = 96, 3, 2.0, 2.0
"""The edge and the number of the cubes that are looked at; the mean log odds that they must reach; and how much more if
the scan is rough, or of no person's size. Shaded fibres look a little like muscle."""


class Recognised(NamedTuple):
    scan: WorkingScan
    signal: Signal
    reason: str


def recognise(volume: Volume, trial: Trial, workspace: Workspace, certain: bool = False) -> Recognised | None:
    """None unless the scan is an MRI, or is `certain` to be and shows some tissue."""
    subsample, said = trial.subsample.thinned(LOOKED_AT), certain or volume.modality == "MR"
    darkest, brightest = np.quantile(subsample.intensity, ENDS).tolist()
    if brightest <= darkest or min(volume.grid.shape) < FEWEST_SLICES or (volume.modality == "CT" and not certain):
        return None
    signals, levels = ((grey - darkest) / (brightest - darkest) for grey in (subsample.intensity, trial.levels))
    slopes = subsample.gradient * subsample.step / (brightest - darkest)
    roughness = np.quantile(slopes[signals > FAINTEST_TISSUE], 0.25)
    off_level = not said and _is_off_level(signals, slopes, levels)
    if not (said or (roughness < GRAINY and (off_level or _is_flat_anywhere(signals, slopes)))):
        return None
    length = float((volume.grid.steps * volume.grid.shape).max())
    odd_size = volume.grid.spacing_known and not HUMAN_SIZES[0] < length < HUMAN_SIZES[1]
    step = HUMAN_STEP if volume.grid.spacing_known and not odd_size else length / KNEE
    scan = WorkingScan(volume, max(step, min(volume.grid.spacing) / 3), darkest, brightest)
    if not said and not (off_level and roughness < ROUGHEST and _is_cut_out(signals, slopes, subsample.rim)):
        cubes = scan.cubes(subsample.voxels[signals > 2 * FAINTEST_TISSUE], CUBES, CUBE)
        needed = LIKELY + DOUBT * (odd_size + bool(roughness > ROUGH))
        if np.mean(workspace.map("Looking for tissue", partial(_likeness, scan), cubes)) < needed:
            return None
    signal = look_at(volume, workspace)
    return signal and Recognised(scan, signal, "the header says so" if said else "it has the look of tissue")


def _likeness(scan: WorkingScan, box: Box) -> float:
    return scan.read(box).likeness


def _is_off_level(signals: np.ndarray, slopes: np.ndarray, levels: np.ndarray) -> bool:
    """Even materials are flat only at their levels, which spares them the network."""
    solid = signals > FAINTEST_TISSUE
    flat = signals[solid & (slopes <= np.quantile(slopes[solid], 0.3))]
    return bool((np.abs(flat[:, None] - levels).min(axis=1) > OFF_LEVEL).mean() > UNEXPLAINED)


def _is_flat_anywhere(signals: np.ndarray, slopes: np.ndarray) -> bool:
    between = [slopes[np.round(10 * signals) == tenth] for tenth in range(2, 9)]
    deciles = [np.quantile(steepness, [0.1, 0.9]) for steepness in between if len(steepness) > 20]
    return bool(deciles) and all(low < ARCH * high for low, high in deciles)


def _is_cut_out(signals: np.ndarray, slopes: np.ndarray, rim: np.ndarray) -> bool:
    """As a stripped brain is: with few edges, and in a blank of one value, which no scanner gives."""
    solid, blank = signals > FAINTEST_TISSUE, (slopes[rim] == 0).sum() > BLANK * rim.sum()
    return bool(blank and (signals[solid] < 0.55).mean() < MOST_EDGES)
