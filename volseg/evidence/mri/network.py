"""What the network for MRI says of a scan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from volseg.core.volume import Box
from volseg.evidence.networks import WorkingGrid, padded, predict, probability
from volseg.features.coarse import Coarse
from volseg.features.filters import smooth_whole
from volseg.features.resampling import covering, resampled
from volseg.workspace.blocks import BLOCK, Store, Workspace, extent, grown, occupied, overlap, tiles, whole, within

WEIGHTS = Path(__file__).with_name("tissue.onnx")
TISSUES = ("bone", "femoral cartilage", "patellar cartilage", "tibial cartilage", "meniscus")
STRIDE, BRIGHT = 16, 2500.0
"""The network takes sides that are multiples of the first, and the brightest tissue at the second."""
TILE, HALO = (BLOCK, 2 * BLOCK, 2 * BLOCK), 16
"""Working voxels: a tile, which holds whole blocks, and how far round it the network looks."""
SLIVER = BLOCK // 2
"""In a last tile as thin as this the network would see too little."""
PLAIN = 0.73
HEDGED = 1.25
"""The network's share of cartilage is low by about this factor where a plate is thin, unless it touches another."""
BONE_BLUR = 1.0
"""Working voxels. Where the network is in doubt, it leaves pits and spurs that no bone has."""


class Findings(NamedTuple):
    """In bytes on the working grid: each voxel's share of each of `TISSUES`, and whether two bones meet there.

    `plain` counts the voxels that are plainly of each tissue, and `levels` is their mean intensity.
    """

    shares: list[Store]
    nearness: Store
    plain: np.ndarray
    levels: np.ndarray


class Reading(NamedTuple):
    """A box's intensities, and log odds: of the network's outputs, and that the box shows an MRI."""

    image: np.ndarray
    logits: np.ndarray
    likeness: float


@dataclass(frozen=True, eq=False)
class WorkingScan(WorkingGrid):
    """A scan as the network sees it, with the intensities of no signal and of its brightest tissue."""

    darkest: float
    brightest: float

    def read(self, box: Box) -> Reading:
        image = resampled(self.volume.array, outer := padded(box, STRIDE), self.sizes)
        gain = np.float32(BRIGHT / (self.brightest - self.darkest))
        logits, likeness = predict(WEIGHTS, (image - np.float32(self.darkest)) * gain)
        return Reading(image[within(box, outer)], logits[:, *within(box, outer)], likeness)


def search(scan: WorkingScan, body: Coarse, workspace: Workspace) -> Findings:
    """Run the network over the body, and not the air round it."""
    bone, nearness, *others = stores = [workspace.zeros(scan.shape, np.uint8) for _ in range(len(TISSUES) + 1)]
    parts = workspace.map("Finding bone", partial(_search_tile, scan, body, stores), tiles(scan.shape, TILE, SLIVER))
    plain, sums = np.delete(np.sum(parts, axis=0), 1, axis=1)
    return Findings([bone, *others], nearness, plain, sums / plain.clip(1))


def _search_tile(scan: WorkingScan, body: Coarse, stores: list[Store], tile: Box) -> np.ndarray:
    cells = overlap(grown(covering(tile, scan.sizes / body.factors), 2), whole(body.values.shape))
    if not (found := occupied(body.values[cells], cells)):
        return np.zeros((2, len(stores)))
    if min(extent(kept := overlap(covering(grown(found, 2), body.factors / scan.sizes), tile))) <= 0:
        return np.zeros((2, len(stores)))
    reading = scan.read(seen := overlap(grown(kept, HALO), whole(scan.shape)))
    core = within(kept, seen)
    bone = smooth_whole(probability(reading.logits[0]), BONE_BLUR)[core]
    nearness, soft = probability(reading.logits[1][core]), probability(reading.logits[2:, *core])
    shares = [bone, nearness, *soft]
    plain = [reading.image[core][share > PLAIN] for share in shares]
    alone = (soft > 0.25).sum(axis=0, dtype=np.uint8) == 1
    for plate in soft[:-1]:
        plate[alone] = (HEDGED * plate[alone]).clip(max=1)
    for store, share in zip(stores, shares, strict=True):
        values = np.zeros(extent(tile), np.uint8)
        values[within(kept, tile)] = share * 255 + 0.5
        store[tile] = values
    return np.transpose([(len(each), each.sum(dtype=float)) for each in plain])
