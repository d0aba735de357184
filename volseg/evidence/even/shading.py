"""Evens out cupping and other slow shading, under which one material takes the level of another."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from volseg.core.volume import Volume
from volseg.features.bias_field import BiasCorrected, fit_ratios
from volseg.features.coarse import Coarse
from volseg.features.subsample import PATCH, Subsample
from volseg.workspace.blocks import Workspace

CELLS = 32
"""Of the field, along each axis."""
GLANCE, CLOSE_LOOK = (2, 30_000), (4, 250_000)
"""The polynomial's degree and the samples that are looked at: to tell whether there is shading, and to measure it."""
FLATTEST, FEWEST_PAIRS = 0.4, 300
"""The share of the solid that is taken to be clear of edges, and the pairs of it that a fit needs."""
SAME_MATERIAL = (0.1, 0.07, 0.05, 0.04, 0.04)
"""For each round of the fit, the log ratio left in a pair beyond which it is of two materials."""
FAINTEST = 0.12
"""The range of the log gain over the solid, below which no voxel goes to another material."""
EXPLAINED = 0.85
"""Shading that is real leaves at most this share of the typical difference within a pair."""


def without_shading(volume: Volume, subsample: Subsample, levels: np.ndarray, workspace: Workspace) -> Volume:
    """The scan with its contrast made the same everywhere; the same object if it nearly is."""
    factors = -(-np.array(volume.grid.shape) // CELLS)
    look = partial(_gain, volume.grid.shape, factors, subsample, levels)
    if look(*GLANCE) is None or (gain := look(*CLOSE_LOOK)) is None:
        return volume
    evened: Any = BiasCorrected(volume.array, Coarse(gain, factors), float(levels[0]))
    return replace(volume, array=evened)


def _gain(
    shape: tuple[int, ...], factors: np.ndarray, subsample: Subsample, levels: np.ndarray, degree: int, count: int
) -> np.ndarray | None:
    """Two flat samples near each other are mostly of one material, so their ratio is the shading's."""
    subsample = subsample.thinned(count)
    signal, gradient = subsample.intensity - levels[0], subsample.gradient
    solid = np.flatnonzero(signal > np.diff(levels).max() / 2)
    if len(solid) < FEWEST_PAIRS:
        return None
    roughness = (gradient[solid] * subsample.step + abs(subsample.laplacian[solid])) / signal[solid]
    flat = solid[roughness <= np.sort(roughness)[int(FLATTEST * len(solid))]]
    voxels = subsample.voxels[flat].T.astype(int)
    patches = np.ravel_multi_index(tuple(voxels // PATCH), shape)
    order = np.lexsort((np.random.default_rng(0).random(len(flat)), patches))
    together = patches[order[1:]] == patches[order[:-1]]
    if together.sum() < FEWEST_PAIRS:
        return None
    first, second, cells = order[1:][together], order[:-1][together], voxels // factors[:, None]
    ratios = np.log(signal[flat[first]] / signal[flat[second]])
    field = fit_ratios(cells[:, first], cells[:, second], ratios, -(-np.array(shape) // factors), degree, SAME_MATERIAL)
    seen = field[tuple(cells)]
    least, low, middle, high, most = np.sort(seen)[(np.array([0.001, 0.02, 0.5, 0.98, 0.999]) * len(seen)).astype(int)]
    left = ratios - (seen[first] - seen[second])
    if high - low < FAINTEST or np.median(abs(left)) >= EXPLAINED * np.median(abs(ratios)):
        return None
    return np.exp(field.clip(least, most) - middle).astype(np.float32)
