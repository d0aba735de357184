"""The materials that an intensity-gradient histogram shows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from volseg.features.subsample import Subsample

FEWEST_IN_BIN = 4
"""Samples that an intensity bin needs for its gradient to count."""
TYPICAL = 0.3
"""The quantile of a bin's gradients that stands for it: low, since edges of other materials pass through the bin."""
DIP = 0.45
"""A material's gradient is at most this share of the arches on both sides of it."""
LEAST_CONTRAST = 0.1
"""Levels closer than this share of their height above the darkest are one material under uneven brightness."""
CREST, FAINTEST_CREST = 0.35, 0.33
"""A level whose Laplacian is this share of its height is only the crest of thin plates or fibres of the next material.
Below the second share of the step to that, they would be lost, and so keep their own level."""
RARE, SHALLOW = 0.1, 0.25
"""A darkest level with under the first share of the next one's samples, and less far below it than the second share of
the step above, is streaks or rings in the air."""


def find_levels(subsample: Subsample) -> tuple[np.ndarray, float]:
    """The intensities of the materials, rising, and the noise inside them.

    The gradient dips at each real material, however rare, and arches over the partial-volume values between two.
    """
    counts, intensity_edges, gradient_edges = subsample.histogram()
    filled = np.flatnonzero(counts.sum(axis=1) >= FEWEST_IN_BIN)
    if len(filled) < 2:
        return np.array([float(np.median(subsample.intensity))]), 0.0
    counts, centres = counts[filled], (intensity_edges[filled] + intensity_edges[filled + 1]) / 2
    below = counts.cumsum(axis=1)
    typical = gradient_edges[1:][(below >= TYPICAL * below[:, -1:]).argmax(axis=1)]

    dips = _dips(typical)
    arches = [a + int(typical[a:b].argmax()) for a, b in pairwise(dips)]
    found = []
    for start, stop, dip in zip([0, *arches], [*arches, len(filled)], dips, strict=True):
        flat = counts[start:stop, gradient_edges[1:] <= 2 * typical[dip]].sum(axis=1).cumsum()
        middle = start + np.searchsorted(flat, flat[-1] / 2)
        found.append((centres[middle], typical[[dip, middle]] * subsample.step, flat[-1]))
    levels, slopes, sizes = map(np.array, zip(*found, strict=True))
    noise = float(np.average(slopes[:, 1], weights=sizes))

    # The floor of a narrow gap is flat too, but less so than a material, or else it is hollow.
    apart = np.minimum(np.diff(levels, prepend=-np.inf), np.diff(levels, append=np.inf))
    real = slopes[:, 0] <= 2 * noise + 0.04 * apart
    flat = subsample.gradient * subsample.step <= 2 * noise
    for k in range(1, len(levels) - 1):
        hollows = subsample.laplacian[flat & (np.abs(subsample.intensity - levels[k]) < apart[k] / 4)]
        curvature, height = np.median(hollows) if len(hollows) else 0, levels[k] - levels[k - 1]
        thin = k == 1 and curvature < -CREST * height and height > FAINTEST_CREST * (levels[k + 1] - levels[k - 1])
        real[k] &= curvature < 2 * noise + 0.1 * apart[k] and not thin
    real[[0, -1]] = True
    if real.sum() > 2:
        darkest, air, solid = np.flatnonzero(real)[:3]
        shallow = levels[air] - levels[darkest] < SHALLOW * (levels[solid] - levels[air])
        real[darkest] = not (shallow and sizes[darkest] < RARE * sizes[air])
    kept: list[float] = []
    for level in levels[real].tolist():
        if len(kept) > 1 and level - kept[-1] < LEAST_CONTRAST * (level - kept[0]):
            kept[-1] = (kept[-1] + level) / 2
        else:
            kept.append(level)
    return np.array(kept), noise


def edge_width(subsample: Subsample, levels: np.ndarray) -> float:
    """Voxels over which the sharper edges between two neighbouring materials rise, were they straight ramps.

    It is measured on the commonest edge: the rarer ones are mixed with steeper edges that pass through their values.
    """
    gradient = subsample.gradient * subsample.step
    on_edge = gradient > -subsample.laplacian  # and not on the crest of something thin
    rises = [
        gradient[on_edge & (np.abs(subsample.intensity - (low + high) / 2) < 0.1 * (high - low))] / (high - low)
        for low, high in pairwise(levels)
    ]
    commonest = max(rises, key=np.sum, default=())
    return 1 / float(np.quantile(commonest, 0.7)) if np.any(commonest) else 0.0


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
