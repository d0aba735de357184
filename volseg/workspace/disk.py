"""The workspace that keeps its arrays on disk."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from numpy.typing import DTypeLike

from volseg.core.errors import VolsegError
from volseg.workspace import memory
from volseg.workspace.blocks import BLOCK, Item, Progress, Result, Workspace
from volseg.workspace.parallel import usable_cores
from volseg.workspace.scratch import Scratch, ScratchArray
from volseg.workspace.termination import unwinding_on_termination

SCRATCH_BYTES = 7
"""Per voxel, beside the scan's copy, at the fullest: phase, purity, probability, three of depth, and evidence."""
PENCIL_BYTES, LEAST_TASK_BYTES = 8, 150e6
"""What one thread holds: per voxel of a row of blocks while depth is measured, and at least for any block."""
THREADS_SHARE = 0.5
"""Of the free memory. The graph gets the rest."""
MOST_READERS = 4
"""Threads that copy a scan in: the disk sets the pace, and each holds a large piece."""


def task_bytes(shape: Sequence[int]) -> float:
    """The most that one block function holds."""
    return max(LEAST_TASK_BYTES, PENCIL_BYTES * BLOCK**2 * max(shape))


def scratch_for(shape: Sequence[int], itemsize: int, parent: str | os.PathLike[str] | None) -> Scratch:
    """A folder with room for the work on a scan."""
    padded = math.prod(n if n < BLOCK else -(-n // BLOCK) * BLOCK for n in shape)
    needed = padded * (itemsize + SCRATCH_BYTES)
    try:  # not the temporary folder first: it is often small or held in memory, and a cluster does not share it
        return Scratch(parent or ".", needed)
    except VolsegError:
        if not parent:
            with suppress(VolsegError):
                return Scratch(tempfile.gettempdir(), needed)
        raise


def on_threads(scratch: Scratch, shape: Sequence[int], threads: int | None, progress: Progress | None) -> DiskWorkspace:
    """As many of this machine's threads as its memory has room for."""
    remedy = "name a folder on a disk with --scratch" if scratch.memory else ""
    memory.require(scratch.memory + task_bytes(shape) / THREADS_SHARE, "even a block at a time, this scan", remedy)
    room = THREADS_SHARE * (memory.available_memory() - scratch.memory)
    threads = max(1, min(threads or usable_cores(), int(room / task_bytes(shape))))
    return DiskWorkspace(scratch, room / threads, threads, progress)


class DiskWorkspace(Workspace):
    """This machine's threads. Kernels release the GIL, so processes would add only memory and an open port.

    Attributes
    ----------
    room
        The bytes that one task may take.
    """

    in_memory = False

    def __init__(self, scratch: Scratch, room: float, threads: int | None, progress: Progress | None) -> None:
        super().__init__(threads, progress)
        self.scratch, self.room = scratch, room

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike, depth: int = BLOCK) -> ScratchArray:
        with self._writing():
            return ScratchArray(self.scratch, shape, dtype, depth)

    def map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        with self._writing():
            return self._map(stage, function, items)

    def _map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return super().map(stage, function, items)

    def for_reading(self, shape: Sequence[int], anywhere: bool = False) -> DiskWorkspace:
        """The workspace that copies a scan in. Unless it can be read `anywhere`, that is in this process."""
        threads = self.threads or 1
        readers = min(threads, MOST_READERS)
        return DiskWorkspace(self.scratch, self.room * threads / readers, readers, self.progress)

    def store(self, array: Any, target: ScratchArray) -> None:
        """Compute a Dask array whose chunks are made of whole chunks of `target`."""
        with self._writing(), ThreadPoolExecutor(self.threads) as pool:
            array.store(target, lock=False, scheduler="threads", pool=pool)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with unwinding_on_termination():  # or threads would write into the folder while it is removed
                yield
        except OSError as error:
            raise VolsegError(f"the work on disk failed: {error.strerror or error} ({self.scratch.path})") from error
