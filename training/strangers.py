"""Scenes that are no CT of bone, scaled as if they were: the network also says which of the two it sees."""

import numpy as np

from training.chance import PLACES, Chance, mix, step
from training.sampling import interpolated, placed
from training.scanner import SOFT_TISSUE, acquired


def materials(chance: Chance, solid: np.ndarray) -> np.ndarray:
    """Grains, fibres, foam, machined parts or this `solid`, each of one density, in air or in a matrix."""
    image = np.zeros(solid.shape, np.float32)
    for _ in range(chance.rng.integers(3)):
        air = step(_shapes(chance, solid)) if chance.odds(0.5) else step(chance.ramp() - chance.between(-8, 8))
        image = mix(image, -chance.scale(500, 2000), air)
    for _ in range(chance.rng.integers(1, 4)):
        density = chance.scale(500, 1800) * (1 + chance.between(0, 0.1) * chance.field(10))
        density *= 1 + chance.scale(0.01, 0.12) * chance.field(1.3)
        image = mix(image, density, step(_shapes(chance, solid)))
    if chance.odds(0.2):  # streaks
        image += chance.between(0, 100) * chance.field(2.5)
    if chance.odds(0.2):  # phase contrast
        image += chance.between(0.3, 1.5) * (
            image - sum(np.roll(image, k, axis) for k in (-2, 2) for axis in range(3)) / 6
        )
    if chance.odds(0.1):
        return 1300 * (image > 400).astype(np.float32)
    image = acquired(chance, image + SOFT_TISSUE, chance.scale(0.6, 1.5), False) - SOFT_TISSUE
    return (image + chance.scale(0.3, 150) * chance.field(0.6)).clip(None, chance.scale(1000, 4000))


def _shapes(chance: Chance, solid: np.ndarray) -> np.ndarray:
    """The depth, in voxels, inside some shapes."""
    kind, blur = chance.rng.integers(6), float(chance.rng.choice([1.3, 2.5, 5, 10]))
    if kind == 0:
        return solid
    if kind == 1:
        return blur * (chance.field(blur) - chance.between(-0.3, 2))
    if kind == 2:
        return blur * (chance.between(0.1, 0.6) - np.hypot(chance.field(blur), chance.field(blur)))
    if kind == 3:
        return chance.between(0.3, 2) - max(blur, 5) * abs(chance.field(max(blur, 5)))
    along = chance.ramp()
    away = (
        np.sqrt(((PLACES**2).sum(0) - along**2).clip(0))
        if kind == 4
        else np.maximum(abs(chance.ramp()), abs(chance.ramp()))
    )
    return np.minimum(chance.scale(0.7, 8) - abs(away - chance.between(0, 20)), chance.scale(2, 50) - abs(along))


def mri(chance: Chance, scan: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A part of an MRI, with its contrast changed at random as another sequence would."""
    shape = steps * scan.shape
    places = placed(chance, shape * chance.rng.uniform(0.2, 0.8, 3), chance.scale(0.8, 2), tuple(shape.tolist()))
    image = interpolated(scan[None], places)[0] / 1000
    if chance.odds(0.6):
        image = np.interp(image, [0, 0.15, 0.35, 0.65, 1], [0, *chance.rng.random(4)]).astype(np.float32)
    image = (image + chance.scale(0.005, 0.05) * chance.field(0.6)) * np.exp(0.1 * chance.field(10))
    base = np.percentile(image, chance.scale(1, 70))
    return (image - base) * (chance.scale(600, 1800) / (np.percentile(image, 99.5) - base))
