"""From a point set to its similarity graph: effective neighbours, local scale and density difference."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from volseg.cluster.similarity import similarity
from volseg.workspace.parallel import kernel, usable_cores

ONE_WAY = 0.3  # weight of a neighbour that is not effective (mutual): at 0, many dimensions shatter the graph
EPSILON = 1e-12  # the least distance, as a share of the samples' width, and the least similarity
TREE_FEATURES = 12  # beyond this many features, comparing all pairs is quicker than a k-d tree

METRIC_ROUNDS = 3  # each finds the neighbours anew under the last round's metric
METRIC_FLOOR = 0.1  # of the widest variance: no direction is stretched more than 3.3 times, as it may be mere noise
METRIC_SAMPLES, METRIC_PROBES = 8000, 1000  # samples searched, and neighbourhoods measured among them
METRIC_SUPPORT = 5, 60  # the least samples per feature, and in all, that tell a neighbourhood's shape


class Graph(NamedTuple):
    """Distinct samples and their similarities.

    Attributes
    ----------
    points : (n, features)
        The samples, in the metric used.
    counts : (n,)
        How many copies each has.
    weights : (n, n) sparse
        Symmetric, with an empty diagonal.
    own : (n,)
        Each one's similarity to itself and its copies.
    density : (n,)
        One over the mean distance to the neighbours, in units of `width`.
    width
        The median of those distances.
    outliers : (n,)
        Which have no effective neighbour, and a squared density under the significance level times their neighbours'.
    """

    points: np.ndarray
    counts: np.ndarray
    weights: sparse.csr_array
    own: np.ndarray
    density: np.ndarray
    width: float
    outliers: np.ndarray


def build_graph(samples: np.ndarray, neighbours: int, significance: float, learn: bool) -> tuple[Graph, np.ndarray]:
    """The graph of the distinct samples, and each sample's node in it. The order of the samples does not matter."""
    points, nodes = _distinct(samples)
    points = points - (points.min(axis=0) / 2 + points.max(axis=0) / 2)
    points /= np.abs(points).max() or 1.0
    # A small set's neighbourhoods would span its clusters.
    neighbours = min(neighbours, len(points) - 1, max(len(points) // 2 - 1, 1), round(math.sqrt(2 * len(points))))
    if learn and len(points) >= max(METRIC_SUPPORT[0] * points.shape[1], METRIC_SUPPORT[1]):
        points = points @ learn_metric(points, neighbours)
    # Near samples come to lie near in memory, which speeds up all that follows.
    order = KDTree(points, balanced_tree=False).indices
    points, nodes = points[order], np.argsort(order)[nodes]
    counts = np.bincount(nodes).astype(float)
    if not neighbours:
        return Graph(points, counts, sparse.csr_array((1, 1)), counts, np.ones(1), 1.0, np.zeros(1, bool)), nodes

    distances, indices = nearest(points, points, neighbours)
    # Copies, as of rounded values, raise the density as they would on a plane.
    density = np.sqrt((counts + counts[indices].sum(axis=1)) / (neighbours + 1)) / distances.mean(axis=1)
    width = float(1 / np.median(density))
    density *= width
    values, lonely = _similarities(distances, indices, density, significance)
    outliers = np.zeros(len(points), bool)
    outliers[lonely] = (density[lonely] / np.median(density[indices[lonely]], axis=1)) ** 2 < significance
    one_way = sparse.csr_array(
        (values.ravel(), indices.ravel(), np.arange(0, values.size + 1, neighbours)), shape=(len(points),) * 2
    )
    return Graph(points, counts, one_way.maximum(one_way.T), counts * density, density, width, outliers), nodes


def learn_metric(points: np.ndarray, neighbours: int) -> np.ndarray:
    """A linear map under which the mean neighbourhood is rounder, so that wide features do not drown narrow ones."""
    points = points[:: math.ceil(len(points) / METRIC_SAMPLES)]
    probes, transform = points[:: math.ceil(len(points) / METRIC_PROBES)], np.eye(points.shape[1])
    for _ in range(METRIC_ROUNDS):
        distances, indices = nearest(points @ transform, probes @ transform, min(neighbours, len(points) - 1))
        # In units of each neighbourhood's width, or outliers would decide.
        steps = ((points[column] - probes) / distances.mean(axis=1, keepdims=True) for column in indices.T)
        variances, axes = np.linalg.eigh(sum(step.T @ step for step in steps))
        transform = axes / np.sqrt(variances / variances[-1] + METRIC_FLOOR)
    return transform


def nearest(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and indices of, the `count` nearest other points of each query, which is itself a point."""
    if points.shape[1] <= TREE_FEATURES:
        distances, indices = KDTree(points, balanced_tree=False).query(queries, count + 1, workers=usable_cores())
    else:
        distances, indices = NearestNeighbors(algorithm="brute").fit(points).kneighbors(queries, count + 1)
    return np.maximum(distances[:, 1:], EPSILON), indices[:, 1:].astype(np.int32)


def _distinct(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` over rows, with the inverse; one sort of one column does when it has no ties."""
    order = np.argsort(samples[:, 0])
    if not np.diff(samples[order, 0]).all():
        order = np.lexsort(samples.T[::-1])
    rows = samples[order]
    new = np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]
    inverse = np.empty(len(rows), np.intp)
    inverse[order] = np.cumsum(new) - 1
    return rows[new], inverse


@kernel
def _similarities(
    distances: np.ndarray, indices: np.ndarray, density: np.ndarray, significance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's similarity to its neighbours, and whether none of them is effective.

    Local scales make a valley between clusters look as well linked as their cores, so links are weighted by density.
    """
    reach, scale = distances[:, -1].copy(), distances[:, 0].copy()
    lonely = np.ones(len(indices), np.bool_)
    for a in range(len(indices)):
        for rank in range(indices.shape[1]):
            if distances[a, rank] <= reach[indices[a, rank]] * (1 + 1e-9):
                scale[a], lonely[a] = distances[a, rank], False
    values = np.zeros(distances.shape)
    for a in range(len(indices)):
        for rank in range(indices.shape[1]):
            b, distance = indices[a, rank], distances[a, rank]
            if a != b and min(density[a], density[b]) >= significance * max(density[a], density[b]):
                value = max(similarity(distance * distance, scale[a], scale[b], density[a], density[b]), EPSILON)
                value *= math.sqrt(density[a] * density[b])
                values[a, rank] = value * (1.0 if distance <= reach[b] * (1 + 1e-9) else ONE_WAY)
    return values, lonely
