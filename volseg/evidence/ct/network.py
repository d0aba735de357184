"""What the network for bone says of a scan that is brought to Hounsfield units."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.evidence.ct.calibration import GreyScale
from volseg.evidence.networks import WorkingGrid, padded, predict, probability
from volseg.features.resampling import resampled
from volseg.workspace.blocks import within

WEIGHTS = Path(__file__).with_name("bone.onnx")
STRIDE = 8
"""The network takes sides that are multiples of this."""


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
        thickest = int(self.volume.grid.steps.round(3).argmax())  # training had thick slices along the first axis
        logits, likeness = predict(WEIGHTS, np.moveaxis(image, thickest, 0))
        share, nearness = probability(np.moveaxis(logits, 1, 1 + thickest)[:, *within(box, outer)])
        return Reading(share, nearness, float((image[within(box, outer)] * (share > 0.5)).max()), likeness)
