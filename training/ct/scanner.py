"""What a CT scanner, an export and an imperfect calibration make of a scene."""

import numpy as np
import torch
from torch import Tensor

from training.chance import Chance
from training.scanner import resolved

SOFT_TISSUE = 50.0


def acquired(chance: Chance, image: Tensor, voxel: float, already_scanned: bool, jointless: bool = False) -> Tensor:
    """Blur, slices and noise. Slices mostly lie across the first axis, and far apart only where no joint is lost."""
    pixel = chance.between(0.5, 1.1) if chance.odds(0.58) else chance.between(1.1, 3.5)
    thickness = max(pixel, chance.scale(0.6, 1.6) if chance.odds(0.48) else chance.between(2, 5.5))
    blur = chance.between(0.3, 0.8) if chance.odds(0.85) else chance.between(0.8, 1.3)
    if already_scanned:
        blur *= chance.between(0, 1)
        pixel, thickness = (pixel, thickness) if chance.odds(0.35) else (0.5, 0.5)
    filled = 1.0
    if jointless and chance.odds(0.6):
        pixel, thickness, filled = 0.5, chance.between(4, 9), chance.between(0.3, 1)
    sharpening = chance.between(0, 1.2) * chance.odds(0.3)
    noise = chance.field(0.0) + chance.field(0.6, chance.between(0, 1))
    across = chance.pick([0.88, 0.06, 0.06])
    for axis, size in enumerate(np.roll((thickness, pixel, pixel), across).tolist()):
        image = resolved(chance, image, axis, size / voxel, blur / voxel, sharpening * (axis != across), filled)
        noise = resolved(chance, noise, axis, size / voxel, 0.3)
    if chance.odds(0.15):  # streaks, as between the shoulders
        noise = noise + resolved(chance, chance.field(0.6), int(chance.rng.integers(1, 3)), 1, 6) * 3 * noise.std()
    return image + noise * (chance.scale(4, 60) / max(1, pixel / 1.5) / noise.std())


def exported(chance: Chance, image: Tensor) -> Tensor:
    """Above soft tissue, with more or less mineral, a window, shading, and a scale that is only roughly right."""
    if chance.odds(0.25):
        top = chance.scale(600, 1500) if chance.odds(0.65) else chance.scale(190, 600)
        image = image.clip(-chance.scale(100, 700), top)
    image = image - (SOFT_TISSUE + chance.rng.normal(0, 18))
    if chance.odds(0.2):
        image += chance.field(10, chance.between(0, 30))
    image = torch.where(image > 0, image * chance.scale(0.6, 1.35), image) if chance.odds(0.5) else image
    return image * chance.scale(0.75, 1.35)
