"""The paper's similarity of two samples on a grid. A link is its sum over a contact, and a mass its sum over a body.

A sample's effective neighbours are those of its own body, so its neighbourhood reaches as far as it lies deep. Two
voxels that face each other stand for every pair of mutual neighbours on their line, and that many times as much.
"""

from __future__ import annotations

import numpy as np

from volseg.cluster.similarity import similarity
from volseg.features.samples import Samples, Weights
from volseg.workspace.parallel import kernel


def within_body(depth: np.ndarray, purity: np.ndarray, weights: Weights) -> np.ndarray:
    """The similarity of each sample to its like one step away: high deep inside, and near 0 where two bodies meet."""
    return np.maximum(depth - 0.5, 0.5) ** weights.position * (purity * np.float32(1 / 255))


def across_faces(
    first: np.ndarray, second: np.ndarray, samples: Samples, own: np.ndarray, weights: Weights, contrast: float
) -> np.ndarray:
    """The similarity of pairs of adjacent samples, given by flat indices. `own` is `within_body` of every sample."""
    intensity, gradient = weights.intensity / contrast, weights.gradient * min(samples.grid.spacing) / contrast
    features = samples.intensity.reshape(-1), samples.gradient.reshape(-1), own.reshape(-1)
    return _across(first, second, *features, np.array([intensity, gradient, weights.position]))


@kernel
def _across(
    first: np.ndarray,
    second: np.ndarray,
    intensity: np.ndarray,
    gradient: np.ndarray,
    own: np.ndarray,
    units: np.ndarray,
) -> np.ndarray:
    alike, step = np.empty(len(first)), units[2] ** 2 + 1e-6
    for face in range(len(first)):
        a, b = first[face], second[face]
        # The local scale: the next sample is one step away, and differs by about the gradient.
        scale_a, scale_b = np.sqrt(step + (units[1] * gradient[a]) ** 2), np.sqrt(step + (units[1] * gradient[b]) ** 2)
        apart = step + (units[0] * (intensity[a] - intensity[b])) ** 2 + (units[1] * (gradient[a] - gradient[b])) ** 2
        # Relative to one step through even material. The ratio of densities leaves the lesser of the two.
        close = min(1.0, similarity(apart, scale_a, scale_b, own[a], own[b]) * np.exp(2.0))
        alike[face] = max(own[a], own[b]) * close + 1e-12
    return alike
