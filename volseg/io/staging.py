"""Copy a scan to the scratch folder, a piece at a time: every later stage then reads it alike, whatever its chunks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Box, Volume
from volseg.io.inputs import repairs
from volseg.io.inputs.source import by
from volseg.io.unread import Unread, chunk_shape, reader_of, sampled_part
from volseg.workspace.blocks import BLOCK, Store, Workspace, tiles
from volseg.workspace.lazy import Lazy, is_dask
from volseg.workspace.memory import gigabytes

if TYPE_CHECKING:
    from volseg.workspace.disk import DiskWorkspace

PIECE = 4 * BLOCK
"""Voxels along a piece's edge: a multiple of the usual chunk sizes, so that most chunks are decoded once."""
DEPTHS = (PIECE, PIECE // 2, *(n for n in range(BLOCK, 0, -1) if BLOCK % n == 0))
COPIES = 3
"""Of a piece, that reading it may hold at once: compressed, decoded and converted."""


def staged(volume: Volume, workspace: Workspace) -> Volume:
    """A scan where the workspace can read it, repaired as loading it would have."""
    if workspace.in_memory:
        return volume
    copy, notes = _repaired(copied(volume.array, workspace), volume.modality, workspace)
    return replace(volume, array=copy, notes=volume.notes + notes)


def copied(array: Any, workspace: Workspace) -> Any:
    """An `Unread` file, or a Dask, numpy or lazy array, as an array that workers can read by boxes."""
    if workspace.in_memory or isinstance(array, Lazy):
        return array
    workspace = cast("DiskWorkspace", workspace)
    if isinstance(array, Unread):
        with array.opened() as source:
            if source.chunked is None and not source.by_range:
                return copied(source.read(), workspace)
            # Only the chunked format is sure to be something that workers can open for themselves.
            runner = workspace.for_reading(array.shape, anywhere=source.chunked is not None)
            piece = _piece(source.dtype, chunk_shape(source), array.shape, runner.room)
            target = workspace.zeros(array.shape, array.dtype, min(piece[0], BLOCK))
            runner.map("Reading", partial(_copy, reader_of(source), target), tiles(array.shape, piece))
    elif is_dask(array):
        runner = workspace.for_reading(array.shape, anywhere=True)
        piece = _piece(array.dtype, array.chunksize, array.shape, runner.room)
        target = workspace.zeros(array.shape, array.dtype, min(piece[0], BLOCK))
        runner.store(array.rechunk(piece), target)
    else:
        target = workspace.zeros(array.shape, array.dtype)
        workspace.for_reading(array.shape).map("Reading", partial(_copy, array.__getitem__, target), tiles(array.shape))
    return target


def _piece(dtype: np.dtype, chunk: Sequence[int], shape: Sequence[int], room: float) -> tuple[int, ...]:
    """The largest piece, of whole scratch chunks, that a task has room to read."""
    wide = [min(n, max(PIECE, -(-g // BLOCK) * BLOCK)) for g, n in zip(chunk[1:], shape[1:], strict=True)]
    narrow = [min(n, -(-g // BLOCK) * BLOCK) for g, n in zip(chunk[1:], shape[1:], strict=True)]
    for depth in DEPTHS[0 if chunk[0] > BLOCK else 2 :]:
        for plane in (wide, narrow):
            needed = COPIES * dtype.itemsize * max(min(depth, shape[0]) * math.prod(plane), math.prod(chunk))
            if needed <= room:
                return depth, *plane
    raise VolsegError(
        f"reading one of its chunks of {by(chunk[::-1])} voxels takes {gigabytes(needed)}, and a thread has "
        f"{gigabytes(room)}; use fewer threads, or save it in smaller chunks"
    )


def _copy(read: Callable[[Box], np.ndarray], target: Store, box: Box) -> None:
    values = read(box)
    for part in tiles(values.shape, BLOCK):  # or Zarr would hold a second copy of the piece
        target[tuple(slice(s.start + p.start, s.start + p.stop) for s, p in zip(box, part, strict=True))] = values[part]


@dataclass(frozen=True, eq=False)
class _Repaired(Lazy):
    """A scan read with its finite `limits` in place of NaN and infinity, and with air in place of padding."""

    array: Lazy
    shape: tuple[int, ...]
    dtype: np.dtype
    limits: tuple[float, float] | None
    padded: bool

    def read(self, box: Box) -> np.ndarray:
        values = self.array[box]
        if self.limits:
            repairs.make_finite(values, *self.limits)
        if self.padded:
            repairs.pad_with_air(values)
        return values


def _repaired(array: Lazy, modality: str | None, workspace: Workspace) -> tuple[Any, tuple[str, ...]]:
    if array.dtype.kind == "u":
        return array, ()
    boxes, lines = tiles(array.shape), repairs.sample_lines(array.shape)
    counts, lows, highs, parts = zip(*workspace.map("Checking", partial(_inspect, array, lines), boxes), strict=True)
    sample = np.zeros([len(line) for line in lines], array.dtype)
    for box, part in zip(boxes, parts, strict=True):
        sample[sampled_part(lines, box)[0]] = part
    limits, notes = None, []
    if count := sum(counts):
        limits = (min(lows), max(highs)) if count < math.prod(array.shape) else (0.0, 0.0)
        repairs.make_finite(sample, *limits)
        notes.append(repairs.non_finite_note(count))
    if (padding := repairs.padding_of(sample, modality)) is not None:
        notes.append(repairs.padding_note(padding))
    return _Repaired(array, array.shape, array.dtype, limits, padding is not None) if notes else array, tuple(notes)


def _inspect(array: Lazy, lines: list[np.ndarray], box: Box) -> tuple[int, float, float, np.ndarray]:
    """A block's count of voxels that are not finite, the range of the others, and its part of the sample."""
    values = array[box]
    finite = values if (known := repairs.is_measured(values)).all() else values[known]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (np.inf, -np.inf)
    return values.size - finite.size, low, high, values[sampled_part(lines, box)[1]]
