"""Survival per cluster: orders a point set's merge tree by how long the two sides of each join had lasted."""

import math
from typing import NamedTuple

import numpy as np

from volseg.cluster.survival import longest_survivals
from volseg.cluster.tree import MergeTree
from volseg.workspace.parallel import kernel

BIRTH = 1.5  # log steps: when a leaf has collapsed
DRIFT = 0.25  # log steps: what the halves of an even cloud survive, merely through their size
FOREVER = 6.0  # log steps: to outlast one's own collapse 400 times over is as good as any longer
FLEETING = 0.01  # log steps: stands in for no survival, which has no logarithm
RENEWAL = 0.1  # a cluster is born anew by taking in this share of its size, and in part by less
UNIT_SIZE = 100.0  # samples: level 0 is a survival of 1, beyond the drift, for two clusters of this size
LEVELS = -1.0, 1.5  # those searched: chance makes many clusters below, and hardly any above


class Partition(NamedTuple):
    """A partition, the levels between which it lasts, and its survival period: the part of them that is searched."""

    n_clusters: int
    low: float
    high: float
    survival: float


def survival_levels(tree: MergeTree, sizes: np.ndarray, smallest: int) -> np.ndarray:
    """For each join of a tree of meeting times, the level log(survival x root of size).

    Meeting times cannot be compared across a point set: a long cluster takes longer to collapse than two round ones
    take to meet. Survival can, and its chance error falls with the root of the size. A group of less than `smallest`
    goes with what it touches, at every level.
    """
    return _levels(tree.children, tree.heights, tree.totals(sizes), smallest)


def in_order(leaves: int, contacts: np.ndarray, levels: np.ndarray) -> tuple[MergeTree, np.ndarray]:
    """The tree that joins the leaves in contact at these levels, and the contacts in the order of its joins."""
    order = np.argsort(levels, kind="stable")
    return MergeTree.from_links(leaves, contacts[order], levels[order]), contacts[order]


def stable_partitions(tree: MergeTree, allow_single: bool) -> list[Partition]:
    """Every partition that lasts into the searched levels, the longest-lived first, as `surviving_level` ranks them."""
    edges = np.r_[-np.inf, tree.heights, np.inf]
    periods = np.diff(edges.clip(*LEVELS))
    found = [
        Partition(tree.leaves - joins, float(edges[joins]), float(edges[joins + 1]), float(periods[joins]))
        for joins in np.flatnonzero(periods).tolist()
    ]
    return sorted(found, key=lambda partition: (partition.n_clusters == 1 and not allow_single, -partition.survival))


def surviving_level(tree: MergeTree, allow_single: bool) -> float:
    """A level within the longest-lived partition. Everything as one cluster would often win, so it must be allowed."""
    low, high = LEVELS
    if not allow_single and len(tree.heights) == tree.leaves - 1 > 0 and tree.heights[-1] > low:
        high = min(high, tree.heights[-1])
    return float(longest_survivals(np.zeros(len(tree.heights), int), tree.heights, 1, low, high).mean())


@kernel
def _level(survival: float, size: float) -> float:
    return math.log(max(min(survival, FOREVER) - DRIFT, FLEETING) * math.sqrt(size / UNIT_SIZE))


@kernel
def _levels(children: np.ndarray, heights: np.ndarray, sizes: np.ndarray, smallest: int) -> np.ndarray:
    born, highest = np.full(len(sizes), BIRTH), np.full(len(sizes), -math.inf)
    levels, leaves = np.full(len(heights), -math.inf), len(sizes) - len(heights)
    for row, height in enumerate(heights):
        small, large, node = children[row, 0], children[row, 1], leaves + row
        if sizes[small] > sizes[large]:
            small, large = large, small
        renewed = min(sizes[small] / sizes[node] / RENEWAL, 1.0)
        born[node] = born[large] + renewed * min(max(height - born[large], 0.0), FOREVER)
        highest[node] = max(highest[small], highest[large])
        if sizes[small] >= smallest and height > -math.inf:
            own = _level(height - (born[small] + born[large]) / 2, 2 * sizes[small] * sizes[large] / sizes[node])
            # Groups of clusters stay apart while their clusters do; a mere fringe of such a group does not.
            inherited = highest[node]
            for side in (small, large):
                inherited = min(inherited, max(highest[side], _level(height - born[side], 2 * sizes[side])))
            levels[row], highest[node] = max(own, inherited), max(own, highest[node])
    return levels
