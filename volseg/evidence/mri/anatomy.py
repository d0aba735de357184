"""A coarse look at the body in an MRI: its outline, its size, the bias field over it and its tissues."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.bias_field import fit_gain
from volseg.features.coarse import Coarse, cell_factors, gather, pooled
from volseg.features.samples import extract
from volseg.workspace.blocks import Workspace

CELLS = 200_000
"""About how many cells a scan is looked at in: those of a knee or a head are 2 to 3 mm wide."""
RADIUS = 60.0
"""Lengths are in units of which the body's radius has this many: millimetres in a knee, whatever the file says."""
SKIN = 4.0
"""Units under the outline that are skin, or air that the cells are too coarse to tell from it."""
FAINTEST_TISSUE = 0.15
"""The share of bright tissue's signal that skin exceeds, and ghosts in the air do not."""
GAP = 1.2
"""The radius, in cells, of the narrowest dark space that the air reaches into."""
WIDEST_MOUTH = 0.4
"""A dark pocket is in the body if its opening to the air is less than this share of its walls."""
ENCLOSING = 3.6
"""Of the six rays along the axes from a space, more than this meet tissue if it is in the body, even if cut open."""


class Anatomy(NamedTuple):
    """What the cells show. Lengths are in voxels of the finest axis.

    Attributes
    ----------
    air, noise
        The intensity where there is no signal, and its deviation after the blur.
    gain
        The bias field.
    signal, spread
        Each cell's mean above the air and its deviation, with the bias field undone.
    depth
        How far each cell lies under the skin; 0 outside.
    """

    air: float
    noise: float
    gain: Coarse
    signal: np.ndarray
    spread: np.ndarray
    depth: np.ndarray

    @property
    def unit(self) -> float:
        return float(self.depth.max()) / RADIUS


def look_at(volume: Volume, smoothing: float, workspace: Workspace) -> Anatomy | None:
    """None if no tissue stands out of the noise."""
    grid = volume.grid
    factors = cell_factors(grid, max(2.0, np.cbrt(np.prod(grid.shape * grid.aspect) / CELLS)))
    mean, spread, peak = gather(
        "Finding the body", partial(_cells, volume, smoothing, factors), grid, factors, workspace
    )
    air, noise = _air(mean, spread)

    gain = np.ones(mean.shape, np.float32)
    for _ in range(2):  # the second time, tissue far from the coil is seen too
        faintest = FAINTEST_TISSUE * bright_signal((mean - air) / gain) * gain + 4 * noise
        tissue = mean - air > 1.5 * faintest
        if not tissue.any():
            return None
        roughness = spread / np.where(tissue, mean - air, 1)
        gain = fit_gain(mean - air, tissue & (roughness <= np.median(roughness[tissue])))
    depth = _depth(peak - air > faintest, factors * grid.aspect)
    return Anatomy(air, noise, Coarse(gain, factors), (mean - air) / gain, spread / gain, depth)


def _cells(volume: Volume, smoothing: float, factors: np.ndarray, box: Box) -> np.ndarray:
    intensity = extract(volume, box, smoothing).intensity.astype(np.float64)
    mean = pooled(intensity, factors)
    spread = np.sqrt((pooled(intensity**2, factors) - mean**2).clip(0))
    return np.stack([mean, spread, pooled(intensity, factors, np.maximum)]).astype(np.float32)


def bright_signal(signal: np.ndarray) -> float:
    """The signal of bright tissue, however much air surrounds it."""
    return float(np.percentile(signal[signal >= min(signal.mean(), signal.max())], 70))


def _air(mean: np.ndarray, spread: np.ndarray) -> tuple[float, float]:
    """The intensity and the noise of the air. Blank padding stands for it only if all the air has been blanked."""
    lowest = float(mean.min())
    bright = bright_signal(mean - lowest)
    dark = (spread > 1e-4 * bright) & (mean - lowest < bright / 3)
    if dark.mean() < 0.05:
        return lowest, float(np.percentile(spread, 10))
    calm = dark & (spread <= np.median(spread[dark]))
    return float(np.percentile(mean[calm], 25)), float(np.median(spread[calm]))


def _depth(tissue: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The distance to the air. Dark bone is inside, though the scan cuts it open or the skin over it has gaps."""
    from scipy import ndimage

    pieces = ndimage.label(tissue)[0]
    sizes = np.bincount(pieces.ravel(), tissue.ravel())
    tissue = tissue & (sizes > 0.02 * sizes.max())[pieces]
    rays = np.zeros(tissue.shape, np.uint8)
    for axis in range(3):
        rays += np.logical_or.accumulate(tissue, axis)
        rays += np.flip(np.logical_or.accumulate(np.flip(tissue, axis), axis), axis)

    clearance, cell = ndimage.distance_transform_edt(~tissue, steps), np.cbrt(steps.prod())
    clear = clearance > GAP * cell
    spaces = ndimage.label(clear)[0]
    air = clear & (np.bincount(spaces.ravel(), rays.ravel() - ENCLOSING) < 0)[spaces]
    # A bone may open into the air, where the skin is faint. A hollow of the outline does so far more widely.
    pockets = ndimage.label(air & (rays > ENCLOSING))[0]
    mouth, wall = ndimage.binary_dilation(air & (pockets == 0)), ndimage.binary_dilation(~clear)
    air &= (pockets == 0) | (np.bincount(pockets.ravel(), (mouth - WIDEST_MOUTH * wall).ravel()) > 0)[pockets]
    if air.any():
        air = ~tissue & (ndimage.distance_transform_edt(~air, steps) <= (GAP + 1) * cell)
    widest = (steps * tissue.shape).max() / 2
    depth = ndimage.distance_transform_edt(~air, steps) if air.any() else np.full(air.shape, widest)
    return depth.clip(max=widest).astype(np.float32)
