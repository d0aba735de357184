"""Compiled kernels, and the threads that run them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Thread
from typing import Any, TypeVar, cast

from volseg.workspace.kernels import Kernel

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def kernel(function: Function) -> Function:
    """Compile a hot loop. Kernels release the GIL; numba's own `parallel` is unsafe under threads and forks."""
    return cast(Function, Kernel(function))


def usable_cores() -> int:
    """The cores that this process may use, or the limit that `thread_limit` set."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _thread_limit.get() or cores


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use this many threads for reading, separating, measuring and writing. None leaves it as it is."""
    token = _thread_limit.set(threads or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> list[Result]:
    """`function` of each item, in order."""
    pool = ThreadPoolExecutor(threads or usable_cores())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the queue


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a thread that does not keep the program from ending, as one of a pool would."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future
