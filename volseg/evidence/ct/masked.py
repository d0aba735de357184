"""Bones that were cut out of their CT. The network knows them in flesh, so a mask is read as water."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.ct.calibration import WATER_LEVELS, is_bare
from volseg.features.corrected import Corrected
from volseg.features.no_data import PartlyMeasured
from volseg.features.subsample import Subsample

MASKED = 0.3
"""The share of a scan that has the mask's value, at least."""
FAR_BELOW, MARROW, BONY = 500.0, 250.0, 100.0
"""Hounsfield units from water: of a mask of air or less; of all but the darkest fiftieth of what it leaves; and of the
median of that, which flesh stays below."""


@dataclass(frozen=True, eq=False)
class _Raised(Corrected):
    least: float

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.maximum(self.array[box], np.float32(self.least))


def unmasked(volume: Volume, subsample: Subsample) -> Volume:
    """With the mask as the medium round the bones; the same object if the scan holds more than bones."""
    values, partly = subsample.values, isinstance(volume, PartlyMeasured)
    mask = volume.fill if isinstance(volume, PartlyMeasured) else float(values.min())
    inside = values[values > mask]
    if not len(inside) or not (partly or len(inside) < (1 - MASKED) * len(values)):
        return volume
    array: Any = cast(PartlyMeasured, volume).original if partly else volume.array
    darkest, median = np.quantile(inside[:: len(inside) // 10_000 + 1], [0.02, 0.5])
    if partly and not is_bare(volume, subsample, mask, median):
        return volume
    for water in WATER_LEVELS:
        if mask < water - FAR_BELOW and abs(darkest - water) < MARROW and median > water + BONY:
            return Volume(cast(Any, _Raised(array, water)), volume.grid, volume.modality)
    return Volume(array, volume.grid, volume.modality) if partly else volume
