"""Workspaces that keep their arrays on disk: one for this machine's threads, and one for a Dask cluster."""

from __future__ import annotations

import math
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from volseg import __version__
from volseg.core.errors import VolsegError, import_extra
from volseg.distributed.scratch import Scratch, ScratchArray
from volseg.workspace import memory
from volseg.workspace.blocks import BLOCK, Item, Progress, Result, Tally, Workspace
from volseg.workspace.parallel import usable_cores

SCRATCH_BYTES = 6
"""Per voxel, beside the scan's copy, at the fullest: phase, purity, two of depth, and the joints of bones."""
PENCIL_BYTES, LEAST_TASK_BYTES = 8, 150e6
"""What one thread holds: per voxel of a row of blocks while depth is measured, and at least for any block."""
THREADS_SHARE = 0.5
"""Of the free memory. The graph gets the rest."""
MOST_IN_TASK, TASKS_PER_THREAD = 16, 4
"""Blocks in a task: a few seconds of work, unless that leaves a thread too few tasks to even out the load."""
MOST_READERS = 4
"""Threads that copy a scan in: the disk sets the pace, and each holds a large piece."""
PATIENCE = 60
"""Seconds to wait for a cluster's first worker, or for running tasks to stop."""


def task_bytes(shape: Sequence[int]) -> float:
    """The most that one block function holds."""
    return max(LEAST_TASK_BYTES, PENCIL_BYTES * BLOCK**2 * max(shape))


def open_workspace(
    shape: tuple[int, ...],
    dtype: Any,
    scratch: str | os.PathLike[str] | None,
    scheduler: Any,
    threads: int | None,
    progress: Progress | None,
) -> DiskWorkspace:
    """A workspace for a scan, once it is clear that memory and disk will do."""
    padded = math.prod(n if n < BLOCK else -(-n // BLOCK) * BLOCK for n in shape)
    # Not the temporary folder: it is often small or held in memory, and a cluster does not share it.
    parent = scratch or ("." if os.access(".", os.W_OK) else tempfile.gettempdir())
    folder = Scratch(parent, padded * (dtype.itemsize + SCRATCH_BYTES))
    if scheduler is not None:
        return ClusterWorkspace(folder, scheduler, task_bytes(shape), threads, progress)
    return on_threads(folder, shape, threads, progress)


def on_threads(scratch: Scratch, shape: Sequence[int], threads: int | None, progress: Progress | None) -> DiskWorkspace:
    """As many of this machine's threads as its memory has room for."""
    memory.require(task_bytes(shape) / THREADS_SHARE, "even a block at a time, this scan")
    room = THREADS_SHARE * memory.available_memory()
    threads = max(1, min(threads or usable_cores(), int(room / task_bytes(shape))))
    return DiskWorkspace(scratch, room / threads, threads, progress)


class DiskWorkspace(Workspace):
    """This machine's threads. Kernels release the GIL, so processes would add only memory and an open port.

    Attributes
    ----------
    room
        The bytes that one task may take.
    """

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
        array.store(target, lock=False, scheduler="threads", num_workers=self.threads)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise VolsegError(f"the work on disk failed: {error.strerror or error} ({self.scratch.path})") from error


class ClusterWorkspace(DiskWorkspace):
    """The workers of a `dask.distributed` cluster, which must see the scratch folder at the same path.

    A stage's function goes to them as a file there. Unlike scattered data it outlives any worker, and its removal
    tells running tasks to stop.
    """

    def __init__(
        self, scratch: Scratch, scheduler: Any, needed: float, threads: int | None, progress: Progress | None
    ) -> None:
        distributed = import_extra("distributed", "dask")
        try:
            given = isinstance(scheduler, distributed.Client)
            self.client = scheduler if given else distributed.Client(scheduler, set_as_default=False)
            self.client.wait_for_workers(1, PATIENCE)
        except (OSError, ValueError) as error:  # a TimeoutError is an OSError
            raise VolsegError(f"cannot use the scheduler at {scheduler}: {str(error).splitlines()[0]}") from error

        def inspect(folder: str) -> tuple[str | None, bool]:  # sent by value, since volseg may be missing there
            with suppress(ImportError):
                return __import__("volseg").__version__, os.access(folder, os.W_OK)
            return None, False

        for worker, (version, sees) in self.client.run(inspect, str(scratch.path), on_error="ignore").items():
            if version != __version__:
                raise VolsegError(f"the worker {worker} needs volseg {__version__}, and has {version or 'none'}")
            if not sees:
                raise VolsegError(
                    f"the worker {worker} cannot write to {scratch.path.parent}; name a shared folder with --scratch"
                )
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        room = THREADS_SHARE * min(
            (w["memory_limit"] or memory.FRUGAL * w["nthreads"]) / w["nthreads"] for w in workers
        )
        if room < needed:
            each = memory.gigabytes(needed / THREADS_SHARE)
            raise VolsegError(f"this scan needs {each} for each thread of a worker; give them more, or fewer threads")
        super().__init__(scratch, room, threads, progress)

    def for_reading(self, shape: Sequence[int], anywhere: bool = False) -> DiskWorkspace:
        return self if anywhere else on_threads(self.scratch, shape, self.threads, self.progress).for_reading(shape)

    def store(self, array: Any, target: ScratchArray) -> None:
        array.store(target, lock=False, scheduler=self.client.get)

    def _map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        import cloudpickle
        from distributed import KilledWorker, as_completed, wait

        order = self.scratch.new_path(".pickle")
        order.write_bytes(cloudpickle.dumps(function))
        size = max(1, min(MOST_IN_TASK, len(items) // (TASKS_PER_THREAD * self._threads())))
        starts, tally = iter(range(0, len(items), size)), Tally(stage, len(items), self.progress)
        results: list[Any] = [None] * len(items)
        running: dict[Any, int] = {}
        finished = as_completed(loop=self.client.loop)
        try:
            # Few tasks are out at a time, so results never pile up on workers, and a new worker is soon fed.
            while True:
                for start in islice(starts, max(0, 2 * self._threads() - len(running))):
                    batch = pickle.dumps(items[start : start + size])  # or Dask would search it for its own objects
                    future = self.client.submit(
                        _run, order, batch, key=f"volseg-{order.parent.name}-{order.stem}-{start}"
                    )
                    running[future] = start
                    finished.add(future)
                if not running:
                    return results
                future = next(finished)
                for place, result in enumerate(future.result(), running.pop(future)):
                    results[place] = tally.add(result)
        except KilledWorker as error:
            raise VolsegError(f"workers died again and again while {stage.lower()}; see their logs") from error
        except _gone() as error:
            raise VolsegError(f"the cluster went away while {stage.lower()}") from error
        finally:
            order.unlink(missing_ok=True)
            if running:
                with suppress(Exception):  # a task that went on would write into folders that are being removed
                    wait(list(running), PATIENCE)

    def _threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))


def _gone() -> tuple[type[BaseException], ...]:
    from concurrent.futures import CancelledError

    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    return CancelledError, ClosedClientError, CommClosedError


def _run(order: Path, batch: bytes) -> list[Any]:
    """On a worker: a stage's function of some items, for as long as the order stands."""
    results = []
    for item in pickle.loads(batch):
        if not order.exists():
            raise VolsegError(f"a worker cannot see {order.parent}; name a shared folder with --scratch")
        results.append(_function_in(order)(item))
    return results


@lru_cache(maxsize=2)
def _function_in(order: Path) -> Callable[[Any], Any]:
    return pickle.loads(order.read_bytes())
