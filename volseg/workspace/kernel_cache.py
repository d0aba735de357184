"""Compiled kernels on disk. Whatever happens to the files costs only a compilation.

Numba's own cache shares an unlocked index between signatures, unpickles files unchecked, lets a full disk end the
run, and misses changes in other files. Here each signature has one file, which carries a digest of itself and of all
that went into it.
"""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

DIGEST_BYTES = 32


class KernelCache(caching.NullCache):
    """Takes the place of a numba dispatcher's cache."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                content = path.read_bytes()
                if content[:DIGEST_BYTES] == self._digest(signature, code := content[DIGEST_BYTES:]):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        code = serialize.dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            draft = path.with_suffix(f".{os.urandom(4).hex()}")
            with suppress(OSError):
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft.write_bytes(self._digest(signature, code) + code)
                    draft.replace(path)
                    return
                finally:
                    draft.unlink(missing_ok=True)

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """In NUMBA_CACHE_DIR; or else beside the source, and failing that in the user's cache folder."""
        source = Path(self.function.__code__.co_filename)
        variant = (str(signature), codegen.magic_tuple(), sys.implementation.cache_tag, numba.config.BOUNDSCHECK)
        name = f"{source.stem}.{self.function.__name__.strip('<>')}-{_hash(variant).hex()[:12]}.nbc"
        own = f"volseg-{_hash(str(source.parent)).hex()[:12]}"
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR, own, name)]
        return [source.parent / "__pycache__" / name, Path(user_cache_dir("numba", False), own, name)]

    def _digest(self, signature: Any, code: bytes) -> bytes:
        made_from = (numba.__version__, np.__version__, _described(signature, set()), _described(self.function, set()))
        return hashlib.sha256(_hash(made_from) + code).digest()


def _hash(value: Any) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


def _described(value: Any, seen: set[int]) -> Any:
    """All that numba freezes into machine code: bytecode, and the constants and callees that it names, in any file."""
    value = inspect.unwrap(value)  # of a kernel or an intrinsic, the Python function
    if isinstance(value, FunctionType):
        if id(value) in seen:
            return value.__qualname__
        seen.add(id(value))
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = list(_named(value.__globals__, _names(value.__code__), set()))
        return _described([value.__code__, value.__defaults__, cells, named], seen)
    if isinstance(value, CodeType):
        return _described([value.co_code, value.co_consts, value.co_names, value.co_varnames], seen)
    if isinstance(value, numba.types.BaseTuple):
        return _described([str(value), getattr(value, "fields", None), value.types], seen)
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", None), [_described(item, seen) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return value.dtype.descr, value.shape, value.tobytes()
    if isinstance(value, type):
        return value.__qualname__, getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
    return getattr(value, "__name__", value)


def _names(code: CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]


def _named(space: dict[str, Any], names: list[str], seen: set[str]) -> Iterator[Any]:
    """What these names mean in a module, and in the modules that they name. Numpy and numba count by version."""
    for value in (space[name] for name in names if name in space):
        if not isinstance(value, ModuleType):
            yield value
        elif value.__name__ not in seen and value.__name__.partition(".")[0] not in ("numpy", "numba"):
            seen.add(value.__name__)
            yield from _named(vars(value), names, seen)
