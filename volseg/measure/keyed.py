"""Partial results that add up over blocks: sums and histograms, by structure or by pair of structures."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

PAIR_BITS, BIN_BITS = 26, 11
NEAR_VOXELS = 3.0
"""Structures this close are near each other however small they are: a picture does not show them apart."""
BINS_PER_FOLD = 40
"""Bins of a histogram are 2.5 % wide. Each keeps the mean of its values, so percentiles are much finer."""


def pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number for two structures, in either order."""
    return np.minimum(a, b).astype(np.int64) << PAIR_BITS | np.maximum(a, b)


def pairs_of(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> PAIR_BITS, keys & (1 << PAIR_BITS) - 1


def rows_of(arrays: Iterable[np.ndarray], keep: np.ndarray) -> list[np.ndarray]:
    """The same rows of each, by a mask or by number. `take` is several times as fast as indexing."""
    rows = np.flatnonzero(keep) if keep.dtype == bool else keep
    return [values.take(rows, axis=0) for values in arrays]


class Keyed(NamedTuple):
    """Rising keys, each once, and a row of values for each."""

    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray, how: np.ufunc = np.add) -> Keyed:
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return cls(keys[order[starts]].astype(np.int64), how.reduceat(values.take(order, axis=0), starts))

    @classmethod
    def joined(cls, parts: Iterable[Keyed], how: np.ufunc = np.add) -> Keyed:
        keys, values = map(np.concatenate, zip(*parts, strict=True))
        return cls.of(keys, values, how)

    @property
    def nbytes(self) -> int:
        """What a workspace watches as results come in."""
        return self.keys.nbytes + self.values.nbytes

    def where(self, keep: np.ndarray) -> Keyed:
        return Keyed(*rows_of(self, keep))

    def at(self, keys: np.ndarray, missing: float = np.nan) -> np.ndarray:
        values, there = np.full((len(keys), *self.values.shape[1:]), missing, float), np.isin(keys, self.keys)
        values[there] = self.values[np.searchsorted(self.keys, keys[there])]
        return values

    def by_structure(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of pairs, `starts, others, values`: structure k has the partners `others[starts[k]:starts[k + 1]]`."""
        first, second = pairs_of(self.keys)
        owners = np.r_[second, first]
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(count + 2))
        return starts, np.r_[first, second][order], np.tile(self.values, 2)[order]


def histogram(keys: np.ndarray, values: np.ndarray, weights: np.ndarray, fine: float) -> Keyed:
    """For each key, weighted values of 0 or more. Below `fine`, bins get no narrower, and 0 has its own."""
    bins = np.ceil(BINS_PER_FOLD * np.log1p(values / fine)).astype(np.int64)
    return Keyed.of(keys.astype(np.int64) << BIN_BITS | bins, np.column_stack([weights, weights * values]))


def bins_of(histograms: Keyed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The key, the mean value and the weight of each bin."""
    weights, totals = histograms.values.T
    return histograms.keys >> BIN_BITS, totals / weights, weights


def quantiles(keys: np.ndarray, values: np.ndarray, weights: np.ndarray, shares: Sequence[float] | np.ndarray) -> Keyed:
    """For each key, the values below which these shares of its weight lie. Shares may differ by key: (keys, n).

    The rows must be in order of key and then of value, as the bins of histograms are.
    """
    passed = np.r_[0, np.cumsum(weights, dtype=float)]
    ends = np.r_[np.flatnonzero(np.diff(keys, prepend=-1)), len(keys)][:, None]
    wanted = passed[ends[:-1]] + np.asarray(shares) * np.diff(passed[ends], axis=0)
    return Keyed(keys[ends[:-1, 0]], values[(np.searchsorted(passed, wanted) - 1).clip(ends[:-1], ends[1:] - 1)])


def are_near(gaps: Keyed, volumes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Which gaps are narrower than the radius of a ball as large as the smaller structure, or than a few voxels."""
    first, second = pairs_of(gaps.keys)
    radius = np.cbrt(np.minimum(volumes[first], volumes[second]) * 3 / (4 * np.pi))
    return gaps.values <= np.maximum(radius, NEAR_VOXELS * steps.min())
