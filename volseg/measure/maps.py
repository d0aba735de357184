"""Local thickness and gap as values on a structure, for surfaces and pictures."""

from __future__ import annotations

from itertools import product

import numpy as np

from volseg.core.labelmap import LabelMap
from volseg.core.volume import Box
from volseg.workspace.blocks import bounds, grown, read
from volseg.workspace.parallel import kernel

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
    if not len(points):
        return dict.fromkeys(MAPS, np.zeros(0, np.float32))
    moments, found = labelmap.measures.moments, {}
    box = grown(bounds(np.vstack([moments.low, moments.high])), 1)
    to_indices = np.linalg.inv(labelmap.grid.crop(box).affine)[2::-1].copy()
    for name in MAPS:
        found[name] = _means_round(*map_in(labelmap, name, box), points, to_indices, labels)
    return found


@kernel
def _means_round(
    values: np.ndarray, owners: np.ndarray, points: np.ndarray, to_indices: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    means, before = np.empty(len(labels), np.float32), np.empty(3, np.int64)
    for k in range(len(labels)):
        for axis in range(3):
            to, (px, py, pz) = to_indices[axis], points[k]
            before[axis] = np.floor(to[0] * px + to[1] * py + to[2] * pz + to[3])
        total, count, own = np.float32(0), 0, False
        for reach in range(2):  # smoothing has moved a few points away from their voxels
            for z in range(max(before[0] - reach, 0), min(before[0] + 2 + reach, owners.shape[0])):
                for y in range(max(before[1] - reach, 0), min(before[1] + 2 + reach, owners.shape[1])):
                    for x in range(max(before[2] - reach, 0), min(before[2] + 2 + reach, owners.shape[2])):
                        ours = owners[z, y, x] == labels[k]
                        known = ours & (values[z, y, x] > 0)
                        total, count, own = total + (values[z, y, x] if known else 0), count + known, own | ours
            if own:
                break
        means[k] = total / count
    return means
