"""Runs the networks that `training/` makes, on cubic working voxels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from volseg.core.volume import Box, Volume
from volseg.features.resampling import covering, resampled
from volseg.workspace.blocks import Store, extent, grown, occupied, overlap, whole


@dataclass(frozen=True, eq=False)
class WorkingGrid:
    """Cubes over a scan, whose edge is `step` in the scan's own unit."""

    volume: Volume
    step: float

    @property
    def sizes(self) -> np.ndarray:
        """A working voxel in voxels of the scan, along z, y, x."""
        return self.step / self.volume.grid.steps

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.ceil(self.volume.grid.shape / self.sizes).astype(int).tolist())

    def cubes(self, voxels: np.ndarray, count: int, side: int) -> list[Box]:
        """Round so many of some voxels (n, 3) of the scan."""
        middles = voxels[((np.arange(count) + 0.5) * len(voxels) / count).astype(int)] if len(voxels) else voxels
        sides = np.minimum(side, self.shape)
        starts = (middles / self.sizes - sides / 2).astype(int).clip(0, self.shape - sides)
        return [tuple(map(slice, start.tolist(), (start + sides).tolist())) for start in starts]

    def near(self, share: Store, box: Box) -> Box | None:
        """The part of a box of the scan in which a share, in bytes on the working grid, may exceed a quarter."""
        cells = overlap(grown(covering(box, 1 / self.sizes), 1), whole(self.shape))
        found = occupied(share[cells] > 255 // 4, cells)
        near = found and overlap(covering(grown(found, 1), self.sizes), box)
        return near if near and min(extent(near)) > 0 else None

    def on_scan(self, share: Store, box: Box) -> np.ndarray:
        """Such a share in a box of the scan, from 0 to 1."""
        return resampled(share, box, 1 / self.sizes) / np.float32(255)

    def nearness(self, meeting: Store, box: Box, plain: float) -> np.ndarray:
        """The cue in a box of the scan. A network hedges where bones meet, so `plain` is already likely a joint."""
        return 1 - np.exp(-np.square(self.on_scan(meeting, box) / np.float32(plain)))


def padded(box: Box, stride: int) -> Box:
    """Grown until its sides are multiples of `stride`, which a network needs."""
    spare = [-n % stride for n in extent(box)]
    return tuple(slice(s.start - k // 2, s.stop + k - k // 2) for s, k in zip(box, spare, strict=True))


def predict(weights: Path, image: np.ndarray) -> tuple[np.ndarray, float]:
    """The log odds of each output (outputs, z, y, x), and those that the image is of the network's kind."""
    logits, likeness = _session(weights).run(None, {"image": image[None, None]})
    return logits[0], likeness.item()


def probability(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


@cache
def _session(weights: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # blocks have the threads, and so the result does not depend on their number
    options.enable_cpu_mem_arena = False  # or it would keep its largest buffers for good
    return onnxruntime.InferenceSession(weights.read_bytes(), options, ["CPUExecutionProvider"])
