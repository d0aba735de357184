"""What the network for bone says of a scan that is brought to Hounsfield units."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box, Grid
from volseg.evidence.ct.calibration import GreyScale
from volseg.evidence.networks import WorkingGrid, padded, predict, probability
from volseg.features.resampling import resampled
from volseg.workspace.blocks import within

WEIGHTS = Path(__file__).with_name("bone.onnx")
STRIDE = 8
"""The network takes sides that are multiples of this."""
THICK = 1.2
"""With no directions in the header, slices that are so many pixels thick are taken as axial."""


class Reading(NamedTuple):
    """What the network says of a box.

    Attributes
    ----------
    share, nearness
        Of each voxel, from 0 to 1: how much of it is bone, marrow included; and whether two bones meet there.
    densest
        The most Hounsfield units above muscle in that bone.
    likeness
        The log odds that the box shows a CT of bone at all.
    """

    share: np.ndarray
    nearness: np.ndarray
    densest: float
    likeness: float


@dataclass(frozen=True, eq=False)
class WorkingScan(WorkingGrid):
    """A scan as the network sees it."""

    grey: GreyScale

    def read(self, box: Box) -> Reading:
        image = resampled(self.volume.array, outer := padded(box, STRIDE), self.sizes)
        image -= self.grey.medium
        image *= self.grey.gain
        axes = patient_axes(self.volume.grid)
        logits, likeness = predict(WEIGHTS, image.transpose(axes))
        share, nearness = probability(logits.transpose(0, *np.argsort(axes) + 1)[:, *within(box, outer)])
        return Reading(share, nearness, float((image[within(box, outer)] * (share > 0.5)).max()), likeness)


def patient_axes(grid: Grid) -> tuple[int, ...]:
    """The array's axes that run from foot to head, front to back and side to side: the network knows people best so."""
    if grid.direction == Grid.direction and grid.steps.max() > THICK * np.median(grid.steps):
        return ((0, 1, 2), (1, 0, 2), (2, 1, 0))[grid.steps.argmax()]
    cosines = np.abs(np.reshape(grid.direction, (3, 3)))[::-1, ::-1]
    return max(permutations(range(3)), key=lambda axes: cosines[range(3), axes].sum())
