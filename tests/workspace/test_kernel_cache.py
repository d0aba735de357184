import importlib
import shutil
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from volseg.workspace import kernel_cache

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
""",
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Import the three files anew, as another run would."""
    for name, text in FILES.items():
        Path(f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda *_: tmp_path / "home")

    def imported():
        for name in FILES:
            sys.modules.pop(name, None)
        return importlib.import_module("cached_caller")

    return imported


def run(fresh, value=1):
    """The result, and whether it came from the cache."""
    module = fresh()
    return module.outer(module.Pair(value, 5 * value)), bool(module.outer.stats.cache_hits)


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


def test_unchecked_code_is_not_taken_when_bounds_are_checked(fresh, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", None)
    assert fresh().at(np.arange(3), 1) == 1
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        fresh().at(np.arange(9)[:3], 4)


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
