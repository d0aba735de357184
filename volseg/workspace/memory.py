"""How much memory is left, and whether a scan fits it. Unix grants any allocation and kills the process later."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from volseg.core.errors import VolsegError

WORK_BYTES = 10
"""Per voxel, beside the scan itself, to separate it in memory and write or measure its labels."""
TRIFLE = 100e6
"""Bytes that are taken without asking, since asking costs an import."""
LIBRARY_BYTES = 400e6
"""What libraries and the threads' blocks add to a small process."""
FRUGAL = 2e9
"""Bytes. Where the user has chosen a chunked format, work that needs more is done on disk even if it would fit."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_FILES = {
    "": (("memory.max", "memory.high"), ("anon", "shmem")),
    "memory": (("memory.limit_in_bytes",), ("total_rss", "total_shmem")),
}
"""For versions 2 and 1: the limits, and what counts against them. Above `high` a process is throttled to a crawl.
Cached files give way, except those of tmpfs, which are `shmem`."""


def available_memory() -> float:
    """The bytes that this process can still take: of the machine's, its container's or job's, and VOLSEG_MEMORY."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_cgroup_rooms()]
    if limit := os.environ.get("VOLSEG_MEMORY"):
        try:
            rooms.append(float(limit) * 1e9 - psutil.Process().memory_info().rss)
        except ValueError:
            raise VolsegError(f"VOLSEG_MEMORY must be a number of gigabytes, not {limit!r}") from None
    return max(0, min(rooms))


def _cgroup_rooms() -> Iterator[int]:
    """What is left under the limit of this process's control group, and of each that holds it (versions 1 and 2)."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers not in CGROUP_FILES:
            continue
        limits, in_use = CGROUP_FILES[controllers]
        group = Path(name.lstrip("/"))
        for path, limit in product((group, *group.parents), limits):
            folder = CGROUPS / controllers / path
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()) - sum(int(counts.get(key, 0)) for key in in_use)


def holds_files(folder: Path) -> bool:
    """Whether files in this folder, given by its real path, take memory in place of disk."""
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    mounts.sort(key=lambda mount: len(mount.mountpoint))  # of two at one place, the later hides the earlier
    return bool(mounts) and mounts[-1].fstype in ("tmpfs", "ramfs", "devtmpfs")


def fits(needed: float) -> bool:
    return needed < TRIFLE or needed < available_memory()


def require(needed: float, what: str, remedy: str = "") -> None:
    """Refuse what does not fit. The message reads "`what` needs ...; `remedy`"."""
    if not fits(needed):
        lack = f"{what} needs {gigabytes(needed)} of memory, and {gigabytes(available_memory())} is free"
        raise VolsegError(f"{lack}; {remedy}" if remedy else lack)


def work_bytes(shape: Sequence[int], unread_bytes: int) -> int:
    """What separating a scan in memory takes, if each voxel has so many bytes yet to be read."""
    return math.prod(shape) * (unread_bytes + WORK_BYTES)


def suits(shape: Sequence[int], itemsize: int, frugal: bool) -> bool:
    """Whether to read a scan and work on it in memory. `frugal` is for one that is stored, or is to be, in chunks."""
    needed = work_bytes(shape, itemsize)
    if frugal and needed > FRUGAL:
        return False
    return needed < TRIFLE or fits(needed + LIBRARY_BYTES)


def reuse_freed() -> None:
    """For a process that is ours: keep a block's arrays for the next block, where glibc would map them anew."""
    for setting, size in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 128 << 20)):
        _glibc("mallopt", setting, size)


def give_back() -> None:
    """Return freed memory to the system. glibc otherwise keeps each thread's largest temporaries for good."""
    if sys.platform == "linux":
        import resource

        if 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > LIBRARY_BYTES:
            _glibc("malloc_trim", 0)


def _glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # other C libraries have no such call, and no such habit
            getattr(ctypes.CDLL(None), function)(*arguments)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 2}f} GB"
