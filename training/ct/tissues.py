"""Paints bones, flesh, and all that looks like bone and is not, in Hounsfield units.

`clearance` is the distance to the nearest bone. Lengths are in voxels unless they are divided by `voxel`, its size.
"""

import numpy as np
import torch
from torch import Tensor

from training.chance import Chance, mix, step

AIR = -1000.0


def flesh(chance: Chance, clearance: Tensor, joint: Tensor, voxel: float) -> Tensor:
    """Muscle marbled with fat, cartilage where `joint` is 1, and perhaps lung, sinuses or the skin."""
    fatty = chance.field(chance.either(2.5, 5)) + 0.3 * chance.field(1.3) + chance.between(-2, 1)
    image = mix(chance.between(30, 75), chance.between(-120, -70), step(fatty * chance.between(1, 4)))
    image += chance.between(3, 14) * chance.field(2.5)
    image = mix(image, chance.between(35, 115) + 10 * chance.field(2.5), joint)
    if chance.odds(0.08):  # gas in a worn joint
        image = mix(image, AIR, step(3 * (chance.field(2.5) - 1)) * (joint > 0.9) * step(clearance - 0.7))
    if chance.odds(0.5):
        beyond = torch.minimum(
            chance.ramp() + 4 * chance.field(10) - chance.between(-5, 20), clearance - chance.scale(0.3, 4) / voxel
        )
        vessels = step(4 * (0.25 - torch.hypot(chance.field(2.5), chance.field(2.5)))) * chance.between(600, 1500)
        image = mix(
            image, chance.between(-900, -650) + vessels if chance.odds(0.6) else AIR, step(beyond) * (1 - joint)
        )
    return image


def bone(chance: Chance, depth: Tensor, radius: Tensor, joint: Tensor, voxel: float) -> Tensor:
    """What a bone adds up to in each voxel, at `depth` under its surface. `radius` is half its thickness, in mm."""
    slender = ((9 - radius) / 5).clip(0, 1)
    wall = chance.scale(0.2, 1.3) * torch.exp(0.45 * chance.field(5)) * (1 + chance.between(0.3, 3) * slender)
    spongy = chance.scale(70, 380) * torch.exp(chance.between(0.1, 0.45) * chance.field(5))
    if chance.odds(0.35):  # a shaft: a thick wall round a canal of fat
        shaft = step(chance.field(10) + chance.between(-0.7, 0.7)) * (1 - joint)
        wall, spongy = mix(wall, chance.between(1.5, 6), shaft), mix(spongy, chance.between(-100, 60), shaft)
    wall = mix(wall, chance.scale(0.25, 1.3) * torch.exp(0.3 * chance.field(2.5)), joint)
    spongy = spongy + chance.between(0, 350) * torch.exp(-depth.clip(0) * voxel / chance.between(1, 4)) * (0.3 + joint)
    spongy += (0.25 * spongy.clip(0) + 25) * chance.scale(0.3, 1.8) * chance.field(chance.either(0.6, 1.3))
    if chance.odds(0.4):  # fatty marrow, cysts and islands
        spongy = mix(spongy, chance.between(-90, 50), step(chance.between(1, 3) * (chance.field(5) - 1)))
        spongy += chance.between(0, 700) * step(4 * (chance.field(2.5) - 2.5))
    if chance.odds(0.25):  # the scar of a growth plate, which is no joint
        plate = chance.ramp() + 2 * chance.field(5) - chance.between(-10, 10)
        spongy += chance.between(50, 350) * torch.exp(-(plate**2)) * (1 + 0.5 * chance.field(2.5))
    if chance.odds(0.3):  # holes for vessels
        wall *= step(3 * (1.7 - chance.field(1.3)))
    inside, marrow = step(depth), step(depth - wall / voxel)
    return chance.between(800, 1700) * (inside - marrow) + spongy * marrow


