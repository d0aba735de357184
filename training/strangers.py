"""Scenes that are not of a network's kind, scaled as if they were: a network also says which of the two it sees."""

import torch
from torch import Tensor

from training.chance import Chance, mix, step
from training.ct.scanner import SOFT_TISSUE, acquired
from training.scanner import resolved


def materials(chance: Chance, solid: Tensor) -> Tensor:
    """Grains, fibres, foam, machined parts or this `solid`, each of one density, in air or in a matrix."""
    image = torch.zeros_like(solid)
    for _ in range(chance.rng.integers(3)):
        air = step(_shapes(chance, solid)) if chance.odds(0.5) else step(chance.ramp() - chance.between(-8, 8))
        image = mix(image, -chance.scale(500, 2000), air)
    for _ in range(chance.rng.integers(1, 4)):
        density = chance.scale(500, 1800) * (1 + chance.between(0, 0.1) * chance.field(10))
        density *= 1 + chance.scale(0.01, 0.12) * chance.field(1.3)
        image = mix(image, density, step(_shapes(chance, solid)))
    if chance.odds(0.3):  # a cupped core
        radius = chance.away(chance.direction()) / chance.between(25, 70)
        image = mix(
            image.amin(),
            image + (image - image.amin()) * chance.between(0, 0.8) * (radius**2 - 1) / 2,
            step(40 * (1 - radius)),
        )
    if chance.odds(0.2):  # streaks
        image += chance.between(0, 100) * chance.field(2.5)
    if chance.odds(0.2):  # phase contrast
        image += chance.between(0.3, 1.5) * (image - sum(image.roll(k, axis) for k in (-2, 2) for axis in range(3)) / 6)
    if chance.odds(0.1):
        return 1300 * (image > 400).float()
    image = acquired(chance, image + SOFT_TISSUE, chance.scale(0.6, 1.5), False) - SOFT_TISSUE
    return (image + chance.scale(0.3, 250) * chance.field(0.6)).clip(None, chance.scale(1000, 4000))


def _shapes(chance: Chance, solid: Tensor) -> Tensor:
    """The depth, in voxels, inside some shapes."""
    kind, blur = chance.rng.integers(6), chance.either(1.3, 2.5, 5, 10)
    if kind == 0:
        return solid
    if kind == 1:
        return blur * (chance.field(blur) - chance.between(-0.3, 2))
    if kind == 2:
        return blur * (chance.between(0.1, 0.6) - torch.hypot(chance.field(blur), chance.field(blur)))
    if kind == 3:
        return chance.between(0.3, 2) - max(blur, 5) * abs(chance.field(max(blur, 5)))
    along = chance.ramp(direction := chance.direction())
    away = chance.away(direction) if kind == 4 else torch.maximum(abs(chance.ramp()), abs(chance.ramp()))
    return torch.minimum(chance.scale(0.7, 8) - abs(away - chance.between(0, 20)), chance.scale(2, 50) - abs(along))


def texture(chance: Chance) -> Tensor:
    """A few phases of about 1, each with a grain of its own, as in a weave, a rock, wood or food."""

    def grain(*blurs: float) -> Tensor:
        noise = resolved(
            chance, chance.field(chance.either(*blurs)), int(chance.rng.integers(3)), 1, chance.scale(0.3, 15)
        )
        return noise / noise.std()

    image = torch.zeros_like(chance.ramp())
    for _ in range(chance.rng.integers(1, 5)):
        phase = chance.between(0.3, 1) + chance.scale(0.01, 0.3) * grain(0.6, 1.3, 2.5, 5)
        image = mix(image, phase, step((grain(1.3, 2.5, 5, 10) + chance.between(-1, 1)) * chance.scale(0.7, 8)))
    image = image * chance.field(25, chance.between(0, 0.2)).exp()
    return image + chance.field(chance.either(0.0, 0.6), chance.scale(0.005, 0.2))


def brain(chance: Chance) -> Tensor:
    """In signals up to 1: a folded rind round a core, with fluid in its folds, and perhaps a skull and a scalp."""
    radius = chance.between(45, 85)
    middle = chance.tensor(chance.direction() * chance.between(0, radius))
    depth = radius - (chance.places - middle).norm(dim=-1) + chance.field(25, 3)
    folds = abs(chance.field(5, 7) + chance.field(2.5, 1)) + (depth - chance.between(15, 30)).clip(0) / 2
    folds = torch.minimum(folds, depth)
    low, high = ((0.1, 0.45, 0.85), (0.35, 0.8, 1.0)) if chance.odds(0.5) else ((0.1,) * 3, (1.0,) * 3)
    fluid, grey, white = map(chance.between, low, high)
    image = mix(grey, white, step((folds - chance.between(2, 4)) / chance.scale(1, 8)))
    image = mix(image, grey, step((chance.field(10) - 1) * 3) * step(depth - 35))
    image = image * (1 + chance.field(5, chance.between(0, 0.08)))
    ventricles = step((chance.field(10) - chance.between(0.8, 2)) * 10) * step(depth - 30)
    image = mix(image, fluid, torch.maximum(step(chance.between(0, 1) - folds), ventricles))
    image = image * step(depth + 1)
    if chance.odds(0.4):  # a mean of many heads
        for axis in range(3):
            image = resolved(chance, image, axis, 1, chance.between(0.6, 1.8))
    if chance.odds(0.5):
        diploe, scalp = step(1.5 - abs(depth + 5)), step(chance.between(2, 4) - abs(depth + 12))
        image += chance.between(0, 0.8) * diploe + chance.between(0.3, 1) * scalp
    return image
