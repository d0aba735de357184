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
        box = grown(bounds(before), 1)
        values, owners = map_in(labelmap, name, box)
        strides, (total, count) = np.array(values.strides) // values.itemsize, np.zeros((2, len(points)))
        first = (before - corner(box)) @ strides
        for step in product((0, 1), repeat=3):
            voxels = first + strides @ step
            own = (owners.take(voxels) == labels) & (values.take(voxels) > 0)
            total, count = total + np.where(own, values.take(voxels), 0), count + own
        np.divide(total, count, out=found[name], where=count > 0, casting="unsafe")
    return found
