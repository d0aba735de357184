"""Examples of CT: a cube cut from a skeleton, real or painted, perhaps broken, and scanned anew."""

from typing import NamedTuple

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from training.chance import Chance, mix, step
from training.ct import tissues
from training.ct.scanner import SOFT_TISSUE, acquired, exported
from training.examples import REACH, Example, centre, ended, meeting
from training.sampling import placed, sampled
from training.skeletons import FAR, NOT_JUDGED, Skeleton

FRAGMENT = 100
"""What a fragment adds to its bone's number, at least."""
NEARNESS = (1.0, 0.15)
"""A thicker sheet between a rib and its vertebra would cut the pedicle beside it."""
SLENDER = 3.0
"""Voxels of half its thickness, below which a bone is mostly blur, and missing it counts for more."""


class Scene(NamedTuple):
    """`depth` is in voxels under a bone's surface, and `nearest` is the nearest bone's number."""

    image: Tensor
    depth: Tensor
    nearest: Tensor


def example(chance: Chance, skeleton: Skeleton, real: bool) -> Example:
    """In Hounsfield units above soft tissue. With `real`, from the skeleton's own scan."""
    voxel = chance.scale(0.95, 1.75) if chance.odds(0.85) else chance.scale(0.7, 2.4)
    setting = chance.rng.choice(["flesh", "dry", "masked"], p=[0.78, 0.08, 0.14])
    lookalikes = {"contrast": 0.7, "table": 0.12} if real and setting == "flesh" else {}
    middle = centre(chance, skeleton, {"joint": 0.55, "bone": 0.4} | lookalikes)
    places = placed(chance, middle, voxel / skeleton.step, skeleton.shape, {10: 1.5})
    nearest, judged = sampled(skeleton.fields["nearest"], places, "nearest"), places.abs().amax(-1) <= 1
    radius = sampled(skeleton.fields["radius"], places)
    if real:
        image, distance = (sampled(skeleton.fields[name], places) for name in ("scan", "first"))
        scene, judged = Scene(image, -distance / voxel, nearest), judged & (nearest != NOT_JUDGED)
    else:
        first, second = (sampled(skeleton.fields[name], places) for name in ("first", "second"))
        scene = _painted(chance, first, second, radius, nearest, voxel)
    for _ in range(2):  # bones are mostly masked to plan the repair of a fracture
        scene = _broken(chance, scene, voxel) if chance.odds(0.45 if setting == "masked" else 0.12) else scene
    scene = _with_implant(chance, scene, voxel) if chance.odds(0.04) else scene

    image, depth, nearest = scene
    if setting == "dry":
        image = SOFT_TISSUE + (image - chance.between(40, 90)).clip(0) * step(depth + chance.between(1, 3))
    elif setting == "flesh":
        image = tissues.with_lookalikes(chance, image, -depth, voxel)
    image = acquired(chance, image, voxel, real, jointless=not len(skeleton.places["joint"]))
    if setting == "masked":
        outline = depth + chance.between(-0.2, 0.9) + chance.field(1.3, chance.between(0, 0.3))
        image = mix(chance.between(20, 70), image + chance.between(0, 50), step(outline))
    for axis, odds in enumerate((0.2, 0.1, 0.1)):
        if chance.odds(odds):
            image, scanned = ended(chance, image, axis)
            judged = judged * scanned

    share, nearness = step(depth), meeting(depth, nearest, NEARNESS)
    mistakable = (image > 150) != (share > 0.5)
    slender = step(SLENDER - radius / voxel) * step(depth + 1.5)
    share_weight = judged * (1 + 1.5 * nearness + mistakable * (3 - 2 * share) + slender * (1 + 4 * share))
    share_weight += judged * 0.5 * ((share > 0.5) & (depth < 1.5))
    nearness_weight = judged * (depth > -REACH) * (1.5 + 2 * nearness + 1.5 * slender)
    return Example.of(exported(chance, image), (share, share_weight), (nearness, nearness_weight))


