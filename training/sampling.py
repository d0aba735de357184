"""Cuts a cube out of a volume, turned, stretched and bent."""

import numba
import numpy as np
from scipy.spatial.transform import Rotation

from training.chance import PLACES, Chance


def placed(chance: Chance, centre: np.ndarray, pitch: float, shape: tuple[int, ...]) -> np.ndarray:
    """Where each voxel of a scene lies, (3, z, y, x) from 0 to 1, in a volume of cubes. `pitch` is in those cubes."""
    turn = Rotation.random(rng=chance.rng)
    if chance.odds(0.7):  # patients lie along the scanner's axis
        turn = Rotation.from_rotvec(chance.rng.normal(0, 0.15, 3)) * Rotation.from_rotvec([chance.between(0, 7), 0, 0])
    matrix = turn.as_matrix() * chance.rng.choice([-1, 1], 3) * np.exp(chance.rng.normal(0, 0.09, 3))
    places, bend = np.tensordot((matrix * pitch).astype(np.float32), PLACES, 1), chance.between(0, 1.5)
    for along, middle, length in zip(places, centre.tolist(), shape, strict=True):
        along += bend * chance.field(10) + (middle + 0.5)
        along /= length
    return places


def nearest_value(volume: np.ndarray, places: np.ndarray) -> np.ndarray:
    return volume[tuple((p * n).astype(np.int32).clip(0, n - 1) for p, n in zip(places, volume.shape, strict=True))]


def interpolated(volumes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Linearly, in several volumes at once. scipy takes five times as long, and the network would wait for it."""
    return _trilinear(volumes, places.reshape(3, -1)).reshape(-1, *places.shape[1:])


@numba.njit(fastmath=True)
def _trilinear(volumes: np.ndarray, places: np.ndarray) -> np.ndarray:
    count, depth, height, width = volumes.shape
    values = np.empty((count, places.shape[1]), np.float32)
    for n in range(places.shape[1]):
        z = min(max(places[0, n] * depth - 0.5, 0), depth - 1.001)
        y = min(max(places[1, n] * height - 0.5, 0), height - 1.001)
        x = min(max(places[2, n] * width - 0.5, 0), width - 1.001)
        k, j, i = int(z), int(y), int(x)
        z, y, x = z - k, y - j, x - i
        for c in range(count):
            total = 0.0
            for a in range(2):
                for b in range(2):
                    row = (1 - x) * volumes[c, k + a, j + b, i] + x * volumes[c, k + a, j + b, i + 1]
                    total += (z if a else 1 - z) * (y if b else 1 - y) * row
            values[c, n] = total
    return values
