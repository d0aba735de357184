"""What an MRI shows of a spine besides its bones: the bodies of the vertebrae, the discs and the canal."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from training.skeletons import FAR, Skeleton, signed_distance

CORE = 0.55
"""A vertebra's body is what lies round voxels with this share of its greatest depth. No arch is so thick."""
BRIDGED = 11.0
"""Millimetres: the radius of a ball that fits into no disc, and through no canal."""


def with_column(skeleton: Skeleton, vertebrae: Sequence[int], ribs: Sequence[int] = (), sacrum: int = -1) -> Skeleton:
    """Adds distances: to the `disc`, the `column` of bodies and discs, the `canal`'s middle, and what is `shown`.

    Arches and ribs are not shown: slices of an MRI are too thick to follow them.
    """
    first, nearest, step = skeleton["first"], skeleton["nearest"], skeleton.step
    bodies, arches, canal = np.zeros(first.shape, np.uint8), np.isin(nearest, ribs), []
    for number, box in enumerate(ndimage.find_objects(nearest.astype(int)), 1):
        if box is None or not (number in vertebrae or number == sacrum):
            continue
        depth = -np.where(nearest[box] == number, first[box], FAR)
        if depth.max() < 3:
            continue
        cores = ndimage.label(depth > CORE * depth.max())[0]
        away = step * ndimage.distance_transform_edt(cores != np.bincount(cores.ravel(), cores.ravel() > 0).argmax())
        body = away < 1.3 * CORE * depth.max() + 1.5
        bodies[box][body & (depth > 0)] = number
        arches[box] |= ~body & (nearest[box] == number) & (number != sacrum)
        if number != sacrum and (arch := ~body & (depth > 0)).sum() > 300:
            middle, behind = (np.argwhere(part).mean(0) for part in (body & (depth > 0), arch))
            backwards = (behind - middle) * (0.3, 1, 1)
            line = middle[:, None] + np.outer(backwards / np.linalg.norm(backwards), np.arange(8, 36) / step)
            clearance = ndimage.map_coordinates(first[box], line, order=1, mode="nearest")
            widest = np.flatnonzero((clearance > 2) & (np.diff(clearance, append=FAR) < 0))
            canal += [line[:, k] + [s.start for s in box] for k in widest[:1]]

    to_bodies = signed_distance(bodies > 0, step)
    column = signed_distance(signed_distance(to_bodies < BRIDGED, step) < 0.5 - BRIDGED, step)
    disc = ndimage.binary_opening((column < 0) & (first > 0.3) & (skeleton["second"] < FAR), np.ones((1, 3, 3)))
    line = np.zeros(first.shape, bool)
    canal.sort(key=lambda point: point[0])
    ends = [3 * canal[0] - 2 * canal[1], *canal, 3 * canal[-1] - 2 * canal[-2]] if len(canal) > 1 else []
    for start, end in pairwise(ends):
        line[tuple(np.linspace(start, end, 100).clip(0, np.array(line.shape) - 1).astype(int).T)] = True
    skeleton.places["cartilage"] = skeleton.among(disc)
    shown = signed_distance((first < 0) & ~arches, step)
    skeleton.add(column=column, disc=signed_distance(disc, step), canal=signed_distance(line, step, 1.5))
    return skeleton.add(shown=np.where(shown < first + 0.7, first, shown))
