"""Finds the Hounsfield scale in a scan's own samples, whatever its grey values and whatever its header says.

Flesh is told by being flat, since noise, a window or a crop may leave it no peak in the histogram. Lengths on the grey
scale are Hounsfield units. The network is trained to bear a scale that is off by a half.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from volseg.core.volume import Volume
from volseg.features.no_data import PartlyMeasured
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import bounds, grown, read

AIR, FAT, MUSCLE = -1000.0, -100.0, 50.0
SPREAD = 60.0
"""How far from its value most of a tissue lies."""
LUNG = -700.0
WATER_LEVELS = (0.0, 1000.0, 1024.0)
"""Where water lies in a calibrated scan: unsigned files keep the scanner's offset."""
LOOKED_AT = 100_000
FLATTEST = 0.4
"""The share of a tissue that is clear of edges."""
LEAST_TISSUE, MOSTLY = 0.05, 0.75
"""Of what is flat in a body: the least share of fat and of muscle, and that of both."""
FLANK, STEEPEST_BONE = 0.08, 3.0
"""Within this share of the range of values, flesh gets rarer by more than this factor, and bone by less."""
DENSE, DENSE_QUANTILE = 1000.0, 0.95
"""How far above muscle this quantile of mineral lies: from 600 in a frail trunk to 1500 in a shaft."""
LEAST_MINERAL = 3e-4
"""The share of a scan that is bone, at least."""
BINS = 400
"""Of the histogram: about 6 units each, or 12 with metal."""
PROMINENCE = 1.4
"""The least height of a tissue's peak over the valley beside it."""
DARKER_PEAKS = {"air": (AIR, 300, 3000, 3.0), "fat": (FAT, 60, 400, PROMINENCE)}
"""Each one's value; how far below the medium it may seem to be; and its prominence."""
WALLS, WALL_REACH, BARE = 32, 4, 0.15
"""So many walls are bare if, within so many voxels, most fall to this share of the way from air to flesh."""
CLIPPED = 0.002
"""The share of a scan that lies at the top of a window, at least."""
NARROW, CENTRED = 0.24, 0.12
"""Shares of a window for soft tissue: the least between fat and muscle, and the most between muscle and its middle."""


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


class _Flat(NamedTuple):
    """The rising intensities of the samples that are clear of edges, and the noise in them."""

    intensity: np.ndarray
    noise: float

    @classmethod
    def among(cls, subsample: Subsample, chosen: np.ndarray) -> _Flat:
        gradient = subsample.gradient[chosen]
        steepest = float(np.sort(gradient)[int(FLATTEST * len(gradient))]) if len(gradient) else 0.0
        return cls(np.sort(subsample.intensity[chosen][gradient <= steepest]), steepest * subsample.step)

    def quantile(self, share: float) -> float:
        return float(self.intensity[int(share * len(self.intensity))])

    def share(self, level: float, spread: float) -> float:
        return np.count_nonzero(np.abs(self.intensity - level) < spread) / max(len(self.intensity), 1)


