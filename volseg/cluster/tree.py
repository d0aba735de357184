"""The merge tree: every join in one order, so that levels nest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from volseg.parallel import kernel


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
