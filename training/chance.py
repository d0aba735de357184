"""Random numbers, and random fields of a scene's size at next to no cost."""

from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.linalg import null_space
from torch import Tensor

NOISE = 192
"""Voxels along the edge of the noise that fields are cut from."""


class Chance:
    """For one scene, a cube of `side` voxels. Numbers are drawn on the host, so that a GPU is never waited for."""

    def __init__(self, seed: tuple[int, ...], side: int, device: str = "cpu") -> None:
        self.rng, self.side, self.device = np.random.default_rng(seed), side, device
        self.places = _places(side, device)
        """Of each voxel (z, y, x, 3), about the scene's middle."""

    def odds(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def scale(self, low: float, high: float) -> float:
        """Even in the logarithm."""
        return low * (high / low) ** self.rng.random()

    def pick(self, weights: list[float]) -> int:
        return int(self.rng.choice(len(weights), p=np.divide(weights, sum(weights))))

    def either(self, *values: float) -> float:
        return values[self.rng.integers(len(values))]

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(self.device, non_blocking=True)

    def direction(self) -> np.ndarray:
        vector = self.rng.standard_normal(3)
        return vector / np.linalg.norm(vector)

    def ramp(self, direction: np.ndarray | None = None) -> Tensor:
        """Voxels from the scene's middle along a direction."""
        z, y, x = (self.direction() if direction is None else direction).tolist()
        line = self.places[0, 0, :, 2]
        return z * line[:, None, None] + y * line[:, None] + x * line

    def away(self, direction: np.ndarray) -> Tensor:
        """Voxels from a line in a direction, which passes near the scene's middle."""
        u, v = (self.ramp(across) + self.side * self.between(-0.3, 0.3) for across in null_space(direction[None]).T)
        return torch.hypot(u, v)

    def field(self, blur: float, deviation: float = 1.0) -> Tensor:
        """Noise, blurred over so many voxels."""
        z, y, x = (slice(k, k + self.side) for k in self.rng.integers(NOISE - self.side, size=3).tolist())
        return noise(blur, self.device)[z, y, x] * self.either(deviation, -deviation)


@cache
def _places(side: int, device: str) -> Tensor:
    line = torch.arange(side, device=device) - (side - 1) / 2
    return torch.stack(torch.meshgrid(line, line, line, indexing="ij"), -1)


@cache
def noise(blur: float, device: str) -> Tensor:
    white = np.random.default_rng(round(10 * blur)).standard_normal((NOISE,) * 3, np.float32)
    blurred = np.fft.irfftn(ndimage.fourier_gaussian(np.fft.rfftn(white), blur, NOISE)).astype(np.float32)
    return torch.from_numpy((blurred - blurred.mean()) / blurred.std()).to(device)


def step(values: Tensor) -> Tensor:
    """The share of each voxel in which a distance, in voxels, is positive."""
    return (values + 0.5).clip_(0, 1)


def mix(under: Tensor | float, over: Tensor | float, share: Tensor) -> Tensor:
    return under + (over - under) * share
