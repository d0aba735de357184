"""Painted voxels laid over a cut of the tree. They never enter the tree, so no level or seed can move them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from volseg.core.paint import Paint
from volseg.core.seeds import BACKGROUND, Seeds
from volseg.core.volume import Box
from volseg.separate.basins import Basins, Patch
from volseg.separate.cuts import SUREST, Cut, Cuts
from volseg.workspace.blocks import BLOCK, bounds, extent, overlap, within


def painted_over(cuts: Cuts, seeds: Seeds) -> tuple[Cut, Basins]:
    """The cut at the seeds' level with their paint on top, and basins to match: one more for each painted name."""
    cut, basins, painted = cuts.at(seeds.level), cuts.separation.basins, seeds.painted
    if not painted:
        return cut, basins
    used = list(dict.fromkeys(paint.name for paint in painted))
    seeded = set(cut.names)
    names = [BACKGROUND, *cut.names, *(name for name in used if name not in seeded and name != BACKGROUND)]
    number = {name: label for label, name in enumerate(names)}
    label_of = np.r_[cut.labels, [number[name] for name in used]]
    patches = _flattened(painted, {name: len(cut.labels) + k for k, name in enumerate(used)})

    added = len(names) - 1 - len(cut.names)
    voxels = np.r_[0, cut.voxels, np.zeros(added, np.int64)]
    for box, covered, over in patches:
        voxels += np.bincount(label_of[over[covered]], minlength=len(names))
        voxels -= np.bincount(basins.read(box, cut.labels)[covered], minlength=len(names))
    order = np.argsort(-voxels[1:], kind="stable")[: np.count_nonzero(voxels[1:])]
    rank = np.zeros(len(names), np.min_scalar_type(len(order)))
    rank[order + 1] = np.arange(1, len(order) + 1)
    material = max(cuts.separation.scope.wanted, default=0)  # of what is nothing but paint
    materials, survivals = np.r_[cut.materials, np.full(added, material)], np.r_[cut.survivals, np.full(added, SUREST)]
    cut = Cut(rank[label_of], voxels[1:][order], materials[order], survivals[order], [names[k + 1] for k in order])
    return cut, replace(basins, patches=(*basins.patches, *patches))


def _flattened(painted: Sequence[Paint], basin_of: dict[str, int]) -> list[Patch]:
    """One patch for each block that holds paint, with later paint on top."""
    blocks: dict[tuple[int, ...], list[tuple[Box, np.ndarray, int]]] = {}
    for paint in painted:
        mask, box = paint.mask(), paint.box
        for key in product(*(range(s.start // BLOCK * BLOCK, s.stop, BLOCK) for s in box)):
            part = overlap(box, tuple(slice(start, start + BLOCK) for start in key))
            blocks.setdefault(key, []).append((part, mask[within(part, box)], basin_of[paint.name]))
    patches = []
    for parts in blocks.values():
        box = bounds(
            np.array([[(s.start, s.stop - 1) for s in part] for part, _, _ in parts]).swapaxes(1, 2).reshape(-1, 3)
        )
        over = np.zeros(extent(box), np.int32)
        for part, mask, basin in parts:
            over[within(part, box)][mask] = basin
        patches.append(Patch(box, over > 0, over))
    return patches
