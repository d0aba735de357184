"""Arrays that are not in memory, and the choice of when a scan stays that way. This module needs no extra."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from volseg.core.errors import VolsegError, import_extra
from volseg.core.volume import Box, Grid, Volume
from volseg.io.inputs.choosing import choose_volume
from volseg.io.inputs.source import Request, Source, by, voxel_type
from volseg.io.scans import Spacing, as_volume, open_scan, read_volume, respaced, triple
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
        memory.require(self.nbytes, f"an array of {by(self.shape[::-1])} voxels")
        return np.asarray(self[whole(self.shape)], dtype)


def _is_span(part: Any, length: int) -> bool:
    if not isinstance(part, slice) or part.step or None in (part.start, part.stop):
        return False
    return bool(0 <= part.start <= part.stop <= length)


@dataclass(frozen=True, eq=False)
class Unread:
    """The voxels of a file that has only been looked at."""

    path: str | PathLike[str]
    request: Request
    shape: tuple[int, ...]
    dtype: np.dtype

    @contextmanager
    def opened(self) -> Iterator[Source]:
        with open_scan(self.path, self.request) as source:
            yield source


def grain_of(source: Source) -> tuple[int, ...]:
    """The smallest box that a file gives at its share of the cost."""
    return source.chunked.chunks if source.chunked else (1, *source.grid.shape[1:])


def reader_of(source: Source) -> Callable[[Box], np.ndarray]:
    """A function that reads any box made of whole grains."""
    return source.chunked.__getitem__ if source.chunked else lambda box: source.slices(box[0].start, box[0].stop)


def sampled_part(lines: list[np.ndarray], box: Box) -> tuple[Box, tuple[np.ndarray, ...]]:
    """Of the sample `array[np.ix_(*lines)]`: the part that lies in a box, and its indices there."""
    place = tuple(slice(*line.searchsorted([s.start, s.stop])) for line, s in zip(lines, box, strict=True))
    return place, np.ix_(*(line[part] - s.start for line, part, s in zip(lines, place, box, strict=True)))


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def default_client() -> Any:
    """The Dask client that the program has opened, if any."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def require_extra() -> None:
    try:
        for module in ("zarr", "dask.array", "locket"):
            import_extra(module, "dask")
    except VolsegError as error:
        raise VolsegError(f"to work on disk, as a scan that does not fit memory must, {error}") from error


def open_volume(path: str | PathLike[str], request: Request, *, lazy: bool = False, frugal: bool = False) -> Volume:
    """A scan, loaded if there is memory to separate it. Otherwise, or if `lazy`, its array is `Unread`."""
    with open_scan(path, replace(request, spacing=triple(request.spacing))) as source:
        shape, dtype = source.grid.shape, source.dtype
        if not lazy and _suits_memory(shape, dtype, frugal or source.chunked is not None):
            return read_volume(source)
        if not source.by_range and source.chunked is None:
            remedy = "save it as OME-Zarr, TIFF slices, raw or uncompressed NIfTI, which are read a part at a time"
            memory.require(math.prod(shape) * dtype.itemsize, "it can only be read whole, which", remedy)
    array: Any = Unread(path, replace(request, spacing=None), shape, dtype)
    return Volume(array, source.grid, source.modality, source.notes, source.files, source.format)


def as_any_volume(scan: Any, spacing: Spacing | None, *, lazy: bool) -> Volume:
    """`as_volume`, but a file, Dask array or Zarr array that is too large, or any if `lazy`, is left where it is."""
    if isinstance(scan, str | PathLike):
        return open_volume(scan, Request(triple(spacing)), lazy=lazy)
    array: Any = scan.array if isinstance(scan, Volume) else scan
    if type(array).__module__.startswith("zarr."):
        array = import_extra("dask.array", "dask").from_zarr(array)
    if is_dask(array):
        array = getattr(array, "data", array)  # of an xarray
        if any(map(math.isnan, array.shape)):
            raise VolsegError("the Dask array's shape is unknown: call its compute_chunk_sizes() first")
        try:
            array = choose_volume(array, None)[0].astype(voxel_type(array.dtype))
        except VolsegError as error:
            raise VolsegError(f"the array given as a scan: {error}") from error
        given = scan if isinstance(scan, Volume) else Volume(array, Grid(array.shape, spacing_known=False))
        if not lazy and _suits_memory(array.shape, array.dtype, frugal=True):
            return as_volume(replace(given, array=array.compute()), spacing=spacing)
    elif isinstance(scan, Volume) and isinstance(scan.array, Unread | Lazy):
        given = scan
    else:
        return as_volume(scan, spacing=spacing)
    return replace(given, array=array, grid=respaced(given.grid, triple(spacing)))


def _suits_memory(shape: tuple[int, ...], dtype: np.dtype, frugal: bool) -> bool:
    needed = memory.work_bytes(shape, dtype.itemsize)
    if frugal and needed > memory.FRUGAL:
        return False
    return needed < memory.TRIFLE or memory.fits(needed + memory.LIBRARY_BYTES)
