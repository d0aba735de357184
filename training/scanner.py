"""What a scanner, an export and an imperfect calibration make of a scene."""

import numpy as np

from training.chance import SIDE, Chance

SOFT_TISSUE = 50.0


def acquired(chance: Chance, image: np.ndarray, voxel: float, already_scanned: bool) -> np.ndarray:
    """Blur, slices and noise, with the voxels brought back to the scene's grid. The thickest axis is the first."""
    pixel = chance.between(0.5, 1.1) if chance.odds(0.8) else chance.scale(1.1, 3.0)
    thickness = max(pixel, chance.scale(0.6, 1.6) if chance.odds(0.6) else chance.between(2, 5))
    blur = chance.between(0.3, 0.8) if chance.odds(0.85) else chance.between(0.8, 1.3)
    if already_scanned:
        blur *= chance.between(0, 1)
        pixel, thickness = (pixel, thickness) if chance.odds(0.35) else (0.5, 0.5)
    sharpening = chance.between(0, 1.2) * chance.odds(0.3)
    noise = chance.field(0.0) + chance.between(0, 1) * chance.field(0.6)
    for axis, size in enumerate((thickness, pixel, pixel)):
        image = _along(image, axis, _response(chance, size / voxel, blur / voxel, sharpening * (axis > 0)))
        noise = _along(noise, axis, _response(chance, size / voxel, 0.3, 0))
    if chance.odds(0.15):  # streaks, as between the shoulders
        noise += (
            _along(chance.field(0.6), int(chance.rng.integers(1, 3)), _gaussian(np.arange(SIDE), 6)) * 3 * noise.std()
        )
    return image + noise * (chance.scale(4, 60) / max(1, pixel / 1.5) / noise.std())


def exported(chance: Chance, image: np.ndarray) -> np.ndarray:
    """Above soft tissue, with more or less mineral, a window, shading, and a scale that is only roughly right."""
    if chance.odds(0.25):
        image = image.clip(
            -chance.scale(100, 700), chance.scale(600, 1500) if chance.odds(0.8) else chance.between(200, 600)
        )
    image = image - (SOFT_TISSUE + chance.rng.normal(0, 18))
    if chance.odds(0.2):
        image += chance.between(0, 30) * chance.field(10)
    image = np.where(image > 0, image * chance.scale(0.6, 1.35), image) if chance.odds(0.5) else image
    return image * chance.scale(0.75, 1.35)


def _response(chance: Chance, size: float, blur: float, sharpening: float) -> np.ndarray:
    """The matrix that samples an axis every `size` voxels, and interpolates it back."""
    places = np.arange(SIDE)
    samples = places if size <= 1 else np.arange(-chance.between(0, size), SIDE + size, size)
    sigma = np.hypot(blur, 0.35 * size)
    taken = (1 + sharpening) * _gaussian(samples, sigma) - sharpening * _gaussian(samples, sigma + 0.6)
    back = (1 - abs(places[:, None] - samples) / max(size, 1)).clip(0)
    return (back @ taken).astype(np.float32)


def _gaussian(samples: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * np.minimum(((samples.clip(0, SIDE - 1)[:, None] - np.arange(SIDE)) / sigma) ** 2, 40))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _along(image: np.ndarray, axis: int, matrix: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.tensordot(matrix, image, (1, axis)), 0, axis)
