"""Whole knees. Each CT ends near its joint, so a thigh and a shank are joined; an atlas lends them their cartilage.

All lie on one grid of millimetres, with the joint in its middle, and with up, front and the outer side along its axes.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from training.made_up import rod
from training.sampling import sampled
from training.skeletons import FAR, Skeleton, signed_distance

SHAPE = (232, 168, 168)
HALF = np.array(SHAPE) / 2
FEMUR, TIBIA, FIBULA, PATELLA = range(1, 5)
ATLAS_BONES = (7, 8, 9, 10)
PLATES = {"femoral": (FEMUR, (3,)), "patellar": (PATELLA, (6,)), "tibial": (TIBIA, (4, 5))}
"""Each cartilage's bone, and its numbers in the atlas."""
MENISCI = (1, 2)
BANDS = {
    "tendon": [
        (2.4, 5.0, [(PATELLA, 70, 112, 82), (TIBIA, 8, 89, 98)]),  # patellar
        (3.8, 4.0, [(PATELLA, 98, 108, 82), (FEMUR, 150, 108, 86)]),  # of the quadriceps
        (4.2, 1.0, [(TIBIA, 31, 43, 72), (FEMUR, 50, 49, 68), (FEMUR, 56, 66, 60)]),  # posterior cruciate
        (2.3, 1.0, [(FEMUR, 62, 62, 109), (TIBIA, 28, 32, 117)]),  # lateral collateral
        (1.8, 1.0, [(FEMUR, 66, 66, 30), (TIBIA, 34, 64, 37), (TIBIA, 5, 66, 56)]),  # medial collateral
    ],
    "cruciate": [(4.3, 1.0, [(TIBIA, 42, 74, 75), (FEMUR, 64, 55, 79)])],  # the anterior one, which is paler
    "pouch": [(1.0, 18.0, [(FEMUR, 90, 97, 80), (FEMUR, 122, 96, 83)])],
}
"""The radius of each, how much wider it is sideways, and its path: points of the atlas, each moving with a bone."""


class Limb(NamedTuple):
    """Labels, from `FEMUR` to `PATELLA` and on; the CT; and where the joint lay in its file, in millimetres."""

    labels: np.ndarray
    ct: np.ndarray
    joint: np.ndarray


def upright(
    labels: np.ndarray, ct: np.ndarray, steps: np.ndarray, numbers: tuple[int, ...], signs: tuple[int, ...]
) -> Limb:
    """On the common grid. The labels in `numbers` are numbered from 1, and `signs` mirror the axes."""
    femur = np.argwhere(labels == numbers[0]) * steps + steps / 2
    joint = femur[femur[:, 0] < femur[:, 0].min() + 10].mean(0)
    joint[0] = femur[:, 0].min()
    places = ((joint + _voxels() * signs) / (steps * labels.shape) * 2 - 1)[..., ::-1].astype(np.float32)
    at, result = torch.from_numpy(places), np.zeros(SHAPE, np.uint8)
    for new, number in enumerate(numbers, 1):
        share = ndimage.gaussian_filter((labels == number).astype(np.float32), 0.3 * steps.max() / steps)
        result[sampled(torch.from_numpy(share), at, beyond="zeros").numpy() > 0.5] = new
    return Limb(result, sampled(torch.from_numpy(ct.astype(np.float32)), at).numpy(), joint)


