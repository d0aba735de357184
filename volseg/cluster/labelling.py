"""From a cut of the merge tree to the samples' labels: settle the borders, then recognise noise."""

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from volseg.cluster.neighbourhood import Graph

NOISE = -1
ROUNDS, STEPS = 3, 3  # of settling, and of diffusion in each: a border moves a few neighbourhoods at most
STAY = 0.2  # of a sample's links: its own vote, which keeps the diffusion from swinging
SPARSE = 0.25  # of its cluster's median crowding: only a sample with twice the usual room can be background
LOOKS = 10  # about how many independent tests the search for a background makes


def settle(graph: Graph, labels: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Give each sample near a border to the cluster whose membership diffuses to it most. No cluster is lost.

    This mends the early joins, which were made before the clusters were known.
    """
    weights, near = graph.weights, np.zeros(len(labels), bool)
    near[weights.indices[np.repeat(labels, np.diff(weights.indptr)) != labels[weights.indices]]] = True
    if not near.any():
        return labels
    for _ in range(STEPS):
        near[weights[np.flatnonzero(near)].indices] = True
    border = np.flatnonzero(near)
    links, identity = weights[border][:, border], sparse.eye_array(labels.max() + 1, format="csr")
    walk = sparse.diags_array(1 / links.sum(axis=1)) @ links + STAY * sparse.eye_array(len(border))
    for _ in range(ROUNDS):
        shares = identity[labels[border]]
        for _ in range(STEPS):
            shares = walk @ shares
        moved = labels.copy()
        moved[border] = np.where(fixed[border], labels[border], shares.argmax(axis=1))
        while (lost := ~np.isin(labels, moved)).any():
            moved[lost] = labels[lost]
        labels = moved
    return labels


def find_noise(graph: Graph, labels: np.ndarray, significance: float) -> np.ndarray:
    """Which samples are outliers, or belong to a sparse background. At least half of every cluster stays.

    A sample's crowding is its squared density over that of its cluster's median. In the tail of a Gaussian, crowdings
    are evenly spread or thin out towards 0; a background shows as significantly more below some value than between
    that value and its double.
    """
    sizes = np.bincount(labels)
    medians = graph.density[np.lexsort((graph.density, labels))[np.cumsum(sizes) - sizes + (sizes - 1) // 2]]
    crowding = (graph.density / medians[labels]) ** 2
    noise = graph.outliers | (crowding < significance**2)
    ranked = np.sort(crowding)
    limits = ranked[ranked < SPARSE]
    below, below_double = np.searchsorted(ranked, [limits, 2 * limits], side="right")
    significant = bdtrc(below - 1, below_double, 0.5) < significance / LOOKS
    if significant.any():
        noise |= crowding <= limits[significant][(2 * below - below_double)[significant].argmax()]
    return noise


def by_size(labels: np.ndarray) -> np.ndarray:
    """Labels renumbered so that 0 is the largest cluster. Noise stays."""
    ranks = np.argsort(np.argsort(-np.bincount(labels[labels != NOISE]), kind="stable"))
    return np.where(labels == NOISE, NOISE, ranks[labels])
