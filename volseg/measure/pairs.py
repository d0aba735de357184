"""What the measures between two structures share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from volseg.workspace.parallel import kernel

NEAR_VOXELS = 3.0
"""Structures this close are near each other however small they are: a picture does not show them apart."""


class Pairs(NamedTuple):
    """A value for each pair of structures. Each pair occurs once, with `first < second`, in rising order."""

    first: np.ndarray
    second: np.ndarray
    values: np.ndarray

    def where(self, keep: np.ndarray) -> "Pairs":
        return Pairs(self.first[keep], self.second[keep], self.values[keep])

    def by_structure(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`starts, others, values`: structure k has the partners `others[starts[k]:starts[k + 1]]`, in rising order."""
        owners = np.r_[self.second, self.first]
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(count + 2))
        return starts, np.r_[self.first, self.second][order], np.tile(self.values, 2)[order]


@kernel
def pair_key(a: int, b: int) -> np.int64:
    """One number for two labels, in either order."""
    return np.int64(min(a, b)) << 32 | np.int64(max(a, b))


def reduce_keys(keys: np.ndarray, values: np.ndarray, how: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    """Each key once, with its values reduced by `np.add` or `np.minimum`."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], how.reduceat(values[order], starts)


def collect_pairs(parts: Iterable[tuple[np.ndarray, np.ndarray]], how: np.ufunc) -> Pairs:
    """Join the keys and values that were found slice by slice."""
    all_keys, all_values = zip(*parts, strict=True)
    keys, values = reduce_keys(np.concatenate(all_keys), np.concatenate(all_values), how)
    return Pairs(keys >> 32, keys & 0xFFFFFFFF, values)


def are_near(gaps: Pairs, volumes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Which gaps are narrower than the radius of a ball as large as the smaller structure, or than a few voxels."""
    radius = np.cbrt(np.minimum(volumes[gaps.first], volumes[gaps.second]) * 3 / (4 * np.pi))
    return gaps.values <= np.maximum(radius, NEAR_VOXELS * steps.min())
