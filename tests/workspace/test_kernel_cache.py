import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite
import numpy as np
import platformdirs
import pytest

from volseg.workspace import kernel_cache
from volseg.workspace.kernels import on_compiling

FILES = {
    "cached_base": "from collections import namedtuple\nOFFSET = 1\nPair = namedtuple('Pair', 'a b')\n",
    "cached_callee": """
import numpy as np
import cached_base
from volseg.workspace.parallel import kernel
TABLE = np.array([0, 10])

@kernel
def inner(x):
    return x + cached_base.OFFSET + TABLE[1]

@kernel
def middle(x):
    return 2 * inner(x)
""",
    "cached_caller": """
from cached_base import Pair
from cached_callee import middle
from volseg.workspace.parallel import kernel

@kernel
def outer(pair):
    return middle(pair.a)

@kernel
def at(array, index):
    return array[index]

@kernel
def halves(array, shift=0):
    if len(array) % 2:
        raise ValueError("odd")
    return Pair(array[: len(array) // 2], array[len(array) // 2 :] + shift)
""",
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Import the three files anew, as another run would."""
    for name, text in FILES.items():
        Path(f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(platformdirs, "user_cache_dir", lambda *_: tmp_path / "home")

    def imported():
        for name in FILES:
            sys.modules.pop(name, None)
        return importlib.import_module("cached_caller")

    return imported


def run(fresh, value=1):
    """The result, and whether it came from the cache."""
    module, compiled = fresh(), []
    with on_compiling(lambda: compiled.append(True)):
        return module.outer(module.Pair(value, 5 * value)), not compiled


def in_new_process(code):
    done = subprocess.run(
        [sys.executable, "-Bc", f"import sys, numpy as np; from cached_caller import *\n{code}"],
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    return done.stdout.strip()


def cached():
    return list(Path().rglob("*.nbc"))


def test_each_signature_has_its_own_file_so_that_runs_cannot_mix_them(fresh):
    assert run(fresh, 1) == (24, False)
    first = {path: path.read_bytes() for path in cached()}
    assert run(fresh, 0.5) == (23.0, False)
    assert len(cached()) == 2 * len(first) and all(path.read_bytes() == first[path] for path in first)
    assert [run(fresh, 1), run(fresh, 0.5)] == [(24, True), (23.0, True)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:1000] + bytes([content[1000] ^ 1]) + content[1001:],
    ],
    ids=["empty", "cut", "zeros", "one bit"],
)
def test_a_damaged_file_is_compiled_again_and_mended(fresh, damage):
    run(fresh)
    for path in cached():
        path.write_bytes(damage(path.read_bytes()))
    assert [run(fresh), run(fresh)] == [(24, False), (24, True)]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("cached_base", "OFFSET = 1", "OFFSET = 2", (26, False)),
        ("cached_base", "'a b'", "'b a'", (32, False)),
        ("cached_callee", "0, 10", "0, 20", (44, False)),
        ("cached_callee", "x + cached", "x - cached", (20, False)),
        ("cached_callee", "TABLE =", "# a comment\nTABLE =", (24, True)),
    ],
)
def test_a_change_in_another_file_is_seen(fresh, name, old, new, expected):
    run(fresh)
    Path(f"{name}.py").write_text(FILES[name].replace(old, new))
    assert run(fresh) == expected


@pytest.mark.slow
def test_unchecked_code_is_not_taken_when_bounds_are_checked(fresh, monkeypatch):
    monkeypatch.delenv("NUMBA_BOUNDSCHECK", raising=False)
    assert fresh().at(np.arange(3), 1) == 1
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    assert in_new_process("try: at(np.arange(9)[:3], 4)\nexcept IndexError: print('caught')") == "caught"


@pytest.mark.slow
def test_compiled_code_runs_without_numba_and_then_beside_it(fresh):
    fresh().halves(np.arange(4))
    code = """
given = np.arange(4)
pair = halves(given, shift=10)
assert type(pair) is Pair and np.shares_memory(pair.a, given) and pair.b.tolist() == [12, 13]
del pair
assert sys.getrefcount(given) == 2
try: halves(np.arange(3))
except ValueError as error: print(error, "numba" in sys.modules)
kept = halves(given).b
import numba
print(numba.njit(lambda a: a + 1)(kept), halves(given).b, numba._helperlib.__name__)
"""
    assert in_new_process(code).splitlines() == ["odd False", "[3 4] [2 3] numba._helperlib"]


def test_code_for_one_layout_or_type_never_gets_another(fresh):
    table = np.arange(24).reshape(4, 6)
    arrays = [table[0], table[:, 0], table[0].astype("u2"), np.broadcast_to(7, 3), table, table.T]
    for _ in range(2):
        at = fresh().at
        for array in arrays:
            np.testing.assert_array_equal(at(array, 2), array[2])
    assert len(cached()) == len(arrays)


@pytest.mark.parametrize(("fact", "other"), [("_host", ("another", {"sse2"})), ("_toolchain", ("numba 9",))])
def test_code_for_another_processor_or_numba_is_not_taken(fresh, monkeypatch, fact, other):
    run(fresh)
    monkeypatch.setattr(kernel_cache, fact, lambda: other)
    assert run(fresh) == (24, False)


def test_a_numba_whose_internals_are_unknown_compiles_and_keeps_no_file(fresh, monkeypatch):
    run(fresh)
    before = cached()
    monkeypatch.setattr(llvmlite, "__version__", "0.500.0")
    monkeypatch.setattr(kernel_cache, "KernelCache", None)
    with pytest.warns(UserWarning, match="compiles anew"):
        assert [run(fresh, value)[0] for value in (1, 0.5)] == [24, 23]
    assert cached() == before


def test_the_users_folder_serves_if_the_install_cannot_be_written_and_else_none(fresh):
    Path("__pycache__").touch()
    assert [run(fresh), run(fresh)] == [(24, False), (24, True)]
    shutil.rmtree("home")
    Path("home").touch()
    assert [run(fresh), run(fresh)] == [(24, False), (24, False)]


def test_a_full_disk_costs_only_time(fresh):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        result = run(fresh)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == (24, False)
    assert not list(Path("__pycache__").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(not kernel_cache.has_common_processor(), reason="the build then compiles for this processor")
def test_what_the_build_compiled_serves_every_processor_with_those_instructions(fresh, monkeypatch):
    with monkeypatch.context() as build:
        build.setenv("NUMBA_CPU_NAME", kernel_cache.COMMON_PROCESSOR)
        build.setenv("NUMBA_CPU_FEATURES", "")
        in_new_process("outer(Pair(1, 5))")
    monkeypatch.setattr(kernel_cache, "BUILT", Path("__pycache__").rename("built"))
    monkeypatch.setattr(kernel_cache, "_host", lambda: ("another", kernel_cache.COMMON_INSTRUCTIONS))
    assert run(fresh) == (24, True)
    monkeypatch.setattr(kernel_cache, "_host", lambda: ("older", kernel_cache.COMMON_INSTRUCTIONS - {"avx2"}))
    assert run(fresh) == (24, False)
