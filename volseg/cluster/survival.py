"""Choosing the level: the partition that survives longest is the answer."""

import numpy as np


def longest_survivals(
    groups: np.ndarray,
    heights: np.ndarray,
    count: int,
    low: float,
    high: float,
    tolerance: float = 0,
    few: float = np.inf,
    powers: np.ndarray | float = 0.5,
) -> np.ndarray:
    """For each of `count` trees, the widest range of levels from `low` to `high` in which its partition stays the same.

    Parameters
    ----------
    groups, heights
        The tree and the level of each join.
    tolerance
        The share by which the number of clusters may change. The paper's rule is 0, but among thousands of clusters
        some join at every level.
    few, powers
        A partition into more than a few clusters has many joins to outlast, and counts for a power of their number,
        which may differ by tree: otherwise one lump of everything would always win.
    """
    groups, starts = np.r_[np.arange(count), groups], np.r_[np.full(count, low), heights.clip(low, high)]
    order = np.lexsort((starts, groups))
    groups, starts, first = groups[order], starts[order], order < count
    clusters = np.bincount(groups).cumsum()[groups] - np.arange(len(groups))
    changed = np.cumsum(np.where(first, 1, 1 / (clusters + 1)))
    ends = np.where(clusters > 1, np.roll(starts, -1), high)
    stops = ends[np.searchsorted(changed, changed + tolerance, side="right") - 1]
    best = np.lexsort(
        (
            (starts - stops) * (1 + (clusters - 1) ** 2 / (clusters + few)) ** np.broadcast_to(powers, count)[groups],
            groups,
        )
    )[first]
    return np.column_stack([starts[best], stops[best]])