def with_lookalikes(chance: Chance, image: Tensor, clearance: Tensor, voxel: float) -> Tensor:
    """Contrast in bowel, vessels and organs; calcium in soft tissue; the table and a cast."""
    room = clearance - chance.between(0, 3) / voxel
    in_body = step(room) * (image > -250)
    for paint, odds in ((_bowel, 0.35), (_vessel, 0.16), (_organ, 0.12), (_calcium, 0.16)):
        if chance.odds(odds):
            values, share = paint(chance, voxel)
            image = mix(image, values, share * in_body)
    if chance.odds(0.17):
        level = np.array([0, 1, 0]) + chance.rng.normal(0, 0.3, 3) * (0.05, 0, 1) if chance.odds(0.5) else None
        beyond = torch.minimum(
            chance.ramp(level) + chance.between(0, 3) * chance.field(10) - chance.between(-20, 15),
            clearance - 4 / voxel,
        )
        start, width = chance.between(0, 5), chance.scale(1, 8) / voxel
        shell = step(beyond - start) - step(beyond - start - width)
        if chance.odds(0.4):  # a table top is two skins round a core
            shell = torch.maximum(shell, step(width / 2 - abs(beyond - start - width - chance.scale(3, 20))))
        if chance.odds(0.6):  # rails, tubes and cables
            inside = _vessel(chance, voxel)[1] if chance.odds(0.6) else _rail(chance)
            shell = torch.maximum(shell * chance.odds(0.6), inside * step(beyond - 1))
        dense = chance.scale(150, 1300) * (1 + chance.between(0, 0.3) * chance.field(1.3))
        if chance.odds(0.25):  # flesh that reaches past the field of view is brightened towards its edge
            rim = torch.exp(beyond.clip(None, 0) / chance.scale(2, 15)) * step(clearance - 1)
            image, shell = image + chance.scale(200, 1500) * rim, 0 * shell
        image = mix(mix(image, chance.between(AIR, -800), step(beyond)), dense, shell)
    return image


def _rail(chance: Chance) -> Tensor:
    y, x = (abs(chance.places[..., axis] - chance.between(-15, 15)) - chance.scale(2, 10) for axis in (1, 2))
    depth = -torch.maximum(y, x)
    return step(depth) - step(depth - chance.scale(1, 20))


def _bowel(chance: Chance, voxel: float) -> tuple[Tensor, Tensor]:
    blur = chance.either(5, 10)
    depth = (chance.between(0.4, 0.9) - torch.hypot(chance.field(blur), chance.field(blur))) * blur * 1.4
    depth += chance.between(0, 1) * chance.field(1.3)
    contents = (
        chance.scale(130, 900) * torch.exp(0.3 * chance.field(10)) * (1 + chance.scale(0.02, 0.35) * chance.field(1.3))
    )
    if chance.odds(0.6):
        gas = chance.ramp() / 8 + chance.field(5) if chance.odds(0.5) else chance.field(1.3)
        contents = mix(contents, AIR, step(3 * (gas - chance.between(0, 1.5))) * step(depth - chance.between(0, 1.5)))
    return mix(chance.between(30, 90), contents, step(depth)), step(depth + 2 / voxel)


def _vessel(chance: Chance, voxel: float) -> tuple[Tensor, Tensor]:
    away = chance.away(chance.direction()) + chance.field(10)
    depth = chance.scale(3, 17) / voxel - away
    if chance.odds(0.25):
        depth = torch.maximum(depth, 8 * (chance.between(0.1, 0.3) - torch.hypot(chance.field(5), chance.field(5))))
    blood = chance.scale(120, 600) if chance.odds(0.7) else 45.0
    plaque = step(2 * (chance.field(2.5) - chance.between(0, 2.5))) * step(chance.between(0.8, 2) / voxel - depth)
    return mix(blood, chance.between(400, 1300), plaque), step(depth)


def _organ(chance: Chance, voxel: float) -> tuple[Tensor, Tensor]:
    """A bladder or a heart; with a bright rind, a kidney."""
    depth = (chance.field(10) - chance.between(0, 1)) * 14
    if chance.odds(0.5):
        return chance.scale(110, 700) * (1 + 0.05 * chance.field(5)), step(depth)
    rind = chance.between(130, 300)
    medulla = step(depth - chance.between(4, 7) / voxel) * step(3 * (chance.field(2.5) + 0.5))
    return mix(rind, rind * chance.between(0.3, 0.7), medulla), step(depth)


def _calcium(chance: Chance, voxel: float) -> tuple[Tensor, Tensor]:
    specks = chance.field(chance.either(1.3, 2.5)) + 0.7 * chance.field(10)
    return chance.scale(200, 1500) * (1 + 0.2 * chance.field(1.3)), step(3 * (specks - chance.between(2.3, 3.3)))
