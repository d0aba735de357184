"""Finds the Hounsfield scale in a scan's own histogram, whatever its grey values and whatever its header says.

Lengths on the grey scale are Hounsfield units. The network is trained to bear a scale that is off by a half.
"""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from volseg.core.volume import Volume
from volseg.features.no_data import PartlyMeasured
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import bounds, grown, read

AIR, FAT, MUSCLE = -1000.0, -100.0, 50.0
DENSE, DENSE_QUANTILE = 1000.0, 0.95
"""How far above muscle this quantile of mineral lies: from 600 in a frail trunk to 1500 in a shaft."""
BINS = 400
"""Of the histogram: about 6 units each, or 12 with metal."""
FLANK, STEEPEST_BONE = 0.08, 3.0
"""Within this share of the way to the brightest voxels, flesh gets rarer by more than this factor, and bone by less."""
LEAST_PEAK = 0.15
"""Beside a peak of fat or muscle, one of less than this share of its height is spongy bone or contrast."""
LEAST_MINERAL = 3e-4
"""The share of a scan that is bone, at least."""
DARKER_PEAKS = {"air": (AIR, 300, 3000, 3.0), "fat": (FAT, 60, 400, 1.4)}
"""Each one's value; how far below the medium it may seem to be; and its least height over the valley between."""
LEAST_FLESH = 0.1
"""The lower of the peaks of fat and muscle reaches this share of the highest but air's."""
FAT_SHARE = (0.11, 0.17)
"""How far fat lies from muscle, as a share of the way to air."""
OFF_SCALE = 70
"""How far from its value the medium of a calibrated scan may lie: contrast raises it, and fat lowers it."""
SPONGY = 0.18
"""A peak that is wider than this share of its height above air is spongy bone, if the walls are bare."""
WALLS, WALL_REACH, BARE = 32, 4, 0.15
"""So many walls are bare if, within so many voxels, they fall to this share of the way from air to flesh."""
CLIPPED = 0.002
"""The share of a scan that lies at the top of a window, at least."""
NARROW, CENTRED = (0.22, 0.5), 0.15
"""The shares of a window for soft tissue that lie between fat and muscle, and between muscle and its middle."""
WATER_LEVELS = (0.0, 1000.0, 1024.0)
"""Where water lies in a calibrated scan: unsigned files keep the scanner's offset."""


class GreyScale(NamedTuple):
    """`(intensity - medium) * gain` is Hounsfield units above muscle.

    `medium` is what lies round the bones: flesh, or the air round dry ones, or the value of a mask. `signs` names the
    tissues beside it that were seen where they belong.
    """

    medium: float
    gain: float
    darkest: float
    signs: tuple[str, ...]

    def intensity(self, hounsfield: float) -> float:
        return self.medium + (hounsfield - MUSCLE) / self.gain


class _Histogram(NamedTuple):
    """Smoothed counts, the intensity of each bin, and the bins that are peaks."""

    counts: np.ndarray
    levels: np.ndarray
    peaks: np.ndarray


class _Peak(NamedTuple):
    """`width` is from its top to half its height."""

    level: float
    width: float
    noise: float


def calibrate(volume: Volume, subsample: Subsample) -> GreyScale | None:
    """None if nothing is dense beside an even medium."""
    intensity = subsample.intensity
    darkest, brightest = np.quantile(intensity, [1e-4, 1 - 1e-4]).tolist()
    if brightest <= darkest:
        return None
    histogram = _histogram(intensity, darkest, brightest)
    if (muscle := _muscle(histogram)) is not None:
        return _scale(histogram, intensity, muscle, 0.0)
    floor = volume.fill if isinstance(volume, PartlyMeasured) else darkest
    if is_clipped(subsample) and floor <= darkest and (narrow := _in_a_narrow_window(histogram, floor)):
        return narrow
    if not (medium := _medium(histogram, subsample)):
        return None
    air = float(histogram.levels[histogram.peaks[0]])
    height = medium.level - air
    if height > medium.width > SPONGY * height and is_bare(volume, subsample, air, medium.level):
        return _scale(histogram._replace(peaks=histogram.peaks[:0]), intensity, air, 0.0)
    return _scale(histogram, intensity, medium.level, medium.noise)


def is_clipped(subsample: Subsample) -> bool:
    return bool((subsample.values == subsample.values.max()).mean() > CLIPPED)


