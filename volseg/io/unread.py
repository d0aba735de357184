"""Open a file, and leave its voxels unread if they are too many."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Box, Volume
from volseg.io.inputs.source import Request, Source
from volseg.io.scans import Spacing, as_volume, open_scan, read_labels, read_volume, respaced, triple
from volseg.workspace import memory
from volseg.workspace.lazy import Lazy, is_dask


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


def chunk_shape(source: Source) -> tuple[int, ...]:
    """The smallest box that a file gives at its share of the cost."""
    return source.chunked.chunks if source.chunked else (1, *source.grid.shape[1:])


def reader_of(source: Source) -> Callable[[Box], np.ndarray]:
    """A function that reads any box made of whole chunks."""
    return source.chunked.__getitem__ if source.chunked else lambda box: source.slices(box[0].start, box[0].stop)


def sampled_part(lines: list[np.ndarray], box: Box) -> tuple[Box, tuple[np.ndarray, ...]]:
    """Of the sample `array[np.ix_(*lines)]`: the part that lies in a box, and its indices there."""
    place = tuple(slice(*line.searchsorted([s.start, s.stop])) for line, s in zip(lines, box, strict=True))
    return place, np.ix_(*(line[part] - s.start for line, part, s in zip(lines, place, box, strict=True)))


def open_volume(path: str | PathLike[str], request: Request, *, lazy: bool = False, frugal: bool = False) -> Volume:
    """A scan, loaded if there is memory to separate it. Otherwise, or if `lazy`, its array is `Unread`."""
    with open_scan(path, replace(request, spacing=triple(request.spacing))) as source:
        shape, dtype = source.grid.shape, source.dtype
        if not lazy and memory.suits(shape, dtype.itemsize, frugal or source.chunked is not None):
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
    array = scan.array if isinstance(scan, Volume) else scan
    if is_dask(array) or type(array).__module__.startswith("zarr."):
        from volseg.io.dask_arrays import from_chunks

        scan = from_chunks(scan, lazy=lazy)
    if isinstance(scan, Volume) and (isinstance(scan.array, Unread | Lazy) or is_dask(scan.array)):
        return replace(scan, grid=respaced(scan.grid, triple(spacing)))
    return as_volume(scan, spacing=spacing)


def open_mask(mask: Any, volume: Volume, *, lazy: bool) -> Any:
    """The voxels of a mask, from a label file or an array. If `lazy`, they are left where they are if they can be."""
    if isinstance(mask, str | PathLike):
        if lazy:
            with open_scan(mask, request := Request(labels=True)) as source:
                moved = source.placed and source.grid.difference(volume.grid)
                if source.grid.shape == volume.grid.shape and not moved:
                    return Unread(mask, request, source.grid.shape, source.dtype)
        return read_labels(mask, volume)[0]
    if np.shape(mask) != volume.grid.shape:
        raise VolsegError(f"the mask has shape {np.shape(mask)}, but the scan has {volume.grid.shape}")
    return mask if lazy and is_dask(mask) else np.asarray(mask)
