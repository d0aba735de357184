"""Which structures hide others inside them."""

from collections.abc import Sequence

import numpy as np

from volseg.render.boxes import boxes_of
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
    sample, numbers = np.ascontiguousarray(thinned(labels, SAMPLES_PER_AXIS)), np.array([0, *sorted(shown)])
    sample = numbers.searchsorted(sample) * np.isin(sample, numbers)  # ranks, since labels may be very high
    sizes, boxes = np.bincount(sample.ravel()), boxes_of(sample)
    sizes[0] = 0
    found, housed = [], np.zeros(len(sizes), bool)
    for label in np.argsort(-sizes, kind="stable")[: min(CANDIDATES, np.count_nonzero(sizes))].tolist():
        around = sample[boxes[label - 1]]
        wall = around == label
        blocked = np.zeros(wall.shape, np.uint8)
        for axis in range(3):
            blocked += np.logical_or.accumulate(wall, axis)
            blocked += np.flip(np.logical_or.accumulate(np.flip(wall, axis), axis), axis)
        # Glass within glass is hard to read, so there it takes a closed shell: a ring in a housing stays solid.
        least = 6 if housed[label] else BLOCKED_DIRECTIONS
        hidden = np.bincount(around[(blocked >= least) & ~wall], minlength=len(sizes)) > sizes / 2
        if sizes[hidden].sum() > HIDDEN_SHARE * sizes[label]:
            found.append(int(numbers[label]))
            housed |= hidden
    return found