def _painted(chance: Chance, first: Tensor, second: Tensor, radius: Tensor, nearest: Tensor, voxel: float) -> Scene:
    """Bones grow a little, and are then kept apart by a gap that may be next to nothing."""
    joint = ((chance.between(6, 12) - first.clip(0) - second.clip(0)) / 3).clip(0, 1)
    growth = chance.between(-0.1, 0.5) + chance.field(2.5, chance.between(0, 0.25)) + chance.between(0, 0.8) * joint
    gap = chance.scale(0.6, 3.0) * chance.field(5, 0.35).exp()
    depth = torch.minimum(growth - first, (second - first - gap) / 2 + (first > 3) * FAR) / voxel
    around = tissues.flesh(chance, -depth, joint, voxel)
    return Scene(around * (1 - step(depth)) + tissues.bone(chance, depth, radius, joint, voxel), depth, nearest)


def _broken(chance: Chance, scene: Scene, voxel: float) -> Scene:
    """One bone cracks along a rough plane, and the fragment slips, tilts or is driven in."""
    image, depth, nearest = scene
    central = chance.places.abs().amax(-1) < 0.3 * chance.side
    if not len(inside := ((depth > 0.5) & (depth < 3) & central & (nearest < FRAGMENT)).nonzero()):
        return scene
    spot, normal = tuple(inside[chance.rng.integers(len(inside))].tolist()), chance.direction()
    across = chance.ramp(normal) + chance.field(5, chance.between(0.5, 3)) + chance.field(1.3, chance.between(0, 0.6))
    across = across - across[spot]
    own = (nearest == nearest[spot]) & (depth > -REACH)
    crack = (chance.scale(0.4, 3) * chance.field(5, 0.7).exp() - 0.4) / voxel / 2
    blood = chance.between(20, 80) + chance.field(1.3, 10)
    image = mix(image, blood, own * step(crack - abs(across)) * (2 * crack).clip(0, 1))
    depth = torch.where(own, torch.minimum(depth, abs(across) - crack), depth)

    slip = chance.direction() * chance.between(2, 8) / voxel
    slip -= normal * (slip @ normal - chance.between(-2.5 if chance.odds(0.5) else -0.3, 1))
    hinge = Rotation.from_rotvec(chance.direction() * chance.between(0, 0.4) * chance.odds(0.6)).as_matrix()
    pivot, fragment = chance.places[spot], own & (across > 0)
    turned = ((chance.places - pivot - chance.tensor(slip)) @ chance.tensor(hinge) + pivot).flip(-1) * (2 / chance.side)
    moved_image, moved_depth = sampled(image, turned), sampled(depth, turned)
    moved = sampled(fragment.float(), turned, "nearest") > 0
    # The rest is interpolated too, or blur would give the fragment away.
    nudged = chance.places + chance.tensor(chance.rng.uniform(-0.4, 0.4, 3))
    image = sampled(image, nudged.flip(-1) * (2 / chance.side))
    image, depth = torch.where(fragment, blood, image), torch.where(fragment, -REACH, depth)
    arrives, impacted = moved & (moved_depth >= depth), chance.between(0, 250) * moved * step(moved_depth) * step(depth)
    return Scene(
        torch.where(arrives, moved_image, image) + impacted,
        torch.where(arrives, moved_depth, depth),
        torch.where(arrives, nearest[spot] + FRAGMENT + int(chance.rng.integers(50)), nearest),
    )


def _with_implant(chance: Chance, scene: Scene, voxel: float) -> Scene:
    """A nail or a screw, with its streaks. It counts as bone, from which its density tells it later."""
    image, depth, nearest = scene
    offsets = chance.places - chance.places.view(-1, 3)[(depth - chance.places.abs().amax(-1) / 4).argmax()]
    along = chance.tensor(chance.direction())
    length = offsets @ along
    across = offsets - length[..., None] * along
    metal = torch.minimum(chance.scale(2, 9) / voxel - across.norm(dim=-1), chance.between(10, 50) - abs(length))
    angle = torch.atan2(across[..., 1], across[..., 2])
    streaks = sum((2 * k * angle + chance.between(0, 7)).cos() for k in chance.rng.integers(1, 14, 4).tolist())
    image = image + chance.between(0, 150) * streaks * (metal.clip(None, 0) / 10).exp()
    nearest = torch.where((metal > -REACH) & (metal > depth) & (depth < 0), NOT_JUDGED, nearest)
    image = mix(image, chance.between(3000, 8000), step(metal)).clip(None, 4000)
    return Scene(image, torch.maximum(depth, metal), nearest)
