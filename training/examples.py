"""What scenes of CT and of MRI share: where they are cut, how a scan ends, and what is to be learnt of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.chance import Chance
from training.skeletons import NOT_JUDGED, Skeleton

REACH = 2.0
"""Voxels by which bones are grown to find where they meet, so that a false bridge over a gap still crosses a sheet."""


class Example(NamedTuple):
    """An image; its `targets` (outputs, z, y, x) and how much an error counts in each; and whether it is of the kind.

    The first two outputs are each voxel's share of bone, and its nearness to two bones at once.
    """

    image: Tensor
    targets: Tensor
    weights: Tensor
    of_the_kind: Tensor

    @classmethod
    def of(cls, image: Tensor, *outputs: tuple[Tensor, Tensor]) -> "Example":
        targets, weights = (torch.stack(fields).half() for fields in zip(*outputs, strict=True))
        return cls(image[None], targets, weights, image.new_ones(1))


def centre(chance: Chance, skeleton: Skeleton, odds: dict[str, float]) -> np.ndarray:
    """A voxel for a scene's middle, with the `odds` of each kind of place."""
    weights = [odds.get(kind, 0) * min(1, len(places) / 500) for kind, places in skeleton.places.items()]
    choices = chance.rng.choice(list(skeleton.places.values())[chance.pick(weights)], 24)
    # Every bone gets a like share of the scenes, or ribs would be lost beside the pelvis.
    bones = choices[:, 3]
    return choices[chance.pick((1 / np.bincount(bones)[bones]).tolist()), :3] + chance.rng.normal(0, chance.side / 8, 3)


def ended(chance: Chance, image: Tensor, axis: int, both: bool = False) -> tuple[Tensor, Tensor]:
    """The scan ends within the scene, and its last slice is repeated. Also which voxels were scanned."""
    side = chance.side
    first, last = (chance.rng.integers(side // 12, side // 3 if both else side // 2 + 4, size=2) * (1, -1)) + (0, side)
    limits = (first, last) if both else (0, last) if chance.odds(0.5) else (first, side)
    kept = np.arange(side).clip(*limits)
    scanned = chance.tensor(kept == np.arange(side)).view(-1, *[1] * (2 - axis))
    return image.index_select(axis, chance.tensor(kept).long()), scanned


def meeting(depth: Tensor, nearest: Tensor, rings: tuple[float, ...]) -> Tensor:
    """Each voxel's nearness to two bones at once, which is `rings` at one, two, ... voxels from where they meet.

    `depth` is in voxels under the `nearest` bone's surface.
    """
    labels = (nearest * ((depth > -REACH) & (nearest != NOT_JUDGED))).byte()
    # With 0 wrapped round to 255, the least and the greatest number in reach are both a bone's.
    reached, nearness = torch.stack([labels, -labels]), torch.zeros_like(depth)
    for ring, value in enumerate(rings):
        before = reached.clone()
        for axis in (1, 2, 3):
            source, target = (a.movedim(axis, 0) for a in (reached.clone() if ring == 0 else before, reached))
            target[1:].clamp_(min=source[:-1])
            target[:-1].clamp_(min=source[1:])
        nearness.clamp_(min=value * (reached[0] != -reached[1]))
    return nearness
