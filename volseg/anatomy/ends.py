"""Whether a bone has the lower end of a femur or the upper end of a tibia, in any pose."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from volseg.anatomy.lattice import UNSEEN, Lattice
from volseg.anatomy.model import mean_knee
from volseg.anatomy.shapes import moved, near, scale, some

BULK, REACH = 42.0, 55.0
"""Millimetres: the radius of a ball that holds the end of a long bone at the knee, and of the part that is compared."""
LEAST_BULK = 20_000.0
"""Cubic millimetres in that ball, below which an end is too small or too much cut off to be told."""
STARTS = np.array(
    [
        pose
        for order, signs in product(permutations(range(3)), product((1, -1), repeat=3))
        if np.linalg.det(pose := np.diag([*signs, 1.0])[[*order, 3]]) > 0
    ]
)
"""The 24 ways to lay an end's principal axes along the model's. Bones are nearly symmetric, so the hand can wait."""
MIRROR = np.diag([-1, 1, 1, 1.0])
ROUGH, MIDDLE, FINE = (40, 5), (64, 12), (300, 5)
"""Points and steps: for every start, for the best `FEW` in both hands, and for the two hands of the best."""
FEW = 6


class Match(NamedTuple):
    """The model's `bone`, laid on the end of a structure.

    Attributes
    ----------
    poses, misfits
        From the scan to the model, and the mean distance of the surfaces: as a left bone, and as a right one.
    overlap
        Dice's coefficient of the two, where the scan shows them, in the better pose.
    seen
        The share of the model's end that the scan shows.
    """

    bone: str
    label: int
    poses: np.ndarray
    misfits: np.ndarray
    overlap: float
    seen: float

    @property
    def pose(self) -> np.ndarray:
        return self.poses[self.misfits.argmin()]


def matches(lattice: Lattice, label: int) -> Iterator[Match]:
    """The bone that best fits each bulky end of a structure, the bulkier first."""
    rest, surface = lattice.inside(label), lattice.surface(label)
    least = LEAST_BULK / lattice.grid.voxel_volume
    for _ in range(2):
        if len(rest) < least or len(ball := _densest_ball(rest)) < least:
            return
        centre = ball.mean(axis=0)
        if len(end := surface[near(surface, centre, REACH)]) >= MIDDLE[0]:
            # A ball may have no widest axis, but then it has a shaft.
            frames = _principal(ball, centre), _principal(rest[near(rest, centre, 2 * BULK)], centre)
            starts = (STARTS[:, None] @ frames).reshape(-1, 4, 4)
            fits = [_match(lattice, label, bone, end, starts) for bone in ("femur", "tibia")]
            yield min(fits, key=lambda fit: fit.misfits.min())
        rest = rest[~near(rest, centre, 3 * BULK)]


def _principal(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The pose that lays the principal axes of some points along x, y and z, and a centre on the origin."""
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = np.linalg.eigh(np.cov(points.T))[1], centre
    return np.linalg.inv(frame)


def _match(lattice: Lattice, label: int, bone: str, surface: np.ndarray, starts: np.ndarray) -> Match:
    shape, poses = mean_knee().bones[bone], starts.copy()
    poses[:, :3, 3] += _centre(bone)
    poses, misfits = shape.register(some(surface, ROUGH[0]), poses, ROUGH[1])
    poses = poses[misfits.argsort()[:FEW]]
    poses, misfits = shape.register(some(surface, MIDDLE[0]), np.r_[poses, MIRROR @ poses], MIDDLE[1])
    pose = poses[misfits.argmin()]
    hands = np.array([pose, MIRROR @ pose])[:: 1 if np.linalg.det(pose) > 0 else -1]
    poses, misfits = shape.register(some(surface, FINE[0]), hands, FINE[1])
    return Match(bone, label, poses, misfits, *_overlap(lattice, label, bone, poses[misfits.argmin()]))


def _overlap(lattice: Lattice, label: int, bone: str, pose: np.ndarray) -> tuple[float, float]:
    shape, centre = mean_knee().bones[bone], _centre(bone)
    found = lattice.at(moved(shape.inside[near(shape.inside, centre, REACH)], np.linalg.inv(pose)))
    own = near(moved(lattice.inside(label), pose), centre, REACH).sum() * lattice.grid.voxel_volume * scale(pose) ** 3
    both = own / shape.volume_each + (found != UNSEEN).sum()
    return float(2 * (found == label).sum() / max(both, 1)), float((found != UNSEEN).mean())


@cache
def _centre(bone: str) -> np.ndarray:
    return _densest_ball(mean_knee().bones[bone].inside).mean(axis=0)


def _densest_ball(points: np.ndarray) -> np.ndarray:
    """The points in it, by mean shift from the likeliest start."""
    few = some(points, 200)
    squares = np.square(few).sum(axis=1)
    centre = few[(squares + squares[:, None] - 2 * few @ few.T < BULK**2).sum(axis=1).argmax()]
    few = some(points, 1500)
    for _ in range(3):
        centre = np.r_[few[near(few, centre, BULK)], [centre]].mean(axis=0)
    return points[near(points, centre, BULK)]
