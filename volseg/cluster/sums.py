"""Adding up the nodes and the links of a graph."""

import numpy as np

from volseg.workspace.parallel import kernel


def add_rows(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows in each of `count` groups."""
    return np.column_stack([np.bincount(groups, column, count) for column in values.T]).astype(np.float64)


def add_links(pairs: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One link for each pair of nodes, out of links that repeat. The lower node comes first."""
    return _add_links(np.ascontiguousarray(pairs, np.int32), np.ascontiguousarray(links, np.float32))


@kernel
def _add_links(pairs: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By a hash table of the pairs seen, which spares sorting them."""
    size = 2
    while size < 2 * len(pairs):
        size *= 2
    slots, found, sums, count = np.zeros(size, np.int32), np.empty_like(pairs), np.zeros_like(links), 0
    for row in range(len(pairs)):
        low, high = min(pairs[row, 0], pairs[row, 1]), max(pairs[row, 0], pairs[row, 1])
        slot = (low * 40_503 + high * 9_973) & (size - 1)
        while slots[slot] and (found[slots[slot] - 1, 0] != low or found[slots[slot] - 1, 1] != high):
            slot = (slot + 1) & (size - 1)
        if not slots[slot]:
            found[count, 0], found[count, 1] = low, high
            count += 1
            slots[slot] = count
        for column in range(links.shape[1]):
            sums[slots[slot] - 1, column] += links[row, column]
    return found[:count].copy(), sums[:count].copy()
