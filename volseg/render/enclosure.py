"""Which structures hide others inside them."""

from collections.abc import Sequence

import numpy as np

from volseg.render.upright import thinned

SAMPLES_PER_AXIS = 96
"""Enough to see a housing's walls, and quick."""
CANDIDATES = 6
"""Only the largest few structures are asked: a housing is large."""
BLOCKED_DIRECTIONS = 4
"""Of the six along the axes. Four is a tube; a neighbour in a pack, or a joint's socket, blocks fewer."""
HIDDEN_SHARE = 0.002
"""What lies inside, as a share of the housing's volume: a few specks do not turn a bone to glass."""


def enclosing(labels: np.ndarray, shown: Sequence[int]) -> list[int]:
    """Those of the shown structures that surround most of another shown one."""
    sample = np.ascontiguousarray(thinned(labels, SAMPLES_PER_AXIS))
    sample = np.where(np.isin(sample, shown), sample, 0)
    values, inverse, sizes = np.unique(sample[sample > 0], return_inverse=True, return_counts=True)
    found = []
    for candidate in np.argsort(-sizes, kind="stable")[:CANDIDATES]:
        wall = sample == values[candidate]
        blocked = np.zeros(sample.shape, np.uint8)
        for axis in range(3):
            blocked += np.logical_or.accumulate(wall, axis)
            blocked += np.flip(np.logical_or.accumulate(np.flip(wall, axis), axis), axis)
        hidden = np.bincount(inverse, (blocked >= BLOCKED_DIRECTIONS)[sample > 0])
        hidden[candidate] = 0
        if sizes[hidden > sizes / 2].sum() > HIDDEN_SHARE * sizes[candidate]:
            found.append(int(values[candidate]))
    return found
