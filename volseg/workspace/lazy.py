"""Arrays that are not in memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from volseg.core.volume import Box
from volseg.workspace import memory
from volseg.workspace.blocks import BLOCK, whole

SLAB_SHARE = 0.2
"""Of the free memory: the most that the slices held by a streaming writer may take."""


class Lazy:
    """An array that is read by indexing, by slices in turn, or whole if it fits."""

    shape: tuple[int, ...]
    dtype: np.dtype
    ndim = 3

    def read(self, box: Box) -> np.ndarray:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, tuple) and len(key) == self.ndim and all(map(_is_span, key, self.shape)):
            return self.read(key)
        return self.to_dask()[key].compute(scheduler="threads")

    def to_dask(self) -> Any:
        import dask.array as da

        def block(block_info: Any) -> np.ndarray:  # a closure, so that the graph keeps the files
            return self.read(tuple(slice(*span) for span in block_info[None]["array-location"]))

        chunks = da.core.normalize_chunks(2 * BLOCK, self.shape)
        return da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0, 0), self.dtype))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __iter__(self) -> Iterator[np.ndarray]:
        depth = self.shape[0]
        step = int(np.clip(SLAB_SHARE * memory.available_memory() * depth / self.nbytes, 1, BLOCK // 4))
        for start in range(0, depth, step):
            yield from self[slice(start, min(start + step, depth)), *whole(self.shape[1:])]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        memory.require(self.nbytes, f"an array of {math.prod(self.shape):,} voxels")
        return np.asarray(self[whole(self.shape)], dtype)


def _is_span(part: Any, length: int) -> bool:
    if not isinstance(part, slice) or part.step or None in (part.start, part.stop):
        return False
    return bool(0 <= part.start <= part.stop <= length)


def as_array(store: Any) -> Any:
    """A store as users get it: numpy as it is, and one on disk as a Dask array."""
    return store.to_dask() if isinstance(store, Lazy) else store


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")
