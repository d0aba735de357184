"""How far two partitions agree. One contingency table serves every measure.

GCE, VI, NVI and the Rand index follow Liu et al. (doi:10.3233/JIFS-152327), so logarithms are to base 10.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.core.errors import VolsegError

CHUNK = 1 << 18  # samples counted at a time: bounds the memory, and the sorting that each sample takes part in


class Match(NamedTuple):
    """The structure of the second partition that fits one of the first best; None and 0 if none overlaps it."""

    label: int | None
    dice: float


class Contingency:
    """How many samples have each pair of labels. Build it with `compare`.

    Attributes
    ----------
    first, second, counts
        For each pair that occurs: its label in either partition, and its number of samples.
    """

    def __init__(self, first: ArrayLike, second: ArrayLike, counts: ArrayLike) -> None:
        self.first, self.second, self.counts = _sum_pairs(np.asarray(first), np.asarray(second), np.asarray(counts))
        self.total = int(self.counts.sum())
        if not self.total:
            raise VolsegError("there is nothing to compare: the partitions are empty")
        rows, self._first_sizes = _class_sizes(self.first, self.counts)
        columns, self._second_sizes = _class_sizes(self.second, self.counts)
        # Of each pair, its share of the two classes that it lies in.
        self._of_first = self.counts / self._first_sizes[rows]
        self._of_second = self.counts / self._second_sizes[columns]

    @property
    def gce(self) -> float:
        """Global consistency error, from 0 to 1. It is 0 for any refinement, so never read it alone."""
        return min(self._mean(1 - self._of_first), self._mean(1 - self._of_second))

    @property
    def vi(self) -> float:
        """Variation of information, in decimal digits: 0 for equal partitions."""
        return self._mean(np.log10(1 / (self._of_first * self._of_second)))

    @property
    def nvi(self) -> float:
        """VI over the logarithm of the first partition's number of classes; infinite if it alone has just one."""
        if len(self._first_sizes) == 1:
            return math.inf if self.vi else 0.0
        return self.vi / math.log10(len(self._first_sizes))

    @property
    def nmi(self) -> float:
        """Mutual information over the mean of the two entropies: 1 for equal partitions."""
        sizes = np.concatenate([self._first_sizes, self._second_sizes])
        entropies = float(sizes @ np.log10(self.total / sizes)) / self.total
        return max(1 - self.vi / entropies, 0.0) if entropies else 1.0

    @property
    def rand(self) -> float:
        """The share of pairs of samples that both partitions put together or both keep apart."""
        both, first, second, pairs = self._pairs()
        return (pairs + 2 * both - first - second) / pairs if pairs else 1.0

    @property
    def adjusted_rand(self) -> float:
        """The Rand index corrected for chance: 1 for equal partitions, about 0 for unrelated ones."""
        both, first, second, pairs = self._pairs()
        most = (first + second) * pairs - 2 * first * second
        return 2 * (both * pairs - first * second) / most if most else 1.0

    @property
    def dice(self) -> dict[int, Match]:
        """For each structure of the first partition, its best match in the second. Label 0 is no structure."""
        overlaps = np.where(self.second != 0, 2 / (1 / self._of_first + 1 / self._of_second), 0.0)
        best: dict[int, Match] = {}
        for label, other, dice in zip(self.first.tolist(), self.second.tolist(), overlaps.tolist(), strict=True):
            if label != 0 and dice > best.setdefault(label, Match(None, 0.0)).dice:
                best[label] = Match(other, dice)
        return best

    def without_background(self) -> Contingency:
        """The table without the samples that are 0 in both partitions, which swamp the others in most scans."""
        kept = (self.first != 0) | (self.second != 0)
        return Contingency(self.first[kept], self.second[kept], self.counts[kept])

    def _mean(self, per_pair: np.ndarray) -> float:
        return float(self.counts @ per_pair) / self.total

    def _pairs(self) -> list[int]:
        """Pairs of samples together in both, in the first, in the second, and all pairs. Python ints never overflow."""
        tables = self.counts, self._first_sizes, self._second_sizes, np.array([self.total])
        return [sum(math.comb(size, 2) for size in sizes.tolist()) for sizes in tables]


def compare(first: ArrayLike, second: ArrayLike) -> Contingency:
    """The contingency table of two label arrays of the same shape, in linear time and without copying them.

    Examples
    --------
    >>> table = compare([1, 1, 2, 2], [1, 1, 2, 3])
    >>> table.gce, round(table.rand, 3)
    (0.0, 0.833)
    """
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape:
        raise VolsegError(f"the partitions must have the same shape, not {first.shape} and {second.shape}")
    if not first.size:
        return Contingency([], [], [])
    tables = []
    for a, b in np.nditer([first, second], ["external_loop", "buffered", "refs_ok"], buffersize=CHUNK):
        starts = np.flatnonzero(np.r_[True, (a[1:] != a[:-1]) | (b[1:] != b[:-1])])  # label maps are long runs
        tables.append(_sum_pairs(a[starts], b[starts], np.diff(starts, append=len(a))))
    return Contingency(*map(np.concatenate, zip(*tables, strict=True)))


def _sum_pairs(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of labels once, in order, with the sum of its counts."""
    if (first != first).any() or (second != second).any():
        raise VolsegError("a partition holds NaN, which is no label")
    (firsts, rows), (seconds, columns) = np.unique(first, return_inverse=True), np.unique(second, return_inverse=True)
    cells, sums = _class_sizes(rows * len(seconds) + columns, counts)
    member = np.empty(len(sums), np.intp)
    member[cells] = np.arange(len(cells))
    return firsts[rows[member]], seconds[columns[member]], sums


def _class_sizes(labels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class of each entry, numbered from 0, and each class's summed counts (exact up to 2^53)."""
    classes = np.unique(labels, return_inverse=True)[1]
    return classes, np.bincount(classes, counts).astype(np.int64)