def is_bare(volume: Volume, subsample: Subsample, outside: float, flesh: float) -> bool:
    """Whether the walls of what is denser than `flesh` border on the value `outside`: air, or a mask."""
    steepness = subsample.gradient * (subsample.intensity > flesh + FLANK * (subsample.intensity.max() - flesh))
    if not steepness.any():
        return False
    walls = subsample.voxels[steepness >= np.quantile(steepness[steepness > 0], 0.7)]
    darkest = [
        read(volume.array, grown(bounds(spot[None]), WALL_REACH)).min() for spot in walls[:: len(walls) // WALLS + 1]
    ]
    return bool(np.median(darkest) < outside + BARE * (flesh - outside))


def _histogram(intensity: np.ndarray, darkest: float, brightest: float) -> _Histogram:
    bins = ((intensity - darkest) * (BINS / (brightest - darkest)) + 0.5).clip(0, BINS).astype(int)
    counts = np.convolve(np.bincount(bins, minlength=BINS + 1), np.hanning(9), "same")
    highest_near = sliding_window_view(np.pad(counts, 6), 13).max(axis=1)
    peaks = np.flatnonzero((counts == highest_near) & (counts > 1e-3 * counts.sum()))
    return _Histogram(counts, np.linspace(darkest, brightest, BINS + 1), peaks)


def _muscle(histogram: _Histogram) -> float | None:
    """The highest peak that has one of fat where air, or the Hounsfield scale itself, says that it should be."""
    counts, levels, peaks = histogram
    found = []
    for fat, muscle in combinations(peaks.tolist(), 2):
        level, lower = float(levels[muscle]), min(counts[fat], counts[muscle])
        heights = [level - levels[peaks[0]], *[MUSCLE - AIR] * (abs(level - MUSCLE) < OFF_SCALE)]
        placed = any(FAT_SHARE[0] < (level - levels[fat]) / height < FAT_SHARE[1] for height in heights)
        if (
            placed
            and lower > LEAST_FLESH * counts[peaks[1:]].max()
            and lower > DARKER_PEAKS["fat"][-1] * counts[fat:muscle].min()
        ):
            found.append((lower, level))
    return max(found)[1] if found else None


def _in_a_narrow_window(histogram: _Histogram, floor: float) -> GreyScale | None:
    """A window for soft tissue has muscle near its middle, and fat far below."""
    counts, levels, peaks = histogram
    places = (levels - floor) / (levels[-1] - floor)
    found = [
        (min(counts[fat], counts[muscle]), levels[fat], levels[muscle])
        for fat, muscle in combinations(peaks[places[peaks] > FLANK / 2].tolist(), 2)
        if abs(places[muscle] - 0.5) < CENTRED
        and NARROW[0] < places[muscle] - places[fat] < NARROW[1]
        and min(counts[fat], counts[muscle]) > DARKER_PEAKS["fat"][-1] * counts[fat:muscle].min()
    ]
    if not found:
        return None
    _, fat, muscle = map(float, max(found))
    return GreyScale(muscle, (MUSCLE - FAT) / (muscle - fat), floor, ("fat",))


def _medium(histogram: _Histogram, subsample: Subsample) -> _Peak | None:
    """The brightest narrow peak that has a long, low tail above it."""
    counts, levels, peaks = histogram
    for peak in peaks[::-1].tolist():
        room = BINS - peak
        flank = peak + round(FLANK * room) + 2
        if flank >= BINS or counts[peak] < LEAST_PEAK * counts[max(0, peak - room // 4) : peak + 1].max():
            continue
        # Noise widens a peak, so its flank is measured from where it has halved.
        half = int((counts[peak:] < counts[peak] / 2).argmax())
        tail = counts[flank + half :]
        steep = counts[peak] > STEEPEST_BONE * tail.max(initial=0)
        if half < room / 8 and steep and counts[peak:flank].sum() > tail.sum() / 2:
            width = float(levels[1] - levels[0])
            near = np.abs(subsample.intensity - levels[peak]) <= (half + 4) * width
            noise = float(np.quantile(subsample.gradient[near], 0.3)) * subsample.step
            # Where noise has merged fat and muscle into one peak, muscle lies on its bright side.
            level = float(np.median(subsample.intensity[near])) + max(0.0, (half - 3) * width - 1.5 * noise)
            return _Peak(level, half * width, noise)
    return None


def _scale(histogram: _Histogram, intensity: np.ndarray, medium: float, noise: float) -> GreyScale | None:
    """Bone, fat and air each suggest a gain. The middle one is taken, and fat, which no window clips, counts twice."""
    counts, levels, peaks = histogram
    mineral = intensity[intensity > medium + max(FLANK * (levels[-1] - medium), 5 * noise)] - medium
    if len(mineral) <= LEAST_MINERAL * len(intensity):
        return None
    by_bone, gains = DENSE / float(np.quantile(mineral, DENSE_QUANTILE)), {}
    below, own = medium - levels[peaks], int(levels.searchsorted(medium))
    valleys = np.array([counts[peak : max(peak, own) + 1].min() for peak in peaks])
    for name, (value, least, most, prominence) in DARKER_PEAKS.items():
        found = (below * by_bone > least) & (below * by_bone < most) & (counts[peaks] > prominence * valleys)
        found[:1] &= name == "air" or "air" not in gains  # one peak is not both
        if found.any():
            gains[name] = (MUSCLE - value) / float(below[found][counts[peaks][found].argmax()])
    calibrated = tuple(name for name, gain in gains.items() if 0.75 < gain < 1.33)
    for water in WATER_LEVELS if calibrated else ():
        if abs(medium - water - MUSCLE) < OFF_SCALE:
            return GreyScale(water + MUSCLE, 1.0, float(levels[0]), calibrated)
    votes = [by_bone, *gains.values(), *(gain for name, gain in gains.items() if name == "fat")]
    return GreyScale(medium, float(np.exp(np.median(np.log(votes)))), float(levels[0]), tuple(gains))