def calibrate(volume: Volume, subsample: Subsample) -> GreyScale | None:
    """None if nothing is dense beside an even medium."""
    darkest, brightest = subsample.extremes(len(subsample.intensity) // 10_000)
    if brightest <= darkest:
        return None
    few = subsample.thinned(LOOKED_AT)
    for water in WATER_LEVELS:
        if signs := _signs_of_a_body(few, water):
            return GreyScale(water + MUSCLE, 1.0, darkest, signs)
    clipped = bool((few.values == few.values.max()).mean() > CLIPPED)
    floor = float(volume.fill) if clipped and isinstance(volume, PartlyMeasured) else darkest
    flank = FLANK * (brightest - floor)
    around = _Flat.among(few, few.intensity <= brightest)
    flesh = _Flat.among(few, (few.intensity > floor + flank) & (few.values < few.values.max()))
    if len(flesh.intensity):
        # In a window fat may be as dark as air, so that walls look bare.
        in_a_window = clipped and _ends_steeply(flesh, few.intensity, floor, flank)
        if in_a_window and (grey := _in_a_narrow_window(flesh, floor, brightest - floor)):
            return grey
        outside = darkest if around.noise else around.quantile(0.5)  # marrow is darker than a mask of 0
        if in_a_window or not is_bare(volume, few, outside, flesh.quantile(0.5)):
            grey = _scale(few, flesh, flesh.quantile(1 - 4 * LEAST_TISSUE), darkest, brightest, clipped)
            # An ankle is much bone, and no MRI has values so far below 0.
            if grey and (darkest < LUNG or _is_mostly_flesh(flesh, grey)):
                return grey
    return _scale(few, around, around.quantile(0.5), darkest, brightest, clipped)


def _is_mostly_flesh(flat: _Flat, grey: GreyScale) -> bool:
    """The tissues of an MRI lie all over its range, or only get rarer as they get brighter."""
    lung, fat, muscle = flat.intensity.searchsorted([grey.intensity(hu) for hu in (LUNG, 2 * FAT, MUSCLE + 2 * SPREAD)])
    counts = np.histogram(flat.intensity, 8, (flat.intensity[0], grey.medium))[0]
    peaked = (counts > PROMINENCE * np.minimum.accumulate(counts)).any()
    return bool(peaked and muscle - fat > MOSTLY * (len(flat.intensity) - lung))


def is_bare(volume: Volume, subsample: Subsample, outside: float, flesh: float) -> bool:
    """Whether the walls of what is denser than `flesh` border on the value `outside`: air, or a mask."""
    steepness = subsample.gradient * (subsample.intensity > flesh + FLANK * (subsample.intensity.max() - flesh))
    if not steepness.any():
        return False
    walls = subsample.voxels[steepness >= np.quantile(steepness[steepness > 0], 0.7)]
    darkest = [
        read(volume.array, grown(bounds(spot[None]), WALL_REACH)).min() for spot in walls[:: len(walls) // WALLS + 1]
    ]
    return bool(np.quantile(darkest, 0.8) < outside + BARE * (flesh - outside))


def _signs_of_a_body(subsample: Subsample, water: float) -> tuple[str, ...]:
    """None unless fat and muscle lie at their Hounsfield values, and little else is flat."""
    flat = _Flat.among(subsample, body := subsample.intensity > water + LUNG)
    fat, muscle = (flat.share(water + tissue, SPREAD) for tissue in (FAT, MUSCLE))
    if min(fat, muscle / 4, body.mean() / 2) < LEAST_TISSUE or fat + muscle < MOSTLY:
        return ()
    airy = (np.abs(subsample.intensity - (water + AIR)) < SPREAD).mean() > LEAST_TISSUE / 5
    return ("air", "fat") if airy else ("fat",)


def _ends_steeply(flesh: _Flat, intensity: np.ndarray, floor: float, flank: float) -> bool:
    """As flesh does, of which there is much, and spongy bone does not."""
    muscle, _, bone = np.histogram(intensity, flesh.quantile(1 - 2 * LEAST_TISSUE) + flank * np.arange(-1, 3))[0]
    return bool(muscle > max(STEEPEST_BONE * bone, 2 * LEAST_TISSUE * np.count_nonzero(intensity > floor + flank / 4)))


def _in_a_narrow_window(flesh: _Flat, floor: float, width: float) -> GreyScale | None:
    """A window for soft tissue has muscle near its middle, and fat far below."""
    brightest = flesh.quantile(1 - 2 * LEAST_TISSUE)
    fatty = float((flesh.intensity < brightest - NARROW * width).mean())
    if abs((brightest - floor) / width - 0.5) > CENTRED or fatty < 2 * LEAST_TISSUE:
        return None
    fat, muscle = flesh.quantile(fatty / 2), flesh.quantile((1 + fatty) / 2)
    return GreyScale(muscle, (MUSCLE - FAT) / (muscle - fat), floor, ("fat",))


def _scale(
    subsample: Subsample, flat: _Flat, medium: float, darkest: float, brightest: float, clipped: bool
) -> GreyScale | None:
    """Bone, fat and air each suggest a gain. The middle one is taken, and fat, which no window clips, counts twice."""
    intensity = subsample.intensity
    mineral = intensity[intensity > medium + max(FLANK * (brightest - medium), 5 * flat.noise)] - medium
    if len(mineral) <= LEAST_MINERAL * len(intensity):
        return None
    by_bone = DENSE / float(np.quantile(mineral, DENSE_QUANTILE))
    gains = _by_darker_peaks(intensity, medium, darkest, brightest, by_bone)
    calibrated = tuple(name for name, gain in gains.items() if 0.75 < gain < 1.33)
    for water in WATER_LEVELS if calibrated else ():
        if abs(medium - water - MUSCLE) < SPREAD:
            return GreyScale(water + MUSCLE, 1.0, darkest, calibrated)
    votes = [by_bone, *gains.values(), *(gain for name, gain in gains.items() if name == "fat")]
    if clipped and gains.get("air", 0) > by_bone:  # air may lie far below the window
        votes.remove(gains["air"])
    grey = GreyScale(medium, float(np.exp(np.median(np.log(votes)))), darkest, tuple(gains))
    spread = SPREAD / grey.gain
    if "fat" not in gains and flat.noise < spread and flat.share(grey.intensity(FAT), spread) > LEAST_TISSUE:
        return grey._replace(signs=(*gains, "fat"))
    return grey


def _by_darker_peaks(
    intensity: np.ndarray, medium: float, darkest: float, brightest: float, by_bone: float
) -> dict[str, float]:
    """The gain that air and fat each suggest, if the histogram has a peak about where bone says that it should."""
    bins = ((intensity - darkest) * (BINS / (brightest - darkest)) + 0.5).clip(0, BINS).astype(int)
    counts = np.convolve(np.bincount(bins, minlength=BINS + 1), np.hanning(9), "same")
    highest_near = sliding_window_view(np.pad(counts, 6), 13).max(axis=1)
    peaks = np.flatnonzero((counts == highest_near) & (counts > 1e-3 * counts.sum()))
    levels, gains = np.linspace(darkest, brightest, BINS + 1), {}
    below, own = medium - levels[peaks], int(levels.searchsorted(medium))
    valleys = np.array([counts[peak : max(peak, own) + 1].min() for peak in peaks.tolist()])
    for name, (value, least, most, prominence) in DARKER_PEAKS.items():
        found = (below * by_bone > least) & (below * by_bone < most) & (counts[peaks] > prominence * valleys)
        found[:1] &= name == "air" or "air" not in gains  # one peak is not both
        if found.any():
            gains[name] = (MUSCLE - value) / float(below[found][counts[peaks][found].argmax()])
    return gains
