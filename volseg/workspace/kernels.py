"""A function that runs as machine code. Numba is imported only if that has to be compiled."""

import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, update_wrapper
from typing import Any

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
LINKABLE = tuple(f"0.{minor}." for minor in range(44, 51))
"""The llvmlite of numba 0.61 to 0.68, whose internals `machine_code` relies on. Each numba needs its own llvmlite."""

_preparing = threading.RLock()
_listeners: list[Callable[[], None]] = []


class Kernel:
    """Is compiled, or read from a file, for each signature: each combination of types that it is called with."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != self.py_func.__code__.co_argcount:
            bound = inspect.signature(self.py_func).bind(*arguments, **named)
            bound.apply_defaults()
            arguments = bound.args
        signature = tuple(map(_type_of, arguments))
        if signature not in self._entries:
            with _preparing:
                if signature not in self._entries:
                    self._entries[signature] = self._prepared(signature, arguments)
        return self._entries[signature](*arguments)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @property
    def signatures(self) -> list[Any]:
        """Those that this process has used, from Python or from another kernel."""
        return [*self._entries, *self._callee.signatures]

    def _prepared(self, signature: tuple[Any, ...], arguments: tuple[Any, ...]) -> Callable[..., Any]:
        import llvmlite

        if not llvmlite.__version__.startswith(LINKABLE):
            _warn_of_numba()
            return self._dispatcher()
        from volseg.workspace.kernel_cache import KernelCache

        files = KernelCache(self.py_func, signature)
        if loaded := files.load():
            return loaded
        for tell in _listeners:
            tell()
        import numba

        if numba.config.DISABLE_JIT:
            return self.py_func
        dispatcher, types = self._dispatcher(), tuple(map(numba.typeof, arguments))
        entry = dispatcher.compile(types)
        files.save(dispatcher.overloads[types])
        return entry

    def _dispatcher(self, **options: bool) -> Any:
        import numba

        return numba.njit(self.py_func, **OPTIONS, **options)

    @cached_property
    def _callee(self) -> Any:
        return self._dispatcher(no_cpython_wrapper=True)

    @property
    def _numba_type_(self) -> Any:
        """What numba takes it for, where another kernel calls it."""
        return self._callee._numba_type_


@contextmanager
def on_compiling(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell`, once, if a kernel has to be compiled because no file holds it."""
    _listeners.append(once := cache(tell))
    try:
        yield
    finally:
        _listeners.remove(once)


@cache
def _warn_of_numba() -> None:
    warnings.warn(
        "with this numba, volseg compiles anew in every run; installing volseg again mends that", stacklevel=1
    )


def _type_of(value: Any) -> Any:
    """All that decides a value's type in numba, which need not be asked about arrays, numbers and tuples."""
    kind = type(value)
    if kind is int:
        return int, value.bit_length() // 64
    if hasattr(value, "dtype"):
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return kind, value.dtype, value.ndim, layout, flags.writeable, flags.aligned
    if isinstance(value, tuple):
        return kind, tuple(map(_type_of, value))
    if value is None or isinstance(value, int | float):
        return kind
    import numba

    return str(numba.typeof(value))
