"""How far each cell of a coarse grid is walled in: what tells marrow from the flesh outside a bone."""

from __future__ import annotations

from itertools import product

import numpy as np

from volseg.features import filters
from volseg.workspace.parallel import kernel, thread_map


def enclosure(walls: np.ndarray, open_air: np.ndarray, steps: np.ndarray, reach: float) -> np.ndarray:
    """The share of 26 rays from each cell that a wall stops. Rays that leave the scan tell nothing, and do not count.

    Parameters
    ----------
    walls
        The share of a ray that each cell stops.
    open_air
        Cells at which a ray has escaped.
    steps, reach
        A cell's size along z, y, x, and the distance at which a wall counts for 1 / e.
    """
    # Two more layers of cells, where rays are lost, so that no ray wraps round.
    inside = np.pad(np.ones(walls.shape, np.float32), 1).reshape(-1)
    stops = np.pad(np.where(open_air, 0, walls).astype(np.float32), 1)
    passes = np.pad(np.where(open_air, 0, 1 - walls).astype(np.float32), 1).reshape(-1)
    directions = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])

    def cast(some: np.ndarray) -> np.ndarray:
        (hit, gone), sums = np.zeros((2, len(inside)), np.float32), np.zeros((2, len(inside)), np.float32)
        for direction in some:
            fade = np.float32(np.exp(-np.linalg.norm(direction * steps) / reach))
            _cast(
                stops.reshape(-1), passes, inside, direction @ filters.strides(stops), fade, hit, gone, sums[0], sums[1]
            )
        return sums

    sums, others = thread_map(cast, np.split(directions, 2))
    stopped, lost = np.add(sums, others, out=sums)
    return (stopped / np.maximum(len(directions) - lost, 1)).reshape(stops.shape)[1:-1, 1:-1, 1:-1]


@kernel
def _cast(
    stops: np.ndarray,
    passes: np.ndarray,
    inside: np.ndarray,
    step: int,
    fade: np.float32,
    hit: np.ndarray,
    gone: np.ndarray,
    stopped: np.ndarray,
    lost: np.ndarray,
) -> None:
    """Follow every cell's ray in one direction at once: a ray's fate follows from that of the next cell's."""
    # Cells less than a step apart do not depend on each other, so a run of that length vectorises.
    length, count = abs(step), len(stops) - abs(step)
    for done in range(0, count, length):
        run = min(length, count - done)
        start = count - done - run if step > 0 else length + done
        cell, ahead = np.uint64(start), np.uint64(start + step)
        for i in range(np.uint64(run)):
            hit[cell + i] = inside[cell + i] * (stops[ahead + i] + passes[ahead + i] * fade * hit[ahead + i])
        for i in range(np.uint64(run)):
            onward = passes[ahead + i] * fade * gone[ahead + i]
            gone[cell + i] = inside[cell + i] * (np.float32(1) - inside[ahead + i] + onward)
    for i in range(len(stops)):
        stopped[i] += hit[i]
        lost[i] += gone[i]
