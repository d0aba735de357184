"""The workspace on a Dask cluster."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from volseg.core.errors import VolsegError, import_extra
from volseg.core.version import __version__
from volseg.workspace import memory
from volseg.workspace.blocks import Item, Progress, Result, StageProgress
from volseg.workspace.disk import THREADS_SHARE, DiskWorkspace, on_threads
from volseg.workspace.parallel import in_background
from volseg.workspace.scratch import Scratch, ScratchArray

MOST_IN_TASK, TASKS_PER_THREAD = 16, 4
"""Blocks in a task: a few seconds of work, unless that leaves a thread too few tasks to even out the load."""
TIMEOUT = 60
"""Seconds to wait for an answer, for a worker when there is none, or for running tasks to stop."""
POLL = 1.0
"""Seconds between checks, during a long wait, that the cluster can still work."""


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
        except (OSError, ValueError) as error:  # a TimeoutError is an OSError
            raise VolsegError(f"cannot use the scheduler at {scheduler}: {str(error).splitlines()[0]}") from error

        def inspect(folder: str) -> tuple[str | None, bool]:  # sent by value, since volseg may be missing there
            with suppress(ImportError):
                return __import__("volseg").__version__, os.access(folder, os.W_OK)
            return None, False

        with _cluster_faults("starting"):
            self._wait(partial(self.client.wait_for_workers, 1, 2 * TIMEOUT))
            found = _answer(partial(self.client.run, inspect, str(scratch.path), on_error="ignore"), "a worker")
            workers = _answer(partial(self.client.scheduler_info, n_workers=-1), "the scheduler")["workers"].values()
        for worker, (version, sees) in found.items():
            if version != __version__:
                raise VolsegError(f"the worker {worker} needs volseg {__version__}, and has {version or 'none'}")
            if not sees:
                raise VolsegError(
                    f"the worker {worker} cannot write to {scratch.path.parent}; name a shared folder with --scratch"
                )
        room = THREADS_SHARE * min(
            (w["memory_limit"] / w["nthreads"] if w["memory_limit"] else memory.FRUGAL for w in workers),
            default=memory.FRUGAL,
        )
        if room < needed:
            each = memory.gigabytes(needed / THREADS_SHARE)
            raise VolsegError(f"this scan needs {each} for each thread of a worker; give them more, or fewer threads")
        super().__init__(scratch, room, threads, progress)

    def for_reading(self, shape: Sequence[int], anywhere: bool = False) -> DiskWorkspace:
        return self if anywhere else on_threads(self.scratch, shape, self.threads, self.progress).for_reading(shape)

    def store(self, array: Any, target: ScratchArray) -> None:
        def get(graph: Any, keys: Any, **_: Any) -> Any:
            from dask.core import flatten

            tasks = _answer(partial(self.client.get, graph, keys, sync=False), "the scheduler")
            try:
                return self._wait(partial(self.client.gather, tasks))
            finally:
                self._cancel(list(flatten([tasks])))

        with self._writing(), _cluster_faults("reading"):
            array.store(target, lock=False, scheduler=get)

    def _map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        import cloudpickle
        from distributed import as_completed  # `wait` would need a default client

        function_file = self.scratch.new_path(".pickle")
        function_file.write_bytes(cloudpickle.dumps(function))
        counter = StageProgress(stage, len(items), self.progress)
        results: list[Any] = [None] * len(items)
        running: dict[Any, int] = {}
        finished = as_completed(loop=self.client.loop)
        try:
            with _cluster_faults(stage.lower()):
                size = max(1, min(MOST_IN_TASK, len(items) // (TASKS_PER_THREAD * max(1, self._threads()))))
                starts = iter(range(0, len(items), size))
                # Few tasks are out at a time, so results never pile up on workers, and a new worker is soon fed.
                while True:
                    for start in islice(starts, max(0, 2 * max(1, self._threads()) - len(running))):
                        batch = pickle.dumps(items[start : start + size])  # or Dask would search it for its own objects
                        key = f"volseg-{function_file.parent.name}-{function_file.stem}-{start}"
                        running[task := self.client.submit(_run, function_file, batch, key=key)] = start
                        finished.add(task)
                    if not running:
                        return results
                    task = self._wait(finished.__next__)
                    for place, result in enumerate(self._wait(task.result), running.pop(task)):
                        results[place] = counter.add(result)
        finally:
            function_file.unlink(missing_ok=True)
            if running:
                with suppress(Exception):  # a task that went on would write into folders that are being removed
                    if self._threads(POLL):
                        _answer(partial(list, as_completed(running, loop=self.client.loop)), "a worker")
                self._cancel(list(running))

    def _cancel(self, tasks: list[Any]) -> None:
        with suppress(Exception):  # the cluster may be gone
            _answer(partial(self.client.cancel, tasks), "the scheduler", POLL)

    def _threads(self, timeout: float | None = None) -> int:
        """Of the workers that take tasks: one that is short of memory is paused."""
        scheduler = self.client.scheduler
        with suppress(OSError, RuntimeError):  # it cannot be reached, or the client has closed its connections
            if scheduler and self.client.status == "running":
                ask = partial(self.client.sync, scheduler.ncores_running)
                return sum(_answer(ask, "the scheduler", timeout).values())
        raise futures.CancelledError

    def _wait(self, call: Callable[[], Result]) -> Result:
        """What a call gives, however long it takes, while there is a worker. Dask itself would wait for ever."""
        outcome, last_seen = in_background(call), time.monotonic()
        while not futures.wait([outcome], POLL).done:
            if self._threads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > TIMEOUT:
                raise _StalledError(f"the cluster has had no running worker for {TIMEOUT:g} s")
        return outcome.result()


class _StalledError(Exception):
    """The cluster neither works nor fails."""


def _answer(call: Callable[[], Result], of: str, timeout: float | None = None) -> Result:
    """What a call gives that should take a moment."""
    if not futures.wait([outcome := in_background(call)], timeout or TIMEOUT).done:
        raise _StalledError(f"{of} of the cluster has not answered for {TIMEOUT:g} s")
    return outcome.result()


@contextmanager
def _cluster_faults(doing: str) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except _StalledError as error:
        raise VolsegError(f"{error}, while {doing}") from error
    except KilledWorker as error:
        raise VolsegError(f"workers died again and again while {doing}; see their logs") from error
    except (futures.CancelledError, ClosedClientError, CommClosedError) as error:
        raise VolsegError(f"the cluster went away while {doing}") from error


def _run(function_file: Path, batch: bytes) -> list[Any]:
    """On a worker: a stage's function of some items, for as long as its file is there."""
    results = []
    for item in pickle.loads(batch):
        if not function_file.exists():
            raise VolsegError(f"a worker cannot see {function_file.parent}; name a shared folder with --scratch")
        results.append(_function_in(function_file)(item))
    return results


@lru_cache(maxsize=2)
def _function_in(function_file: Path) -> Callable[[Any], Any]:
    return pickle.loads(function_file.read_bytes())
