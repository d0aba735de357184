"""Examples to learn from: a cube cut from a skeleton, real or painted, perhaps broken, and scanned anew."""

from typing import NamedTuple

import numpy as np

from training import tissues
from training.chance import PLACES, SIDE, Chance, mix, step
from training.sampling import interpolated, nearest_value, placed
from training.scanner import SOFT_TISSUE, acquired, exported
from training.skeletons import FAR, NOT_JUDGED, Skeleton

REACH = 2.0
"""Voxels by which bones are grown to find where they meet, so that a false bridge over a gap still crosses a sheet."""
FRAGMENT = 100
"""What a fragment adds to its bone's number, at least."""


class Example(NamedTuple):
    """The image, in Hounsfield units above soft tissue; each voxel's share of bone; its nearness to two bones at once;
    and how much an error counts in each of those.
    """

    image: np.ndarray
    share: np.ndarray
    nearness: np.ndarray
    share_weight: np.ndarray
    nearness_weight: np.ndarray


class Scene(NamedTuple):
    """`depth` is in voxels under a bone's surface, and `nearest` is the nearest bone's number."""

    image: np.ndarray
    depth: np.ndarray
    nearest: np.ndarray


def example(chance: Chance, skeleton: Skeleton, real: bool) -> Example:
    """With `real`, from the skeleton's own scan."""
    voxel = chance.scale(0.95, 1.75) if chance.odds(0.85) else chance.scale(0.7, 2.4)
    places = placed(chance, _centre(chance, skeleton, real), voxel / skeleton.step, skeleton.nearest.shape)
    nearest, judged = nearest_value(skeleton.nearest, places), (abs(places - 0.5) <= 0.5).all(0)
    if real and skeleton.scan is not None:
        (image,), (distance,) = interpolated(skeleton.scan[None], places), interpolated(skeleton.fields[:1], places)
        scene, judged = Scene(image, -distance / voxel, nearest), judged & (nearest != NOT_JUDGED)
    else:
        scene = _painted(chance, interpolated(skeleton.fields, places), nearest, voxel)
    for _ in range(2):
        scene = _broken(chance, scene, voxel) if chance.odds(0.14) else scene
    scene = _with_implant(chance, scene, voxel) if chance.odds(0.04) else scene

    image, depth, nearest = scene
    setting = chance.rng.choice(["flesh", "dry", "masked"], p=[0.78, 0.09, 0.13])
    if setting == "dry":
        image = SOFT_TISSUE + (image - chance.between(40, 90)).clip(0) * step(depth + chance.between(1, 3))
    elif setting == "flesh":
        image = tissues.with_lookalikes(chance, image, -depth, voxel)
    image = acquired(chance, image, voxel, real)
    if setting == "masked":
        outline = depth + chance.between(-0.2, 0.9) + chance.between(0, 0.3) * chance.field(1.3)
        image = mix(chance.between(20, 70), image + chance.between(0, 50), step(outline))

    if chance.odds(0.12):  # the scan ends here, and its last slice is repeated
        axis, last = chance.pick([2, 1, 1]), chance.rng.integers(SIDE // 2, SIDE - 4)
        kept = np.arange(SIDE).clip(*((0, last) if chance.odds(0.5) else (SIDE - last, SIDE)))
        image, judged = image.take(kept, axis), judged & (kept == np.arange(SIDE)).reshape(-1, *[1] * (2 - axis))

    share, nearness = step(depth), _nearness(np.where((depth > -REACH) & (nearest != NOT_JUDGED), nearest, 0))
    mistakable = (image > 150) != (share > 0.5)
    share_weight = judged * (1 + 1.5 * nearness + mistakable + (share > 0.5) * (depth < 1.5) * np.float32(0.5))
    nearness_weight = judged * (depth > -REACH) * (1.5 + 2 * nearness)
    return Example(exported(chance, image), share, nearness, share_weight, nearness_weight)


def _centre(chance: Chance, skeleton: Skeleton, real: bool) -> np.ndarray:
    kinds = skeleton.places[: None if real else 2]
    odds = np.array([0.55, 0.33, 0.3, 0.06])[: len(kinds)] * [min(1, len(places) / 500) for places in kinds]
    choices = chance.rng.choice(kinds[chance.pick(odds.tolist())], 24)
    # Every bone gets a like share of the scenes, or ribs would be lost beside the pelvis.
    bones = skeleton.nearest[tuple(choices.T)]
    return choices[chance.pick((1 / np.bincount(bones)[bones]).tolist())] + chance.rng.normal(0, 6, 3)


def _painted(chance: Chance, fields: np.ndarray, nearest: np.ndarray, voxel: float) -> Scene:
    """Bones grow a little, and are then kept apart by a gap that may be next to nothing."""
    first, second, radius = fields
    joint = ((chance.between(6, 12) - first.clip(0) - second.clip(0)) / 3).clip(0, 1)
    growth = chance.between(-0.1, 0.5) + chance.between(0, 0.25) * chance.field(2.5) + chance.between(0, 0.8) * joint
    gap = chance.scale(0.6, 3.0) * np.exp(0.35 * chance.field(5))
    depth = np.minimum(growth - first, (second - first - gap) / 2 + (first > 3) * np.float32(FAR)) / voxel
    around = tissues.flesh(chance, -depth, joint, voxel)
    return Scene(around * (1 - step(depth)) + tissues.bone(chance, depth, radius, joint, voxel), depth, nearest)


def _broken(chance: Chance, scene: Scene, voxel: float) -> Scene:
    """One bone cracks along a rough plane, and the fragment slips or is driven in."""
    image, depth, nearest = scene
    inside = np.flatnonzero((depth > 0.5) & (depth < 3) & (abs(PLACES).max(0) < 14) & (nearest < FRAGMENT))
    if not len(inside):
        return scene
    spot, normal = chance.rng.choice(inside), chance.direction()
    across = chance.ramp(normal) + chance.between(0.5, 3) * chance.field(5) + chance.between(0, 0.6) * chance.field(1.3)
    across -= across.flat[spot]
    own = (nearest == nearest.flat[spot]) & (depth > -REACH)
    crack = (chance.scale(0.6, 3) * np.exp(0.7 * chance.field(5)) - 0.4) / voxel / 2
    blood = chance.between(20, 80) + 10 * chance.field(1.3)
    image = mix(image, blood, own * step(crack - abs(across)) * (2 * crack).clip(0, 1))
    depth = np.where(own, np.minimum(depth, abs(across) - crack), depth)

    slip = chance.direction() * chance.between(2, 7) / voxel
    slip = np.round(slip - normal * (slip @ normal - chance.between(-2.5 if chance.odds(0.5) else -0.3, 1))).astype(int)
    origin = np.ix_(*((np.arange(SIDE) - k).clip(0, SIDE - 1) for k in slip))
    fragment = own & (across > 0)
    left = np.where(fragment, blood, image), np.where(fragment, -REACH, depth)
    arrives = fragment[origin] & (depth[origin] >= left[1])
    impacted = chance.between(0, 250) * fragment[origin] * step(depth[origin]) * step(left[1])
    return Scene(
        np.where(arrives, image[origin], left[0]) + impacted,
        np.where(arrives, depth[origin], left[1]),
        np.where(arrives, nearest.flat[spot] + FRAGMENT + chance.rng.integers(50), nearest).astype(np.uint8),
    )


def _with_implant(chance: Chance, scene: Scene, voxel: float) -> Scene:
    """A nail or a screw, with its streaks. It counts as bone, from which its density tells it later."""
    image, depth, nearest = scene
    along, through = chance.direction(), PLACES.reshape(3, -1)[:, np.argmax(depth - abs(PLACES).max(0) / 4)]
    offsets = PLACES - through[:, None, None, None]
    length = np.tensordot(along, offsets, 1)
    away = np.sqrt(((offsets**2).sum(0) - length**2).clip(0))
    metal = np.minimum(chance.scale(2, 9) / voxel - away, chance.between(10, 50) - abs(length))
    angle = np.arctan2(offsets[1] - length * along[1], offsets[2] - length * along[2])
    streaks = sum(np.cos(2 * k * angle + chance.between(0, 7)) for k in chance.rng.integers(1, 14, 4).tolist())
    image = image + chance.between(0, 150) * streaks * np.exp(metal.clip(None, 0) / 10)
    nearest = np.where((metal > -REACH) & (metal > depth) & (depth < 0), np.uint8(NOT_JUDGED), nearest)
    return Scene(
        mix(image, chance.between(3000, 8000), step(metal)).clip(None, 4000), np.maximum(depth, metal), nearest
    )


def _nearness(labels: np.ndarray) -> np.ndarray:
    """1 within a voxel of two bones, falling to 0 at four."""
    # With 0 wrapped round to 255, the least and the greatest number in reach are both a bone's.
    reached = np.stack([labels, -labels])
    nearness = np.zeros(labels.shape, np.float32)
    for value, diagonal in ((0.4, True), (0.45, False), (0.15, False)):
        before = reached.copy()
        for axis in (1, 2, 3):
            source, target = (np.moveaxis(a, axis, 0) for a in (reached.copy() if diagonal else before, reached))
            np.maximum(target[1:], source[:-1], out=target[1:])
            np.maximum(target[:-1], source[1:], out=target[:-1])
        nearness += np.float32(value) * (reached[0] != -reached[1])
    return nearness
