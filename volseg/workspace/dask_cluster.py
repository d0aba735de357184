"""The workspace on a Dask cluster."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from volseg.core.errors import VolsegError, import_extra
from volseg.core.version import __version__
from volseg.workspace import memory
from volseg.workspace.blocks import Item, Progress, Result, Tally
from volseg.workspace.disk import THREADS_SHARE, DiskWorkspace, on_threads
from volseg.workspace.scratch import Scratch, ScratchArray

MOST_IN_TASK, TASKS_PER_THREAD = 16, 4
"""Blocks in a task: a few seconds of work, unless that leaves a thread too few tasks to even out the load."""
PATIENCE = 60
"""Seconds to wait for a cluster's first worker, or for running tasks to stop."""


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
