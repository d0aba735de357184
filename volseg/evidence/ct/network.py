"""Runs the network that `training/` makes, on a scan brought to Hounsfield units and to cubic voxels."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.evidence.ct.calibration import GreyScale
from volseg.features.resampling import resampled
from volseg.workspace.blocks import extent, within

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


class WorkingScan(NamedTuple):
    """A scan as the network sees it. The edge of a working voxel is `step`, in the scan's own unit."""

    volume: Volume
    grey: GreyScale
    step: float

    @property
    def sizes(self) -> np.ndarray:
        """A working voxel in voxels of the scan, along z, y, x."""
        return self.step / self.volume.grid.steps

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.ceil(self.volume.grid.shape / self.sizes).astype(int).tolist())

    def read(self, box: Box) -> Reading:
        spare = [-n % STRIDE for n in extent(box)]
        outer = tuple(slice(s.start - k // 2, s.stop + k - k // 2) for s, k in zip(box, spare, strict=True))
        image = resampled(self.volume.array, outer, self.sizes)
        image -= self.grey.medium
        image *= self.grey.gain
        thickest = int(self.volume.grid.steps.round(3).argmax())  # training had thick slices along the first axis
        logits, likeness = _session().run(None, {"image": np.moveaxis(image, thickest, 0)[None, None]})
        share, nearness = 0.5 + 0.5 * np.tanh(0.5 * np.moveaxis(logits[0], 1, 1 + thickest)[:, *within(box, outer)])
        return Reading(share, nearness, float((image[within(box, outer)] * (share > 0.5)).max()), likeness.item())


@cache
def _session() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # blocks have the threads, and so the result does not depend on their number
    options.enable_cpu_mem_arena = False  # or it would keep its largest buffers for good
    return onnxruntime.InferenceSession(WEIGHTS.read_bytes(), options, ["CPUExecutionProvider"])
