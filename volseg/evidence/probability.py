"""Evidence from a map of probabilities, such as ilastik or a user's own network gives."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Box, Volume
from volseg.evidence.even.materials import EvenMaterials
from volseg.evidence.protocol import Cues, Material
from volseg.features.samples import smoothed
from volseg.workspace.blocks import Store, Workspace, read, tiles

CERTAINTIES = (1, 255, 65535)
"""The values that a probability of 1 is saved as. The least that holds a map is taken."""
ROUNDING = 1.01


class ProbabilityMap:
    """The foreground is where the map is above a half. Its dips and creases say where two bodies meet."""

    def __init__(self, probability: Store, volume: Volume, workspace: Workspace) -> None:
        parts = workspace.map("Reading the map", partial(_sums, probability, volume.array), tiles(volume.grid.shape))
        low, high = np.min(parts, axis=0)[0], np.max(parts, axis=0)[1]
        if not 1 - ROUNDING <= low <= high <= CERTAINTIES[-1]:
            raise VolsegError(f"probabilities run from 0 to 1, 255 or 65535, but the map runs from {low:g} to {high:g}")
        certain = next(value for value in CERTAINTIES if high <= value * ROUNDING)
        if certain > 1 and high <= certain / 2:
            raise VolsegError(
                f"the map reaches only {high:g}, and certainty is 1, 255 or 65535: scale it to one of those"
            )
        weight, weighted, total = np.sum(parts, axis=0)[2:] / [certain, certain, 1]
        outside = (total - weighted) / max(np.prod(volume.grid.shape, dtype=float) - weight, 1)

        self.volume = volume
        self.materials = Material("background", outside, False), Material("foreground", weighted / max(weight, 1))
        ends = Material("background", 0, False), Material("foreground", certain)
        self._map = EvenMaterials(Volume(probability, volume.grid), ends, thresholded=True)  # type: ignore[arg-type]
        self.prior = replace(self._map.prior, contrast=np.inf)

    def cues(self, box: Box, wanted: tuple[int, ...]) -> Cues:
        share = smoothed(self._map.volume, box) / np.float32(self._map.levels[1])
        material, _, nearness = self._map.cues(box, wanted)
        return Cues(material, np.where(material, share, 1 - share), nearness)


def _sums(probability: Store, scan: Store, box: Box) -> list[float]:
    weights, values = read(probability, box, np.float64), read(scan, box, np.float64)
    return [weights.min(), weights.max(), weights.sum(), (weights * values).sum(), values.sum()]
