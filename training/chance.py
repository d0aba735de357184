"""Random numbers, and random fields of a scene's size at next to no cost."""

from functools import cache

import numpy as np
from scipy import ndimage

SIDE = 48
"""Voxels along a scene's edge."""
PLACES = np.indices((SIDE,) * 3, np.float32) - (SIDE - 1) / 2
"""Of each voxel, about the scene's middle."""


class Chance:
    """Numbers are Python's own floats, so that arrays stay in single precision."""

    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def odds(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def scale(self, low: float, high: float) -> float:
        """Even in the logarithm."""
        return low * (high / low) ** self.rng.random()

    def pick(self, weights: list[float]) -> int:
        return int(self.rng.choice(len(weights), p=np.divide(weights, sum(weights))))

    def direction(self) -> np.ndarray:
        vector = self.rng.standard_normal(3, np.float32)
        return vector / np.linalg.norm(vector)

    def ramp(self, direction: np.ndarray | None = None) -> np.ndarray:
        """Voxels from the scene's middle along a direction."""
        return np.tensordot(self.direction() if direction is None else direction, PLACES, 1)

    def field(self, blur: float) -> np.ndarray:
        """Noise of deviation 1, blurred over so many voxels."""
        noise = _noise(blur)
        z, y, x = self.rng.integers(len(noise) - SIDE, size=3)
        return noise[z : z + SIDE, y : y + SIDE, x : x + SIDE] * (1 if self.odds(0.5) else -1)


@cache
def _noise(blur: float) -> np.ndarray:
    white = np.random.default_rng(round(10 * blur)).standard_normal((192,) * 3, np.float32)
    noise = np.fft.irfftn(ndimage.fourier_gaussian(np.fft.rfftn(white), blur, len(white))).astype(np.float32)
    return noise / noise.std()


def step(values: np.ndarray) -> np.ndarray:
    """The share of each voxel in which a distance, in voxels, is positive."""
    return (values + 0.5).clip(0, 1)


def mix(under: np.ndarray | float, over: np.ndarray | float, share: np.ndarray) -> np.ndarray:
    return under + (over - under) * share