def knee(thigh: Limb, shank: Limb, atlas: Limb) -> Skeleton:
    """With `atlas` for all three, the atlas's own knee, with no flesh."""
    labels, ct, height = thigh.labels.copy(), None, _voxels()[..., 0]
    if thigh is not atlas:
        near_joint = [(labels == bone) & (abs(height + 5) < 14) for bone in (FEMUR, TIBIA)]
        warp = _fitted([(_surface(labels == k) & near, shank.labels == k) for k, near in enumerate(near_joint, 1)])
        labels[labels == TIBIA] = 0
        for bone in (TIBIA, FIBULA):
            labels[(_pulled(shank.labels == bone, warp) > 0.5) & (labels == 0)] = bone
        upper = ((height + 2) / 10).clip(0, 1)
        ct = upper * thigh.ct + (1 - upper) * _pulled(shank.ct, warp)
    skeleton = Skeleton.from_labels(labels * (labels <= PATELLA), np.ones(3), ct)

    warps = {}
    for name, (bone, numbers) in PLATES.items():
        own, lent = labels == bone, atlas.labels == bone
        warps[bone] = _fitted([(_surface(own) & (height > -30) & (height < 65), lent)], bone == PATELLA)
        plate = signed_distance(np.isin(atlas.labels, [_renumbered(k) for k in numbers]), blur=1.5)
        skeleton.add(**{name: _pulled(plate, warps[bone]), f"under {name}": signed_distance(own, blur=1.3)})
    menisci = ndimage.maximum_filter(np.isin(atlas.labels, [_renumbered(k) for k in MENISCI]), (13, 1, 1))
    skeleton.add(meniscus=_pulled(signed_distance(menisci, blur=1.5), warps[TIBIA]))

    def moved(bone: int, *point: float) -> list[float]:
        gaps = (warps[bone][::2, ::2, ::2] - torch.from_numpy(point - atlas.joint).float()).norm(dim=-1)
        return [2.0 * int(k) for k in np.unravel_index(int(gaps.argmin()), gaps.shape)[::-1]]

    axes = np.ogrid[tuple(map(slice, SHAPE))][::-1]
    for name, bands in BANDS.items():
        distance = np.full(SHAPE, FAR, np.float32)
        for radius, wide, path in bands:
            for start, end in pairwise(moved(*point) for point in path):
                distance = np.minimum(distance, rod([a.astype(np.float32) for a in axes], start, end, radius, wide))
        skeleton.add(**{name: distance})
    plates = np.minimum.reduce([skeleton[name] for name in PLATES])
    skeleton.places["cartilage"] = skeleton.among((plates < 0) & (skeleton["first"] < 3))
    return skeleton


def atlas_limb(labels: np.ndarray, steps: np.ndarray) -> Limb:
    """With its shafts drawn out to the ends of the grid. Its first and last slices are partly empty."""
    added, numbers = round(HALF[0] / steps[0]), (*ATLAS_BONES, *range(1, ATLAS_BONES[0]))
    labels = np.pad(labels[2:-2], [(added + 2, added), (0, 0), (0, 0)], "edge")
    limb = upright(labels, labels, steps, numbers, (1, 1, 1))
    return limb._replace(joint=limb.joint - (added * steps[0], 0, 0))


def _renumbered(number: int) -> int:
    return number + len(ATLAS_BONES)


def _voxels() -> np.ndarray:
    return np.moveaxis(np.indices(SHAPE, np.float32), 0, -1) + (0.5 - HALF).astype(np.float32)


def _surface(mask: np.ndarray) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask)


def _places(millimetres: Tensor) -> Tensor:
    return (millimetres / torch.from_numpy(HALF).float()).flip(-1)


def _pulled(field: np.ndarray, warp: Tensor) -> np.ndarray:
    return sampled(torch.from_numpy(field.astype(np.float32)), _places(warp)).numpy()


def _fitted(pairs: list[tuple[np.ndarray, np.ndarray]], centred: bool = False) -> Tensor:
    """Where each voxel lies in another limb: a smooth map that brings the surface of each pair onto its solid."""
    voxels = torch.from_numpy(_voxels())
    points = [voxels[torch.from_numpy(surface)][::5] for surface, _ in pairs]
    distances = [torch.from_numpy(signed_distance(solid)) + 0.5 for _, solid in pairs]
    middle = torch.cat(points).mean(0)
    start = voxels[torch.from_numpy(pairs[0][1])].mean(0) - middle if centred else torch.zeros(3)
    strain, shift, bend = (torch.zeros(shape, requires_grad=True) for shape in ((3, 3), (3,), (3, 12, 9, 9)))

    def warped(places: Tensor) -> Tensor:
        bent = torch.stack([sampled(along, _places(places)) for along in bend], -1)
        return places + start + 30 * shift + (places - middle) @ strain + 10 * bent

    adam = torch.optim.Adam([strain, shift, bend], 0.01)
    for round_ in range(240):
        misses = torch.cat(
            [sampled(d, _places(warped(p[None, None]))).ravel() for p, d in zip(points, distances, strict=True)]
        )
        stretch = ((torch.eye(3) + strain) @ (torch.eye(3) + strain).T - torch.eye(3)).square().sum()
        stiffness = 3 if round_ > 150 else 1000  # rigid first
        loss = (
            (misses.square() / 2).log1p().mean()
            + 2 * stretch
            + stiffness * sum(bend.diff(dim=k).square().mean() for k in (1, 2, 3)) * 10
        )
        adam.zero_grad()
        loss.backward()
        adam.step()
    with torch.no_grad():
        return warped(voxels)
