"""Exact distances by the lower envelope of parabolas, an axis at a time (Felzenszwalb and Huttenlocher 2012).

Unlike the separation's sweep of bytes, it has no cap, takes any labels, and costs no more where distances are long.
"""

from __future__ import annotations

import math

import numpy as np

from volseg.workspace.parallel import kernel

STRETCH, FINE = 1024, 1 << 20
"""Voxels that are worked on together; parts of a square voxel, since the extremes of whole numbers vectorise."""


def sweep(labels: np.ndarray, squares: np.ndarray, axis: int, step: float, carried: np.ndarray | None = None) -> None:
    """Extend squared distances along one more axis, in place: to another label, or to where they are 0 already.

    They become 0 where there is no label. `carried` takes its value at the nearest place.
    """
    lines = -1, labels.shape[axis], math.prod(labels.shape[axis + 1 :])
    carried = np.empty(0, np.int32) if carried is None else carried
    _lower_envelope(labels.reshape(lines), squares.reshape(lines), float(step), carried.reshape(lines))


def shallow_squares(labels: np.ndarray, steps: np.ndarray, most: float) -> np.ndarray:
    """Squared distances to another label, several times as fast, where they and the box's side are `most` away at most.

    Greater ones come out as greater than that.
    """
    flat = labels.ravel()
    squares, spare = (flat > 0) * np.int32(2 * most**2 * FINE), np.zeros(flat.size, np.int32)
    for axis in (2, 1, 0):
        costs = np.rint((np.arange(int(most / steps[axis]) + 1) * steps[axis]) ** 2 * FINE).astype(np.int32)
        _nearest_within(flat, squares, spare, math.prod(labels.shape[axis + 1 :]), costs)
        squares, spare = spare, squares
    return np.multiply(squares, np.float32(1 / FINE), spare.view(np.float32), dtype=np.float32).reshape(labels.shape)


@kernel
def _nearest_within(labels: np.ndarray, before: np.ndarray, after: np.ndarray, stride: int, costs: np.ndarray) -> None:
    """Try every distance in turn, on stretches that vectorise, until none can be nearer."""
    margin = stride * (len(costs) - 1)
    for start in range(margin, len(labels) - margin, STRETCH):
        length = min(STRETCH, len(labels) - margin - start)
        here, found = labels[start:], after[start:]
        for k in range(len(costs)):
            back, ahead, cost, most = start - k * stride, start + k * stride, costs[k], np.int32(0)
            left, right, from_left, from_right = labels[back:], labels[ahead:], before[back:], before[ahead:]
            if k == 0:
                for i in range(length):
                    found[i] = from_left[i]
                continue
            for i in range(length):
                same = (left[i] == here[i]) & (right[i] == here[i])
                nearer = np.int32(min(from_left[i], from_right[i]) + cost) if same else cost
                found[i] = least = min(found[i], nearer)
                most = np.int32(max(most, least))
            if most <= costs[min(k + 1, len(costs) - 1)]:
                break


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
