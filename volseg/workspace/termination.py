"""Tidy up before SIGTERM or SIGHUP ends the process, as `kill`, `timeout`, batch systems and a lost terminal do.

A program's own handlers are left alone, and the process still ends by the signal.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_last_acts: list[Callable[[], object]] = []
_received: list[int] = []
_open_blocks = 0


def before_termination(act: Callable[[], object]) -> None:
    """Call this if the process is told to end. Only the main thread can catch that."""
    _last_acts.append(act)
    _replace_handlers(signal.SIG_DFL, _stop)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let the process end only after the block has tidied up."""
    global _open_blocks
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _open_blocks += 1
    try:
        _replace_handlers(signal.SIG_DFL, _stop)
        yield
    finally:
        _open_blocks -= 1
        if _received and not _open_blocks:
            _end()
        if not (_open_blocks or _last_acts):
            _replace_handlers(_stop, signal.SIG_DFL)


def _replace_handlers(old: object, new: Callable[..., None] | signal.Handlers) -> None:
    for stop in STOPS if threading.current_thread() is threading.main_thread() else ():
        if signal.getsignal(stop) == old:
            signal.signal(stop, new)


def _stop(number: int, _: object) -> None:
    _received.append(number)
    if len(_received) > 1:  # `timeout` sends it twice
        return
    if _open_blocks:
        raise SystemExit(128 + number)
    _end()


def _end() -> None:
    for act in _last_acts:
        act()
    signal.signal(_received[0], signal.SIG_DFL)
    signal.raise_signal(_received[0])
    raise SystemExit(128 + _received[0])  # the first process of a container cannot be ended by default handlers
