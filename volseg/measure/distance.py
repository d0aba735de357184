"""Exact distances by the lower envelope of parabolas, an axis at a time (Felzenszwalb and Huttenlocher 2012).

Unlike the separation's sweep of bytes, it has no cap, takes any labels, and costs no more where distances are long.
"""

from __future__ import annotations

import math

import numpy as np

from volseg.workspace.parallel import kernel


def sweep(labels: np.ndarray, squares: np.ndarray, axis: int, step: float, carried: np.ndarray | None = None) -> None:
    """Extend squared distances along one more axis, in place: to another label, or to where they are 0 already.

    They become 0 where there is no label. `carried` takes its value at the nearest place.
    """
    lines = -1, labels.shape[axis], math.prod(labels.shape[axis + 1 :])
    carried = np.empty(0, np.int32) if carried is None else carried
    _lower_envelope(labels.reshape(lines), squares.reshape(lines), float(step), carried.reshape(lines))


@kernel
def _lower_envelope(labels: np.ndarray, squares: np.ndarray, step: float, carried: np.ndarray) -> None:
    """Along the middle axis, a run of one label at a time."""
    length, carry = labels.shape[1], len(carried) > 0
    places, heights, begins = np.empty(length + 2), np.empty(length + 2), np.empty(length + 2)
    loads = np.zeros(length + 2, np.int32)
    for i in range(labels.shape[0]):
        for j in range(labels.shape[2]):
            stop = 0
            while stop < length:
                start, label = stop, labels[i, np.uint64(stop), j]
                while stop < length and labels[i, np.uint64(stop), j] == label:
                    squares[i, np.uint64(stop), j] = squares[i, np.uint64(stop), j] if label > 0 else 0
                    stop += 1
                top = -1
                for k in range(max(start - 1, 0), min(stop + 1, length) if label > 0 else 0):
                    place, begin = k * step, -np.inf
                    height = place * place + (squares[i, k, j] if start <= k < stop else 0.0)
                    if height < np.inf:
                        while top >= 0:
                            begin = (height - heights[top]) / (2 * (place - places[top]))
                            if begin > begins[top]:
                                break
                            top -= 1
                        top += 1
                        places[top], heights[top], begins[top] = place, height, begin
                        if carry:
                            loads[top] = carried[i, k, j]
                for k in range(stop - 1, start - 1 if top >= 0 else stop, -1):
                    while begins[top] > k * step:
                        top -= 1
                    squares[i, np.uint64(k), j] = heights[top] + k * step * (k * step - 2 * places[top])
                    if carry:
                        carried[i, k, j] = loads[top]
