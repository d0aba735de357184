"""Choosing the level: the partition that survives longest is the answer."""

import numpy as np


def longest_survival(
    heights: np.ndarray,
    changes: np.ndarray,
    low: float,
    high: float,
    tolerance: float,
    worth: np.ndarray | None = None,
) -> tuple[float, float]:
    """The widest range of levels, between `low` and `high`, over which the partition stays the same.

    Parameters
    ----------
    heights
        The levels of the joins, rising.
    changes
        The share of the partition that each join changes.
    tolerance
        How much change still counts as the same partition. The paper's rule is 0; among thousands of clusters some
        join at every level.
    worth
        What a unit of survival counts for the partition before each join, and for the last one. By default 1.
    """
    first, last = np.searchsorted(heights, low, side="right"), np.searchsorted(heights, high)
    edges = np.r_[low, heights[first:last], high]
    changed = np.r_[0.0, np.cumsum(changes[first:last])]
    stops = np.searchsorted(changed, changed + tolerance, side="right")
    start = int(((edges[stops] - edges[:-1]) * (1 if worth is None else worth[first : last + 1])).argmax())
    return float(edges[start]), float(edges[stops[start]])


def longest_survivals(
    groups: np.ndarray, heights: np.ndarray, count: int, low: float, high: float, tolerance: float, few: float
) -> np.ndarray:
    """For each of `count` trees, the two ends of the range in which its partition lasts longest.

    `groups` says which tree each join belongs to. A partition into more clusters has more joins to outlast, so it
    counts for the root of their number, once that is past `few`: or one lump of everything would always win.
    """
    groups, starts = np.r_[np.arange(count), groups], np.r_[np.full(count, low), heights.clip(low, high)]
    order = np.lexsort((starts, groups))
    groups, starts, first = groups[order], starts[order], order < count
    clusters = np.bincount(groups).cumsum()[groups] - np.arange(len(groups))
    changed = np.cumsum(np.where(first, 1, 1 / (clusters + 1)))
    ends = np.where(clusters > 1, np.roll(starts, -1), high)
    stops = ends[np.searchsorted(changed, changed + tolerance, side="right") - 1]
    best = np.lexsort(((starts - stops) * np.sqrt(1 + (clusters - 1) ** 2 / (clusters + few)), groups))[first]
    return np.column_stack([starts[best], stops[best]])
