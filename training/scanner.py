"""What any scanner makes of a scene: blur and slices, with the voxels brought back to the scene's grid."""

import numpy as np
import torch
from torch import Tensor

from training.chance import Chance


def resolved(
    chance: Chance, image: Tensor, axis: int, size: float, blur: float, sharpening: float = 0.0, filled: float = 1.0
) -> Tensor:
    """An axis is blurred, sampled every `size` voxels by slices that leave gaps unless `filled`, and interpolated."""
    places = np.arange(chance.side)
    samples = places if size <= 1 else np.arange(-chance.between(0, size), chance.side + size, size)
    sigma = np.hypot(blur, 0.33 * size * filled)
    taken = (1 + sharpening) * _gaussian(samples, places, sigma) - sharpening * _gaussian(samples, places, sigma + 0.6)
    back = (1 - abs(places[:, None] - samples) / max(size, 1)).clip(0)
    return torch.tensordot(chance.tensor(back @ taken), image, ([1], [axis])).movedim(0, axis)


def _gaussian(samples: np.ndarray, places: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * np.minimum(((samples.clip(0, places[-1])[:, None] - places) / sigma) ** 2, 40))
    return weights / weights.sum(axis=1, keepdims=True)
