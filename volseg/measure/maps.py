"""Local thickness and gap as values on a structure, for surfaces and pictures."""

from __future__ import annotations

from itertools import product

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.core.volume import Box
from volseg.workspace.blocks import bounds, corner, grown, read

MAPS = ("thickness", "gap")
SPREAD = 2
"""Voxels by which values are carried into the rest of their structure: under its surface, and across single misses."""


def map_in(labelmap: LabelMap, name: str, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """One of `MAPS` in a box, in millimetres and NaN where it has no value, and the labels there."""
    values = read(labelmap.measures.map(name), box, np.float32, "constant")
    labels = read(labelmap.store, box, beyond="constant")
    for _, axis in product(range(SPREAD), range(3)):
        along, owners = values.swapaxes(0, axis), labels.swapaxes(0, axis)
        same, empty = owners[1:] == owners[:-1], along == 0
        for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
            np.copyto(along[here], along[there], where=same & empty[here] & ~empty[there])
    return np.where(values > 0, values * np.float32(min(labelmap.grid.spacing)), np.nan), labels


def maps_at(labelmap: LabelMap, labels: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
    """Each of `MAPS` at points on the surfaces of these labels: the mean of their own voxels round each point."""
    found = {name: np.full(len(points), np.nan, np.float32) for name in MAPS}
    before = np.floor(labelmap.grid.to_indices(points)).astype(int)
    for name in MAPS if len(points) else ():
        box = grown(bounds(before), 2)
        values, owners = map_in(labelmap, name, box)
        strides = np.array(values.strides) // values.itemsize
        left = np.arange(len(points))
        for steps in ((0, 1), (-1, 0, 1, 2)):  # smoothing has moved a few points away from their voxels
            first, (total, count, near) = (before[left] - corner(box)) @ strides, np.zeros((3, len(left)))
            for step in product(steps, repeat=3):
                own, there = owners.take(first + strides @ step) == labels[left], values.take(first + strides @ step)
                total, count, near = (
                    total + np.where(own & (there > 0), there, 0),
                    count + (own & (there > 0)),
                    near + own,
                )
            found[name][left[count > 0]] = total[count > 0] / count[count > 0]
            left = left[near == 0]
    return found
