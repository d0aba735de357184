"""A compiled kernel as bytes, which another process runs without importing numba.

Importing numba and starting its compiler takes longer than separating a small scan. Its machine code needs only a
linker, which is llvmlite, and three small C libraries of numba's.
"""

import builtins
import ctypes
import pickle
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

C_LIBRARIES = {"numba._dynfunc": "numba_", "numba._helperlib": "numba_", "numba.core.runtime._nrt_python": "NRT_"}
"""Each with the prefix by which machine code names its functions."""

# Machine code unpickles the class of each array that it returns, and numba's function for that would import numba.
_UNPICKLE = """
declare i8* @PyBytes_FromStringAndSize(i8*, i64)
declare i8* @PyObject_CallOneArg(i8*, i8*)
declare void @Py_DecRef(i8*)
define i8* @unpickle(i8* %data, i32 %size, i8* %hash) {
  %length = sext i32 %size to i64
  %bytes = call i8* @PyBytes_FromStringAndSize(i8* %data, i64 %length)
  %value = call i8* @PyObject_CallOneArg(i8* inttoptr (i64 LOADS to i8*), i8* %bytes)
  call void @Py_DecRef(i8* %bytes)
  ret i8* %value
}
"""

_engines: list[Any] = []  # kept for good, since an array may need a kernel's code to free it


class MachineCode(NamedTuple):
    """One signature of a kernel, with all the kernels that it calls."""

    object_file: bytes
    entry: str
    """The symbol of the function that takes and returns Python objects."""
    needs: list[str]
    """The symbols that the process must supply."""
    constants: dict[str, list[Any]]
    """The Python objects that the code uses, by the symbol of the environment that holds them; the entry's first."""

    @classmethod
    def of(cls, compiled: Any) -> "MachineCode":
        """From what numba has just compiled."""
        module = compiled.library._final_module
        symbols = [*module.functions, *module.global_variables]
        return cls(
            compiled.library._get_compiled_object(),
            compiled.fndesc.llvm_cpython_wrapper_name,
            [symbol.name for symbol in symbols if symbol.is_declaration and not symbol.name.startswith("llvm.")],
            {each.env_name: each.consts for each in (compiled.environment, *compiled._find_referenced_environments())},
        )

    def linked(self, name: str) -> Callable[..., Any] | None:
        """The function, unless the process lacks something that it needs. One thread at a time may call this."""
        functions = _runtime()[0]
        if not all(map(llvm.address_of_symbol, self.needs)):
            import_module("numba")  # which loads Intel's vector library, where it is installed
            if not all(map(llvm.address_of_symbol, self.needs)):
                return None
        engine = _engine("")  # its own, since two compilations may give one name to different functions
        engine.add_object_file(llvm.ObjectFileRef.from_data(self.object_file))
        engine.finalize_object()
        environments = [functions.Environment({}) for _ in self.constants]
        for environment, (symbol, constants) in zip(environments, self.constants.items(), strict=True):
            environment.consts[:] = constants
            if address := engine.get_global_value_address(symbol):
                ctypes.c_void_p.from_address(address).value = id(environment)
        entry = engine.get_function_address(self.entry)
        return functions.make_function(sys.modules[__name__], name, "", entry, environments[0], environments)


def host() -> tuple[str, set[str]]:
    """This computer's processor, and the instructions that it has."""
    try:
        return llvm.get_host_cpu_name(), {name for name, there in llvm.get_host_cpu_features().items() if there}
    except RuntimeError:
        return llvm.get_host_cpu_name(), set()


def toolchain() -> tuple[str, ...]:
    """What machine code must be run with."""
    numba = (_folder("numba") / "_version.py").read_text(encoding="utf-8")
    return (
        llvm.get_process_triple(),
        str(sys.implementation.cache_tag),
        getattr(sys, "abiflags", ""),
        numba,
        llvmlite.__version__,
    )


@cache
def _runtime() -> list[ModuleType]:
    """Give the linker the symbols that numba would. Those that it has given already stay."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    libraries = [_c_library(name) for name in C_LIBRARIES]
    libraries[-1].memsys_use_cpython_allocator()
    symbols = {f"PyExc_{name}": id(value) for name, value in vars(builtins).items() if name.endswith("Error")}
    symbols["_Py_NoneStruct"] = id(None)
    for library, prefix in zip(libraries, C_LIBRARIES.values(), strict=True):
        symbols |= {name if name[0] == "_" else prefix + name: at for name, at in library.c_helpers.items()}
    engine = _engine(_UNPICKLE.replace("LOADS", str(id(pickle.loads))))
    symbols["numba_unpickle"] = engine.get_function_address("unpickle")
    for name, address in symbols.items():
        if not llvm.address_of_symbol(name):
            llvm.add_symbol(name, address)
    return libraries


def _engine(assembly: str) -> Any:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0, jit=True)
    _engines.append(llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), machine))
    return _engines[-1]


def _c_library(name: str) -> ModuleType:
    """Import it without the packages that hold it."""
    if "numba" in sys.modules:
        return import_module(name)
    spec = PathFinder.find_spec(name, [str(_folder("numba").joinpath(*name.split(".")[1:-1]))])
    assert spec
    library = module_from_spec(spec)
    sys.modules.pop(name, None)  # so that numba, if it comes, imports it as its own
    return library


def _folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent
