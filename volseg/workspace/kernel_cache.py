"""Compiled kernels on disk. Whatever happens to the files costs only a compilation.

Numba's own cache shares an unlocked index between signatures, unpickles files unchecked, lets a full disk end the
run, and misses changes in other files. Here each signature has one file, which carries a digest of itself and of all
that went into it.
"""

import hashlib
import inspect
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from volseg.workspace.machine_code import MachineCode, host, toolchain

DIGEST_BYTES = 32
BUILT = Path(__file__).parent / "compiled"
"""The kernels that were compiled when the package was built."""
COMMON_PROCESSOR = "x86-64-v3"
"""What the build compiles for, so that a wheel or a container serves other computers: any PC since about 2015."""
COMMON_INSTRUCTIONS = {"avx", "avx2", "bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sahf", "xsave"}
SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT", "NUMBA_OPT")
"""Those that change the code, beside the processor."""

_host, _toolchain = cache(host), cache(toolchain)


class KernelCache:
    """The files that may hold one signature of a kernel."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        self.function, self.source = function, Path(function.__code__.co_filename)
        self.variant = _described(signature, set()), _toolchain(), [os.environ.get(name) for name in SETTINGS]
        self.made_from = _hash((self.variant, _described(function, set())))

    def load(self) -> Callable[..., Any] | None:
        for path in self._paths(built=True):
            with suppress(OSError):
                content = path.read_bytes()
                if content[:DIGEST_BYTES] == self._digest(path, code := content[DIGEST_BYTES:]):
                    return pickle.loads(code).linked(self.function.__name__)
        return None

    def save(self, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        code = pickle.dumps(MachineCode.of(compiled))
        for path in self._paths(built=False):
            draft = path.with_suffix(f".{os.urandom(4).hex()}")
            with suppress(OSError):
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft.write_bytes(self._digest(path, code) + code)
                    draft.replace(path)
                    return
                finally:
                    draft.unlink(missing_ok=True)

    def _paths(self, built: bool) -> Iterator[Path]:
        """In the package; then in NUMBA_CACHE_DIR, or else beside the source and in the user's cache folder."""
        name = self._name(_processor())
        if built:
            yield BUILT / (self._name((COMMON_PROCESSOR, "")) if has_common_processor() else name)
        own = f"volseg-{_hash(str(self.source.parent)).hex()[:12]}"
        if folder := os.environ.get("NUMBA_CACHE_DIR"):
            yield Path(folder, own, name)
            return
        yield self.source.parent / "__pycache__" / name
        import platformdirs

        yield Path(platformdirs.user_cache_dir("numba", False), own, name)

    def _name(self, processor: tuple[str, str]) -> str:
        return (
            f"{self.source.stem}.{self.function.__name__.strip('<>')}-{_hash((self.variant, processor)).hex()[:12]}.nbc"
        )

    def _digest(self, path: Path, code: bytes) -> bytes:
        return hashlib.sha256(self.made_from + path.name.encode() + code).digest()


def has_common_processor() -> bool:
    return _host()[1] >= COMMON_INSTRUCTIONS


def _processor() -> tuple[str, str]:
    """What numba compiles for."""
    name, instructions = _host()
    return os.environ.get("NUMBA_CPU_NAME", name), os.environ.get("NUMBA_CPU_FEATURES", ",".join(sorted(instructions)))


def _hash(value: Any) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


def _described(value: Any, seen: set[int]) -> Any:
    """All that numba freezes into machine code: bytecode, and the constants and callees that it names, in any file."""
    value = inspect.unwrap(value)  # of a kernel, the Python function
    if isinstance(value, FunctionType):
        if id(value) in seen:
            return value.__qualname__
        seen.add(id(value))
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = list(_named(value.__globals__, _names(value.__code__), set()))
        return _described([value.__code__, value.__defaults__, cells, named], seen)
    if isinstance(value, CodeType):
        return _described([value.co_code, value.co_consts, value.co_names, value.co_varnames], seen)
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", None), [_described(item, seen) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return value.dtype.descr, value.shape, value.tobytes()
    if isinstance(value, np.dtype):
        return value.descr
    if isinstance(value, type):
        return value.__qualname__, getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
    return getattr(value, "__name__", value)


def _names(code: CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]


def _named(space: dict[str, Any], names: list[str], seen: set[str]) -> Iterator[Any]:
    """What these names mean in a module, and in the modules that they name. Numba stands in for numpy."""
    for value in (space[name] for name in names if name in space):
        if not isinstance(value, ModuleType):
            yield value
        elif value.__name__ not in seen and value.__name__.partition(".")[0] not in ("numpy", "numba"):
            seen.add(value.__name__)
            yield from _named(vars(value), names, seen)
