"""What a coil, a sequence's slices and an export make of a scene."""

import torch
from torch import Tensor

from training.chance import Chance, mix
from training.scanner import resolved

BRIGHT = 2500.0
"""What the network is given for the brightest tissue of a scan."""


def combined(chance: Chance, water: Tensor, fat: Tensor) -> Tensor:
    """Fat is displaced along the readout, and in some sequences it is out of phase."""
    shift, axis = chance.between(-1, 1) * chance.either(0.3, 1, 1.6), int(chance.rng.integers(3))
    whole = int(shift // 1)
    fat = torch.lerp(fat.roll(whole, axis), fat.roll(whole + 1, axis), shift - whole)
    return water - fat if chance.odds(0.06) else water + fat


def acquired(chance: Chance, image: Tensor, voxel: float, already_scanned: bool = False) -> Tensor:
    """From signals up to about 1. Slices are mostly sagittal, which is across the last axis."""
    pixel = chance.between(0.3, 0.9) if chance.odds(0.7) else chance.scale(0.9, 2.1)
    thickness = max(pixel, chance.scale(0.6, 2) if chance.odds(0.35) else chance.between(2.5, 5.5))
    if already_scanned and chance.odds(0.7):
        pixel = thickness = 0.5
    sizes = [pixel / voxel] * 3
    sizes[across := chance.pick([0.22, 0.18, 0.6])] = thickness / voxel
    blur, sharpening = chance.between(0.1, 0.6) / voxel, chance.between(0, 1) * chance.odds(0.3)

    coil = chance.field(25, chance.between(0, 0.25))
    if chance.odds(0.4):  # a surface coil
        coil += chance.ramp() * (chance.between(0, 1.8) / chance.side)
    if chance.odds(0.15):  # the end of the coil, or of the slab
        coil -= ((chance.ramp() - chance.between(0.2, 0.5) * chance.side) / chance.scale(6, 30)).clip(0) ** 2
    image = image * coil.exp()
    if chance.odds(0.15):  # a ghost, or a wrap
        image = image + chance.between(0, 0.12) * image.roll(int(chance.rng.integers(chance.side)), (across + 1) % 3)
    noise = chance.field(0.0)
    for axis, size in enumerate(sizes):
        image = resolved(chance, image, axis, size, blur, sharpening * (axis != across))
        noise = resolved(chance, noise, axis, size, 0.2)
    if chance.odds(0.15):  # interleaved slices differ
        stripes = resolved(chance, chance.field(0.0, chance.between(0, 0.15)), across, sizes[across], 0.2)
        image = image * (1 + stripes.movedim(across, 0)[:, 0, 0].view(-1, *[1] * (2 - across)))
    deviation = chance.scale(0.002, 0.07) * (0.5 if already_scanned else 1)
    image = (image + noise * (deviation / noise.std())).square().add_((deviation * chance.between(0, 2)) ** 2).sqrt()
    image = image ** chance.scale(0.8, 1.25) - deviation * chance.between(0, 1)
    brightest = image.ravel()[::97].quantile(0.995).clip(0.3)
    if chance.odds(0.1):
        image = image.clip(None, brightest * chance.between(0.7, 1))
    return image * (BRIGHT * (chance.scale(0.6, 1.2) if chance.odds(0.75) else chance.scale(0.2, 0.6)) / brightest)


def recoloured(chance: Chance, image: Tensor) -> Tensor:
    """A T1 scan, in signals up to 1, with the contrast of muscle and fat changed as another sequence would."""
    if chance.odds(0.55):
        return image
    muscle, fat = chance.between(0.25, 0.4), chance.between(0.7, 0.9)
    new_muscle = chance.between(0.1, 0.8)
    new_fat = chance.between(0.05, 0.3) if new_muscle > 0.4 else chance.between(0.6, 1)
    return mix(
        new_muscle * (image / muscle).clip(None, 1),
        new_fat * image / fat,
        ((image - muscle) / (fat - muscle)).clip(0, 1),
    )
