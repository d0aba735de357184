"""The paper's similarity of two samples on a grid. A link is its sum over a contact, and a mass its sum over a body.

A sample's effective neighbours are those of its own body, so its neighbourhood reaches as far as it lies deep. Two
voxels that face each other stand for every pair of mutual neighbours on their line, and that many times as much.
"""

from __future__ import annotations

import numpy as np

from volseg.cluster.similarity import similarity
from volseg.features.samples import Weights
from volseg.workspace.parallel import kernel

TOLERANCE, EVENNESS, FEW = 2.0, 0.02, 0.1
"""A centroid's local scale is so many times the spread of its intensities. In contrasts, that is at least the second
number, and its square has the third over the voxels that it was measured on."""
LEAST = 0.4
"""Shading and streaks change a density too, so intensity alone parts nothing."""


def within_body(depth: np.ndarray, purity: np.ndarray, weights: Weights) -> np.ndarray:
    """The similarity of each sample to its like one step away: high deep inside, and near 0 where two bodies meet."""
    alike = depth - 0.5
    alike.clip(0.5, out=alike)
    alike **= weights.position
    alike *= purity * np.float32(1 / 255)
    return alike


def across_faces(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of adjacent samples, from their `within_body`. The paper's ratio of densities leaves the lesser of the two."""
    return np.minimum(first, second) + 1e-12


def of_centroids(pairs: np.ndarray, links: np.ndarray, cores: np.ndarray, unit: float) -> np.ndarray:
    """Of pairs of basins in intensity, which noise and blur hide from any two voxels.

    Parameters
    ----------
    cores : (n, 3)
        For each basin: the weight of its voxels beyond the blur, and their sums of the intensity and of its square.
    unit
        What an intensity is multiplied by to be in contrasts.
    """
    counts = cores[:, 0] + 1e-9
    means = cores[:, 1] / counts
    variances = (cores[:, 2] / counts - means**2).clip(0) * unit**2
    # Under shading or a texture, a basin also differs from those that it is firmly linked to.
    ends, firm = pairs.ravel(), (links * np.minimum(*counts[pairs.T])).repeat(2)
    steps = (np.subtract(*means[pairs.T]) * unit).repeat(2)
    variances += np.bincount(ends, firm * steps**2, len(cores)) / np.bincount(ends, firm, len(cores)).clip(1e-30)
    scales = TOLERANCE * np.sqrt(2 * variances + EVENNESS**2 + FEW / counts)
    return _similarities(np.ascontiguousarray(pairs, np.int32), means * unit, scales).clip(LEAST)


@kernel
def _similarities(pairs: np.ndarray, means: np.ndarray, scales: np.ndarray) -> np.ndarray:
    alike = np.empty(len(pairs))
    for row in range(len(pairs)):
        a, b = pairs[row, 0], pairs[row, 1]
        alike[row] = similarity((means[a] - means[b]) ** 2, scales[a], scales[b], 1.0, 1.0)
    return alike
