"""Values by label, in memory that does not depend on how high the labels are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

LONGEST_DENSE = 2**20
"""Rows that a lookup may leave unused. Atlases and neuron tracings number a few structures up to 2^32."""


def by_label(labels: ArrayLike, values: ArrayLike, others: ArrayLike = 0) -> np.ndarray:
    """`lookup[label]` is that label's value, or else `others`. An array, or for very high labels a stand-in."""
    labels, values = np.asarray(labels, np.int64), np.asarray(values)
    if (length := labels.max(initial=0) + 1) > LONGEST_DENSE + len(labels):
        return SparseLookup(labels, values, others)  # type: ignore[return-value]
    lookup = np.full((length, *values.shape[1:]), others, values.dtype)
    lookup[labels] = values
    return lookup


class SparseLookup:
    """Indexed as the array would be: by a label, or by an array of labels."""

    def __init__(self, labels: np.ndarray, values: np.ndarray, others: ArrayLike) -> None:
        order = labels.argsort()
        self._labels = labels[order]
        self._values = np.concatenate([values[order], np.full((1, *values.shape[1:]), others, values.dtype)])

    def __len__(self) -> int:
        return int(self._labels[-1]) + 1

    def __getitem__(self, labels: Any) -> Any:
        if isinstance(labels, slice):
            labels = np.arange(*labels.indices(len(self)))
        if np.any(np.greater(labels, self._labels[-1])):
            raise IndexError(f"the highest label is {self._labels[-1]}")
        rows = self._labels.searchsorted(labels)
        return self._values[np.where(self._labels[rows] == labels, rows, -1)]
