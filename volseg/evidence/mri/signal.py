"""A coarse look at an MRI: the level of its air, the bias field over it, and the signals of its tissues."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.bias_field import BiasCorrected, fit_gain
from volseg.features.coarse import Coarse, cell_factors, gather, pooled
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Workspace

CELLS = 200_000
"""About how many cells a scan is looked at in: those of a knee or a head are 2 to 3 mm wide."""
FAINTEST_TISSUE = 0.15
"""The share of bright tissue's signal that skin exceeds, and ghosts in the air do not."""
LEAST_SIGNAL = 6.0
"""Noise levels that bright tissue exceeds."""


class Signal(NamedTuple):
    """`evened` is the scan with its bias field undone, in which the two commonest tissues lie `low` and `high` above
    the `air`. `body` marks the cells that hold tissue.
    """

    evened: Volume
    air: float
    low: float
    high: float
    body: Coarse


def look_at(volume: Volume, workspace: Workspace) -> Signal | None:
    """None if no tissue stands out of the noise."""
    grid = volume.grid
    factors = cell_factors(grid, max(2.0, np.cbrt(np.prod(grid.shape * grid.aspect) / CELLS)))
    mean, spread = gather("Finding the body", partial(_cells, volume, factors), grid, factors, workspace)
    air, noise = _air(mean, spread)

    gain = np.ones(mean.shape, np.float32)
    for _ in range(2):  # the second time, tissue far from the coil is seen too
        faintest = FAINTEST_TISSUE * _bright((mean - air) / gain) * gain + 4 * noise
        if not (tissue := mean - air > 1.5 * faintest).any():
            return None
        roughness = spread / np.where(tissue, mean - air, 1)
        gain = fit_gain(mean - air, calm := tissue & (roughness <= np.median(roughness[tissue])))

    signals = ((mean - air) / gain)[calm]
    low, high = np.percentile(signals, [20, 90])
    for _ in range(10):  # two medians, each of the cells nearest to it
        low, high = np.median(signals[signals <= (low + high) / 2]), np.median(signals[signals >= (low + high) / 2])
    if high <= max(low, LEAST_SIGNAL * np.median(spread[calm])):
        return None
    evened: Any = BiasCorrected(volume.array, Coarse(gain, factors), air)
    return Signal(
        replace(volume, array=evened), air, float(low), float(high), Coarse(mean - air > faintest / 2, factors)
    )


def _cells(volume: Volume, factors: np.ndarray, box: Box) -> np.ndarray:
    intensity = smoothed(volume, box).astype(np.float64)
    mean = pooled(intensity, factors)
    return np.stack([mean, np.sqrt((pooled(intensity**2, factors) - mean**2).clip(0))]).astype(np.float32)


def _bright(signal: np.ndarray) -> float:
    """The signal of bright tissue, however much air surrounds it."""
    return float(np.percentile(signal[signal >= min(signal.mean(), signal.max())], 70))


def _air(mean: np.ndarray, spread: np.ndarray) -> tuple[float, float]:
    """The intensity and the noise of the air. Blank padding stands for it only if all the air has been blanked."""
    lowest = float(mean.min())
    bright = _bright(mean - lowest)
    dark = (spread > 1e-4 * bright) & (mean - lowest < bright / 3)
    if dark.mean() < 0.05:
        return lowest, float(np.percentile(spread, 10))
    calm = dark & (spread <= np.median(spread[dark]))
    return float(np.percentile(mean[calm], 25)), float(np.median(spread[calm]))
