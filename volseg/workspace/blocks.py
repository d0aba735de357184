"""Work on a scan one block at a time, so that the same functions serve threads, low memory and a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count, product
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from volseg.core.volume import Box
from volseg.workspace import memory
from volseg.workspace.parallel import thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Told the stage, the blocks done and the blocks in all."""

BLOCK = 96
"""Voxels along a block's edge: its arrays fit a cache, and a halo adds about a quarter."""
RESULT_COPIES = 4
"""What putting a stage's results together takes, in multiples of their size."""
_NO_HALO = np.zeros(3, np.int64)  # adding it is five times as quick as `broadcast_to`


class Store(Protocol):
    """An array that is read and written by boxes: numpy in memory, Zarr on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, box: Any, /) -> Any: ...
    def __setitem__(self, box: Any, values: Any, /) -> None: ...


class Workspace:
    """Where block functions run and keep their arrays: here, threads and memory.

    A block function writes whole blocks only, and never to a store that it reads, so it may run twice.
    """

    in_memory = True

    def __init__(self, threads: int | None = None, progress: Progress | None = None) -> None:
        self.threads, self.progress = threads, progress

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Store:
        return np.zeros(shape, dtype)

    def map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`function` of each item, in order."""
        counter = StageProgress(stage, len(items), self.progress)
        results = thread_map(lambda item: counter.add(function(item)), items, self.threads)
        memory.give_back()
        return results


class StageProgress:
    """Reports a stage's progress, and stops it with a message once its results outgrow the memory."""

    def __init__(self, stage: str, total: int, progress: Progress | None) -> None:
        self.stage, self.total, self.progress = stage, total, progress
        self._done, self._bytes, self._checked = count(1), 0, 0

    def add(self, result: Result) -> Result:
        self._bytes += sum(getattr(part, "nbytes", 0) for part in (result if isinstance(result, tuple) else [result]))
        if self._bytes > 1.05 * self._checked:
            self._checked = self._bytes
            what = f"the scan has so much fine detail that {self.stage.lower()}"
            memory.require(RESULT_COPIES * self._bytes, what, "separate a part of it with --box")
        if self.progress:
            self.progress(self.stage, next(self._done), self.total)
        return result


def tiles(shape: Sequence[int], size: int | Sequence[int] = BLOCK, sliver: int = 0) -> list[Box]:
    """Boxes that cover a shape, in C order. A remnant of at most `sliver` voxels goes with the box before it."""
    spans = []
    for n, edge in zip(shape, np.broadcast_to(size, len(shape)).tolist(), strict=True):
        starts = [start for start in range(0, n, edge) if not start or n - start > sliver]
        spans.append(list(map(slice, starts, [*starts[1:], n])))
    return list(product(*spans))


def corner(box: Box) -> np.ndarray:
    return np.array([s.start for s in box])


def extent(box: Box) -> tuple[int, ...]:
    return tuple(s.stop - s.start for s in box)


def bounds(voxels: np.ndarray) -> Box:
    """The box round voxels (n, 3)."""
    return tuple(slice(low, high + 1) for low, high in zip(voxels.min(0).tolist(), voxels.max(0).tolist(), strict=True))


def occupied(mask: np.ndarray, box: Box) -> Box | None:
    """The box round what is set in the mask of a box, if anything is."""
    plan = np.asarray(mask.any(axis=0))
    along = [np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), plan.any(axis=1), plan.any(axis=0))]
    return bounds(np.array([line[[0, -1]] for line in along]).T + corner(box)) if len(along[0]) else None


def grown(box: Box, halo: int | Sequence[int] | np.ndarray) -> Box:
    """A box with a halo round it, which may reach past the scan."""
    return tuple(slice(s.start - h, s.stop + h) for s, h in zip(box, (_NO_HALO + halo).tolist(), strict=True))


def within(box: Box, outer: Box) -> Box:
    """Where a box lies in the array of a larger one."""
    return tuple(slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True))


def overlap(box: Box, other: Box) -> Box:
    return tuple(slice(max(s.start, o.start), min(s.stop, o.stop)) for s, o in zip(box, other, strict=True))


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, n) for n in shape)


def read(store: Store, box: Box, dtype: DTypeLike | None = None, beyond: Any = "edge") -> np.ndarray:
    """A contiguous copy of a box. Past the scan, the edge is repeated, or with "constant" there are zeros."""
    inside = overlap(box, whole(store.shape))
    if inside == box:
        return np.array(store[box], dtype, order="C")
    found, part = np.asarray(store[inside]), within(inside, box)
    values = np.empty(extent(box), dtype or found.dtype)
    values[part] = found
    return repeat_edges(values, part, beyond)


def repeat_edges(values: np.ndarray, part: Box, beyond: Any = "edge") -> np.ndarray:
    """Fill an array in place round a part of it: as `np.pad`, without its copy."""
    for axis, span in enumerate(part):
        along = values.swapaxes(0, axis)
        along[: span.start], along[span.stop :] = (
            (along[span.start], along[span.stop - 1]) if beyond == "edge" else (0, 0)
        )
    return values


def slices(array: Store, axis: int, start: int, count: int = 1) -> np.ndarray:
    """Up to so many whole slices across an axis, which comes first."""
    box = list(whole(array.shape))
    box[axis] = slice(start, min(start + count, array.shape[axis]))
    return np.moveaxis(array[tuple(box)], axis, 0)
