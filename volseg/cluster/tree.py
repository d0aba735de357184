"""The merge tree: every join in one order, so that levels nest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from volseg.workspace.parallel import kernel


@dataclass(frozen=True, eq=False)
class MergeTree:
    """A forest over `leaves` nodes. Join i makes node `leaves + i` out of `children[i]`, at level `heights[i]`.

    Heights are logarithms and never fall, so a difference of heights is a survival period.
    """

    leaves: int
    children: np.ndarray
    heights: np.ndarray

    @classmethod
    def from_links(cls, leaves: int, pairs: np.ndarray, heights: np.ndarray) -> MergeTree:
        """The tree that pairs of leaves make, taken in order. A pair that is already joined is passed over."""
        children, used = _link_up(leaves, np.ascontiguousarray(pairs, np.int64))
        return cls(leaves, children, heights[used])

    def links(self) -> np.ndarray:
        """A pair of leaves for each join, one from either side: the inverse of `from_links`."""
        leaf = np.r_[np.arange(self.leaves), self.children[:, 0]]
        while not np.array_equal(leaf, deeper := leaf[leaf]):
            leaf = deeper
        return leaf[self.children]

    def contacts(self, pairs: np.ndarray) -> np.ndarray:
        """As `links`, but for each join the first of `pairs` that it unites, if it unites any."""
        return _contacts(self.leaves, self.links(), np.ascontiguousarray(pairs, np.int64))

    def joins_at(self, level: float) -> int:
        """How many joins lie at or below a level."""
        return int(np.searchsorted(self.heights, level, side="right"))

    def cut(self, joins: int) -> np.ndarray:
        """The node that each leaf belongs to after the first `joins` joins."""
        return _tops(self.leaves, self.children[:joins])[: self.leaves]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of the leaves' values under every node."""
        return _totals(np.ascontiguousarray(values, np.float64), self.children)


@kernel
def _link_up(leaves: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    above = np.arange(leaves + len(pairs))
    children, used, joins = np.empty((len(pairs), 2), np.int64), np.empty(len(pairs), np.int64), 0
    for row in range(len(pairs)):
        for side in range(2):
            node = pairs[row, side]
            while above[node] != node:
                above[node] = above[above[node]]
                node = above[node]
            children[joins, side] = node
        if children[joins, 0] != children[joins, 1]:
            above[children[joins, 0]] = above[children[joins, 1]] = leaves + joins
            used[joins] = row
            joins += 1
    return children[:joins], used[:joins]


@kernel
def _contacts(leaves: int, links: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    # Hanging the smaller set under the larger keeps every climb short, however deep the tree.
    above, since, size = np.arange(leaves), np.full(leaves, len(links)), np.ones(leaves, np.int64)
    for row in range(len(links)):
        a, b = links[row, 0], links[row, 1]
        while above[a] != a or above[b] != b:
            a, b = above[a], above[b]
        if size[a] < size[b]:
            a, b = b, a
        above[b], since[b], size[a] = a, row, size[a] + size[b]
    for pair in range(len(pairs) - 1, -1, -1):
        a, b, row = pairs[pair, 0], pairs[pair, 1], len(links)
        while a != b:
            if since[a] > since[b]:
                a, b = b, a
            row = since[a]
            a = above[a] if row < len(links) else b
        if row < len(links):
            links[row, 0], links[row, 1] = pairs[pair, 0], pairs[pair, 1]
    return links


@kernel
def _tops(leaves: int, children: np.ndarray) -> np.ndarray:
    top = np.arange(leaves + len(children))
    for row in range(len(children) - 1, -1, -1):
        top[children[row, 0]] = top[children[row, 1]] = top[leaves + row]
    return top


@kernel
def _totals(values: np.ndarray, children: np.ndarray) -> np.ndarray:
    totals = np.empty(len(values) + len(children))
    for leaf in range(len(values)):
        totals[leaf] = values[leaf]
    for row in range(len(children)):
        totals[len(values) + row] = totals[children[row, 0]] + totals[children[row, 1]]
    return totals


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, a number from 0 for the group that `pairs` connect it to."""
    tree = MergeTree.from_links(count, pairs, np.zeros(len(pairs)))
    return np.unique(tree.cut(len(tree.heights)), return_inverse=True)[1]
