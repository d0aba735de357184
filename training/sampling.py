"""Cuts a cube out of a volume, turned, stretched and bent. Places (..., 3) run from -1 to 1 along x, y and z."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import grid_sample

from training.chance import Chance


def placed(
    chance: Chance, centre: np.ndarray, pitch: float, shape: tuple[int, ...], bends: dict[float, float]
) -> Tensor:
    """Where each voxel of a scene lies in a volume of cubes, in which `centre` and `pitch` are measured.

    `bends` gives the greatest deviation of the displacement for each blur.
    """
    turn = Rotation.random(rng=chance.rng)
    if chance.odds(0.8):  # patients lie along the scanner's axis, and mostly on their backs
        roll = chance.between(0, 7) if chance.odds(0.3) else chance.rng.normal(0, 0.2)
        tilt = chance.rng.normal(0, chance.either(0.1, 0.15, 0.3), 3)
        turn = Rotation.from_rotvec(tilt) * Rotation.from_rotvec([roll, 0, 0])
    matrix = turn.as_matrix() * chance.rng.choice([-1, 1], 3) * np.exp(chance.rng.normal(0, 0.09, 3)) * pitch
    bends = {blur: chance.between(0, most) for blur, most in bends.items()}
    axes = []
    for row, middle, length in zip(matrix, centre.tolist(), shape, strict=True):
        along = chance.ramp(row * 2 / length) + (2 * (middle + 0.5) / length - 1)
        axes.append(sum((chance.field(blur, 2 * by / length) for blur, by in bends.items()), along))
    return torch.stack(axes[::-1], -1)


def sampled(volume: Tensor, places: Tensor, mode: str = "bilinear", beyond: str = "border") -> Tensor:
    return grid_sample(volume[None, None], places[None], mode, beyond, align_corners=False)[0, 0]
