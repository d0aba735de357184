import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from volseg import VolsegError
from volseg.workspace import memory
from volseg.workspace.disk import on_threads, scratch_for
from volseg.workspace.scratch import Scratch

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")
OPENING = """
import os, signal, time, numpy as np
from volseg.io.atomic import whole_or_nothing
from volseg.workspace.choosing import open_workspace
workspace = open_workspace(np.zeros((9, 9, 9), "u1"), scratch=".", threads=2)
store = workspace.zeros((9, 9, 9), "u1")
def stop(*_):
    os.kill(os.getpid(), signal.{0})
    os.kill(os.getpid(), signal.{0})
    time.sleep(0.3)
    store[(slice(0, 9),) * 3] = np.ones((9, 9, 9), "u1")
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.slow
@posix
@pytest.mark.parametrize(
    ("stop", "when"),
    [
        ("SIGHUP", "stop()"),
        ("SIGTERM", "workspace.map('Working', stop, [0])"),
        ("SIGTERM", "with whole_or_nothing('a.nii') as draft: draft.touch(); stop()"),
    ],
)
def test_a_program_that_is_told_to_end_leaves_nothing(stop, when):
    done = python(OPENING.format(stop) + when)
    assert (done.returncode, done.stderr) == (-signal.Signals[stop], "")
    assert not list(Path().iterdir())


@pytest.mark.slow
@posix
def test_a_programs_own_handler_and_a_forked_child_leave_the_folder_alone():
    fork = """
if not (child := os.fork()):
    signal.raise_signal(signal.SIGHUP)
os.waitpid(child, 0)
stop()
print(np.asarray(store).sum())
"""
    done = python("import signal; signal.signal(signal.SIGTERM, lambda *_: None)" + OPENING.format("SIGTERM") + fork)
    assert done.stdout == "729\n", done.stderr
    assert not list(Path().iterdir())


def test_scratch_space_that_is_held_in_memory_counts_as_memory(tmp_path, monkeypatch):
    Path("ram/disk").mkdir(parents=True)
    kinds = {"": "ext4", "ram": "tmpfs", "ram/disk": "xfs"}
    mounts = [SimpleNamespace(mountpoint=str(tmp_path.resolve() / name), fstype=kind) for name, kind in kinds.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(memory, "available_memory", lambda: 0.5e9)
    with pytest.raises(VolsegError, match=r"ram is held in memory, so scratch space there needs 0.60 GB.*on a disk"):
        Scratch("ram", 0.6e9)
    assert Scratch("ram/disk", 0.6e9).memory == 0
    assert on_threads(Scratch("ram", 0.1e9), (9, 9, 9), 1, None).room == 0.2e9
    with pytest.raises(VolsegError, match=r"even a block at a time.*on a disk"):
        on_threads(Scratch("ram", 0.3e9), (9, 9, 9), 1, None)


def test_a_folder_that_refuses_is_tried_once_whatever_its_permissions_say(tmp_path, monkeypatch):
    """So it is on Windows, where `os.access` does not see access lists."""
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    mkdir, refused = os.mkdir, []

    def refusing(path, *mode):
        if "temporary" not in Path(path).parts:
            refused.append(path)
            raise PermissionError(13, "Access is denied")
        mkdir(path, *mode)

    monkeypatch.setattr(os, "mkdir", refusing)
    with pytest.raises(VolsegError, match=r"cannot keep scratch files in .*Access is denied"):
        scratch_for((9, 9, 9), 1, ".")
    assert scratch_for((9, 9, 9), 1, None).path.parent.name == "temporary"
    assert len(refused) == 2


def test_a_plain_load_imports_nothing_for_work_on_disk(three_beads):
    done = python(f"import sys, volseg; volseg.segment({str(three_beads)!r}); print(*sys.modules)")
    ours = {f"volseg.{name}" for name in ("io.dask_arrays", "workspace.disk", "workspace.dask_cluster")}
    assert "volseg.segmentation" in done.stdout
    assert not {"dask", "distributed", "zarr", *ours}.intersection(done.stdout.split())
