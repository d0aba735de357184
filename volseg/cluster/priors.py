"""Pairs of samples that are known to belong together, or apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from volseg.cluster.joining import UNNAMED


class Priors(NamedTuple):
    """What `join` takes: a name for each node that a pair mentions, and the pairs of names to keep apart."""

    names: np.ndarray
    apart: np.ndarray

    @classmethod
    def from_pairs(cls, nodes: np.ndarray, same: np.ndarray, different: np.ndarray) -> "Priors":
        """From (n, 2) sample indices, and each sample's node."""
        groups = linked_groups(nodes[same], nodes.max() + 1)
        apart = groups[nodes[different]]
        if len(conflicts := different[apart[:, 0] == apart[:, 1]]):
            first, second = conflicts[0]
            raise ValueError(f"samples {first} and {second} are given as different, but are equal or given as the same")
        names, mentioned = np.full(len(groups), UNNAMED), nodes[np.r_[same, different]]
        names[mentioned] = groups[mentioned]
        return cls(names, apart)


def checked_pairs(pairs: ArrayLike, count: int) -> np.ndarray:
    """A user's pairs of row numbers as an (n, 2) array."""
    pairs = np.asarray(pairs)
    if not pairs.size:
        return np.empty((0, 2), np.intp)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise ValueError(f"priors are pairs of row numbers, like [(0, 5)], not {pairs.dtype} of shape {pairs.shape}")
    if len(outside := pairs[(pairs < 0) | (pairs >= count)]):
        raise ValueError(f"a prior names row {outside[0]}, but the rows are 0 to {count - 1}")
    return pairs.astype(np.intp)


def linked_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` nodes, the number of the group that the pairs link it into."""
    links = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]
