"""The box round each structure."""

import numpy as np

from volseg.core.volume import Box
from volseg.workspace.parallel import kernel


def boxes_of(ranks: np.ndarray) -> list[Box]:
    """As `scipy.ndimage.find_objects`, whose import would take a tenth of a small scan's picture.

    A value that does not occur has an empty box.
    """
    count = int(ranks.max()) + 1
    starts, stops = np.full((count, 3), max(ranks.shape)), np.zeros((count, 3), np.int64)
    _widen(np.require(ranks, requirements=["C", "W"]), starts, stops)
    return [tuple(map(slice, *ends)) for ends in zip(starts[1:].tolist(), stops[1:].tolist(), strict=True)]


@kernel
def _widen(ranks: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    depth, height, width = ranks.shape
    for z in range(depth):
        for y in range(height):
            row, first = ranks[z, y], 0
            for x in range(1, width + 1):
                if x == width or row[x] != row[first]:
                    rank = row[first]
                    for axis, start, stop in ((0, z, z + 1), (1, y, y + 1), (2, first, x)):
                        starts[rank, axis], stops[rank, axis] = (
                            min(starts[rank, axis], start),
                            max(stops[rank, axis], stop),
                        )
                    first = x
