"""Skeletons that never lived: heaps of odd bones that fit each other, braincases, and spines with their ribs.

Lengths are millimetres, and axes are up, back and sideways.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from training.mri.spines import with_column
from training.skeletons import NOT_JUDGED, Box, Skeleton

STEP = 1.25
RIBBED = 0.55
"""How far from thoracic to lumbar a spine has ribs."""
Points = Sequence[np.ndarray]


def heap(rng: np.random.Generator) -> Skeleton:
    """Lumps, shafts, plates and shells, each pressed against those before it."""
    shape = (80, 80, 80)
    points = _bent(rng, shape, rng.uniform(1, 5))

    def bones() -> Iterator[np.ndarray]:
        taken, size = np.full(shape, np.inf, np.float32), np.exp(rng.uniform(np.log(7), np.log(28)))
        for _ in range(round(rng.uniform(50, 110) / size)):
            centre = rng.uniform(-1, 1, 3) * min(35, 2 * size + 5)
            distance = _odd_bone(rng, points, centre, size * rng.uniform(0.6, 1.3))
            distance = -_blend(-distance, taken, rng.uniform(1, 4))
            # What the others leave of it may be in pieces, or a mere film.
            pieces = ndimage.label(distance < -0.8)[0]
            sizes = np.bincount(pieces.ravel(), (distance < -1.2).ravel())
            if sizes.max() > 150:
                away = STEP * ndimage.distance_transform_edt(pieces != sizes.argmax()).astype(np.float32)
                distance = np.where(away > 0, np.maximum(distance, away - 3), distance)
                taken = np.minimum(taken, distance)
                yield distance

    return Skeleton.from_distances(shape, STEP, ((np.s_[:, :, :], bone) for bone in bones()))


def _odd_bone(rng: np.random.Generator, points: Points, centre: np.ndarray, size: float) -> np.ndarray:
    distance = np.full(points[0].shape, np.inf, np.float32)
    for _ in range(rng.integers(1, 4)):
        turn = Rotation.random(rng=rng).as_matrix().tolist()
        u, v, w = (sum(k * (p - c) for k, p, c in zip(row, points, centre.tolist(), strict=True)) for row in turn)
        kind, (a, b, c) = rng.random(), (size * rng.uniform(0.6, 1.3, 3)).tolist()
        if kind < 0.55:  # a lump, from round to boxy
            power = rng.uniform(2, 3.5)
            part = ((abs(u / a) ** power + abs(v / b) ** power + abs(w / c) ** power) ** (1 / power) - 1) * min(a, b, c)
        elif kind < 0.8:  # a shaft that flares at its end
            radius = max(2.5, 0.45 * a) + 0.5 * a * np.exp(-abs(u) / (1.5 * a))
            part = np.maximum(np.hypot(v, w * b / c) - radius, -u - 0.3 * a)
        else:  # a curved blade with a thick rim
            reach = np.hypot(v - 1.5 * b, w) / (2.2 * b)
            sheet = abs(u + (v**2 + w**2) / rng.uniform(60, 300))
            part = np.maximum(sheet - rng.uniform(0.7, 3) - rng.uniform(0, 5) * reach**2, (reach - 1) * 2.2 * b)
        distance = _blend(distance, part, 0.3 * size)
    return distance


def braincase(rng: np.random.Generator) -> Skeleton:
    """A closed shell, whose contents are no marrow."""
    shape, thickness = (80, 80, 80), rng.uniform(1.5, 7)
    up, back, side = _bent(rng, shape, rng.uniform(0, 2))
    radius = rng.uniform(28, 80)
    shell = abs(np.sqrt((up - radius + 25) ** 2 + back**2 + side**2) - radius) - thickness / 2
    return Skeleton.from_distances(shape, STEP, [(np.s_[:, :, :], shell)])


def spine(rng: np.random.Generator) -> Skeleton:
    """A few vertebrae, anywhere from upper thoracic to lumbar, with facet joints, worn discs and spurs."""
    shape, lumbar = (144, 104, 104), float(np.clip(rng.uniform(-0.5, 1.3), -0.35, 1))
    up, back, side = _bent(rng, shape, rng.uniform(0.7, 1.6))
    back, curve = back + 10, (rng.uniform(-1, 1) + 0.5 - lumbar) / 450
    up, back, side = up * (1 - 2 * curve * back), back + curve * up**2, abs(side)
    spurs = (_waves(rng, shape, 8) - 0.3).clip(0) * rng.uniform(0, 4)

    def bones() -> Iterator[tuple[Box, np.ndarray]]:
        height, disc = -95.0, rng.uniform(2, 5.5) + max(lumbar, 0) * rng.uniform(0, 7)
        while height < 100:
            half, above = (9 + 4.5 * lumbar) * rng.uniform(0.85, 1.1), disc * rng.uniform(0.5, 1.3)
            height += half
            rows = np.s_[max(0, int((height - 50) / STEP + shape[0] / 2)) : int((height + 40) / STEP + shape[0] / 2)]
            points = up[rows] - height, back[rows], side[rows]
            yield (rows,), _vertebra(rng, points, lumbar, half, above, spurs[rows])
            if lumbar < RIBBED:
                yield (rows,), _rib(rng, points, lumbar, half)
            height += half + above

    numbers = range(1, NOT_JUDGED)
    vertebrae, ribs = (numbers[::2], numbers[1::2]) if lumbar < RIBBED else (numbers, numbers[:0])
    skeleton = Skeleton.from_distances(shape, STEP, bones()).add(flesh=_trunk(rng, (up, back, side), lumbar))
    return with_column(skeleton, vertebrae, ribs)


def _trunk(rng: np.random.Generator, points: Points, lumbar: float) -> np.ndarray:
    """In Hounsfield units: the long muscles beside and behind a spine, and lungs or viscera in front, all in fat."""
    up, back, side = points
    psoas = max(lumbar, 0) * rng.uniform(10, 22) * (1 - (up / rng.uniform(90, 300)) ** 2 + up / 300).clip(0)
    skin = rng.uniform(62, 110)
    muscles = [
        np.hypot((back - rng.uniform(-8, 6)) / 1.2, side - 13 - 8 * lumbar - psoas - rng.uniform(0, 4)) - psoas,
        np.hypot(back - 45, (side - 33) / 1.3) - rng.uniform(18, 25),
        np.maximum(6 * _waves(rng, up.shape, 24) + rng.uniform(-6, 4), back + 25 - side / 3),
    ]
    density = np.interp(np.minimum.reduce(muscles) + _waves(rng, up.shape, 6), [-2, 2], [50, -100])
    lung = np.maximum(back - 28, 20 + 6 * lumbar - side) if lumbar < RIBBED and rng.random() < 0.6 else np.inf
    return density + np.interp(np.minimum(lung, skin - back), [-1.5, 1.5], [-900, 0])


def _vertebra(
    rng: np.random.Generator, points: Points, lumbar: float, half: float, disc: float, spurs: np.ndarray
) -> np.ndarray:
    (up, back, side), wide, deep = points, 14.5 + 9 * lumbar, 14 + 3.5 * lumbar
    radial, rim = np.hypot(back / deep, side / wide), (up / half).clip(-1, 1) ** 2
    wall = (radial - 1 + rng.uniform(0.06, 0.18) * (1 - rim)) * deep - spurs * rim**2 * (back < 0.4 * deep)
    dishing = rng.uniform(0, 2) if rng.random() < 0.85 else rng.uniform(2, 0.5 * half)  # a few have given way
    plates = abs(up) - half + dishing * (1 - radial**2).clip(0) - 0.4 * spurs * radial.clip(0, 1) ** 4
    canal = np.hypot(back - deep - 5, side / (1 + 0.3 * lumbar)) - 7.5
    distance = -_blend(-wall, -plates, 1.5)
    root, fork, joint = (0.35 * half, deep + 8, 10 + 4 * lumbar), (-0.4 * half, deep + 16, 0), half + disc / 2
    for start, end, radius, tall in (
        ((0.35 * half, 0.5 * deep, 0.6 * wide), root, 2.8 + 1.7 * lumbar, 1.8),  # pedicle
        (root, fork, 2.9, 2.8),  # lamina
        (fork, (-0.4 * half - 22 + 17 * lumbar, deep + 39, 0), 2.8, 1.8 + 1.7 * lumbar),  # spinous process
        (root, (0.5 * half, deep + 20 - 10 * lumbar, 28 + 11 * lumbar), 4.6 - 2 * lumbar, 1.3 + 0.5 * lumbar),
        (root, (joint + 2, deep + 8 + 5 * lumbar, 10 + 8 * lumbar), 3.6 + 1.6 * lumbar, 1.4),  # articular processes
        ((0, deep + 13, 8), (-joint - 2, deep + 13 + 2 * lumbar, 9.5 + 1.5 * lumbar), 3.8 + 1.2 * lumbar, 1.4),
    ):
        tip = np.add(end, rng.normal(0, 0.7, 3) * (1, 1, end[2] > 0))
        distance = _blend(distance, rod(points, start, tip.tolist(), radius * rng.uniform(0.88, 1.15), tall), 2.5)
    return -_blend(-distance, canal, 1.5)


def _rib(rng: np.random.Generator, points: Points, lumbar: float, half: float) -> np.ndarray:
    """Both of a pair, which are too far apart to need two numbers."""
    head = (half - 1, 8 + 2 * lumbar, 16 + 7 * lumbar)
    path = np.array([head, (0.5 * half, 26, 31 + 4 * lumbar), (0, 38, 48), (-9, 36, 70)]) + rng.normal(0, 0.8, (4, 3))
    distance = rod(points, head, head, rng.uniform(4.5, 6), 1.2)
    for start, end in pairwise(path):
        distance = _blend(distance, rod(points, start, end, rng.uniform(3, 4.3), 1.5), 2)
    return distance


def rod(points: Points, start: Sequence[float], end: Sequence[float], radius: float, tall: float) -> np.ndarray:
    """The distance to a rod with round ends, whose section is `tall` times as high as it is wide."""
    squash = [1 / tall, 1, 1]
    offsets = [(p - float(s)) * k for p, s, k in zip(points, start, squash, strict=True)]
    axis = (np.subtract(end, start) * squash).tolist()
    along = np.clip(sum(o * a for o, a in zip(offsets, axis, strict=True)) / float(np.dot(axis, axis) + 1e-6), 0, 1)
    return np.sqrt(sum((o - along * a) ** 2 for o, a in zip(offsets, axis, strict=True))) - radius


def _blend(a: np.ndarray, b: np.ndarray, fillet: float) -> np.ndarray:
    """The union of two solids, with the corner between them filled."""
    return np.minimum(a, b) - (fillet - abs(a - b)).clip(0) ** 2 / (4 * float(fillet))


def _waves(rng: np.random.Generator, shape: tuple[int, ...], length: int) -> np.ndarray:
    knots = ndimage.zoom(rng.standard_normal([n // length + 1 for n in shape], np.float32), 3, order=2, mode="nearest")
    return ndimage.zoom(knots, np.divide(shape, knots.shape), order=1)


def _bent(rng: np.random.Generator, shape: tuple[int, ...], by: float) -> list[np.ndarray]:
    """Each voxel's place about the middle, moved at random."""
    return [
        (axis - n / 2) * STEP + by * _waves(rng, shape, 16)
        for axis, n in zip(np.indices(shape, np.float32), shape, strict=True)
    ]
