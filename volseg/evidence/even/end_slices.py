"""Evens out end slices that a scanner left too bright or too dim, which would pass for another material."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.corrected import Corrected
from volseg.features.subsample import Subsample
from volseg.workspace.blocks import Workspace, overlap, whole

END = 5
"""Slices at each end that may be off."""
LOOKED_AT = 40_000
"""Voxels of a slice, at most."""
LEAST_GAIN = 1.25
"""A smaller step in brightness moves no voxel to another material."""
SAME_OUTLINE = 0.75
"""Overlap of the outlines before and after the step, above which the step is the scanner's doing."""


@dataclass(frozen=True, eq=False)
class _Evened(Corrected):
    """A scan read through a gain for each slice along each axis."""

    gains: list[np.ndarray]
    dark: float

    def changes(self, box: Box) -> bool:
        return any(
            (gains[part] != 1).any() for gains, part in zip(self.gains, overlap(box, whole(self.shape)), strict=True)
        )

    def __getitem__(self, box: Box) -> np.ndarray:
        values = self.array[box]
        for axis, gain in enumerate(gains[part] for gains, part in zip(self.gains, box, strict=True)):
            if len(off := np.flatnonzero(gain != 1)):
                slices = (values := values.astype(np.result_type(values, np.float32))).swapaxes(0, axis)
                slices[off] = (slices[off] - self.dark) / gain[off, None, None] + self.dark
        return values


def even_ends(volume: Volume, subsample: Subsample, levels: np.ndarray, workspace: Workspace) -> Volume:
    """The scan with the gain of its end slices undone; the same object if they need nothing."""
    shape = volume.grid.shape
    gains = [np.ones(n, np.float32) for n in shape]
    for axis, n in enumerate(shape):
        every = math.ceil(math.sqrt(math.prod(shape) / n / LOOKED_AT))
        for span, inwards in ((slice(0, END + 1), -1), (slice(n - END - 1, n), 1)) if n > 8 * END else ():
            box = tuple(span if k == axis else part for k, part in enumerate(whole(shape)))
            slab = np.moveaxis(volume.array[box], axis, 0)[::inwards, ::every, ::every] - levels[0]
            gains[axis][span][::inwards] = _gains(slab, (levels[1] - levels[0]) / 2)
    if all((along == 1).all() for along in gains):
        return volume
    evened: Any = _Evened(volume.array, gains, float(levels[0]))
    return replace(volume, array=evened)


def _gains(slab: np.ndarray, threshold: float) -> np.ndarray:
    """The gain of each slice against the first, if some are brighter all over the same outline."""
    solid = slab[0] > threshold
    if solid.mean() > 0.02:
        gains = np.median(slab[:, solid] / slab[0][solid], axis=1)
        step = int((gains[1:] - gains[:-1]).argmax())
        before, after = (slab[k] > threshold * gains[k] for k in (step, step + 1))
        if gains.max() > LEAST_GAIN and (before & after).sum() > SAME_OUTLINE * (before | after).sum():
            return np.maximum(gains, 1)
    return np.ones(len(slab))
