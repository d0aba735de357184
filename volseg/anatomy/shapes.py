"""A bone's typical shape as a distance field, and its registration to points on a surface."""

from __future__ import annotations

from functools import cached_property

import numpy as np

OUTLIER = 2.5
"""Millimetres from the shape at which a point counts a quarter as much, as on a spur or a fused neighbour."""
DAMPING = np.diag([0.002] * 3 + [1.5] * 3 + [4.0])
"""Against steps in place, turn and size that the points do not determine, as along a shaft. For each point."""
NEXT, LAST = [1, 2, 0], [2, 0, 1]
"""The axes after each, for cross products."""


class Shape:
    """Signed distances in millimetres, negative inside, at the points `corner + step * index`."""

    def __init__(self, distances: np.ndarray, corner: np.ndarray, step: float) -> None:
        self.distances, self.corner, self.step = distances.astype(np.float32), corner.astype(np.float32), step

    @cached_property
    def inside(self) -> np.ndarray:
        """Points (n, 3) that fill the shape evenly, one to `volume_each` cubic millimetres."""
        return self.corner + np.argwhere(self.distances[::2, ::2, ::2] < 0).astype(np.float32) * (2 * self.step)

    @property
    def volume_each(self) -> float:
        return (2 * self.step) ** 3

    @cached_property
    def _slopes(self) -> np.ndarray:
        return np.stack([*np.gradient(self.distances, self.step), self.distances], axis=-1).reshape(-1, 4)

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance and the normal at points (..., 3). Past the field, a shaft goes straight on."""
        size = self.distances.shape
        places = (points - self.corner) / np.float32(self.step)
        nearest = np.rint(places).clip(0, np.array(size, np.float32) - 1)
        rows = self._slopes.take((nearest @ np.array([size[1] * size[2], size[2], 1], np.float32)).astype(int), axis=0)
        return rows[..., 3] + self.step * np.einsum("...i,...i", rows[..., :3], places - nearest), rows[..., :3]

    def register(self, surface: np.ndarray, poses: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Improve many poses at once, by robust point-to-plane steps. Return them, and each one's mean misfit.

        A pose (4, 4) takes the points (n, 3) into the shape's frame: it moves, turns and scales, and may mirror.
        """
        surface, poses = surface.astype(np.float32), poses.astype(np.float32)
        for step in range(steps, -1, -1):
            points = moved(surface, poses)
            distances, normals = self.at(points)
            if not step:
                break
            # Distances count at the scan's size, or else the points would shrink onto one spot of the shape.
            growth = np.einsum("...i,...i", normals, points) - distances
            turning = points[..., NEXT] * normals[..., LAST] - points[..., LAST] * normals[..., NEXT]
            slopes = np.concatenate([normals, turning, growth[..., None]], axis=-1)
            weights = 1 / (1 + np.square(distances / (OUTLIER * (1 + step / 2)))) ** 2
            weighted = (slopes * weights[..., None]).swapaxes(1, 2)
            change = np.linalg.solve(weighted @ slopes + len(surface) * DAMPING, -weighted @ distances[..., None])
            poses = _increments(change[..., 0]) @ poses
        return poses, np.minimum(np.abs(distances) / scale(poses)[:, None], 2 * OUTLIER).mean(axis=1)


def moved(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Points (n, 3) under one pose, or under each of several."""
    return points @ poses[..., :3, :3].swapaxes(-1, -2) + poses[..., None, :3, 3]


def scale(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(poses[..., :3, 0], axis=-1)


def near(points: np.ndarray, centre: np.ndarray, radius: float) -> np.ndarray:
    offsets = points - centre
    return np.einsum("...i,...i", offsets, offsets) < radius**2


def some(points: np.ndarray, count: int) -> np.ndarray:
    """At most so many, spread by the golden ratio: every n-th point of a lattice may lie on one side."""
    return points if len(points) <= count else points[(np.arange(count) * 0.618034 % 1 * len(points)).astype(int)]


def turns_about_x(degrees: np.ndarray) -> np.ndarray:
    """Poses that turn y towards z."""
    poses, angles = np.tile(np.eye(4, dtype=np.float32), (len(degrees), 1, 1)), np.radians(degrees)
    poses[:, 1, 1] = poses[:, 2, 2] = np.cos(angles)
    poses[:, 1, 2], poses[:, 2, 1] = -np.sin(angles), np.sin(angles)
    return poses


def _increments(changes: np.ndarray) -> np.ndarray:
    """Poses from shifts, small turns and logarithms of scale (n, 7). Cayley's formula keeps a turn rigid."""
    poses, half = np.tile(np.eye(4, dtype=np.float32), (len(changes), 1, 1)), np.zeros((len(changes), 3, 3))
    half[:, LAST, NEXT] = changes[:, 3:6] / 2
    half -= half.swapaxes(1, 2).copy()
    turns = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)
    poses[:, :3, :3], poses[:, :3, 3] = turns * np.exp(changes[:, 6, None, None].clip(-0.1, 0.1)), changes[:, :3]
    return poses
