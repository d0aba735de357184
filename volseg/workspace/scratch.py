"""Arrays on disk that last as long as they are in use, as arrays in memory do."""

from __future__ import annotations

import math
import os
import shutil
import socket
import weakref
from contextlib import suppress
from functools import cached_property
from glob import escape
from itertools import count, product
from pathlib import Path
from typing import Any

import locket
import numpy as np
import zarr
from numpy.typing import DTypeLike

from volseg.core.errors import VolsegError
from volseg.core.volume import Box
from volseg.workspace import memory
from volseg.workspace.blocks import BLOCK, extent, overlap, within
from volseg.workspace.lazy import Lazy
from volseg.workspace.memory import gigabytes
from volseg.workspace.termination import before_termination


class Scratch:
    """A private folder, removed when the last user lets go of it or the program ends.

    It is locked while in use. What a killed run left behind is therefore unlocked, and the next run removes it.

    Attributes
    ----------
    memory
        The bytes of memory that its files will take: none, unless it lies on a file system such as tmpfs.
    """

    def __init__(self, parent: str | os.PathLike[str], needed: float) -> None:
        prefix = f".volseg-scratch-{socket.gethostname()}-"  # locks may not reach across machines
        parent = Path(parent).resolve()
        try:
            for held in parent.glob(f"{escape(prefix)}*/held"):
                with suppress(locket.LockError, OSError), locket.lock_file(held, timeout=0):
                    shutil.rmtree(held.parent)
            self.memory = needed if memory.holds_files(parent) else 0
            what = f"{parent} is held in memory, so scratch space there"
            memory.require(self.memory, what, "name a folder on a disk with --scratch")
            disk = shutil.disk_usage(parent)
            if disk.total and needed > disk.free:  # ramfs has no size
                raise VolsegError(
                    f"this scan needs {gigabytes(needed)} of scratch space, and {parent} has {gigabytes(disk.free)} "
                    "free; name a folder on a larger disk with --scratch"
                )
            # Not `mkdtemp`, which on Windows tries names for ever in a folder that cannot be written.
            self.path = parent / f"{prefix}{os.urandom(6).hex()}"
            lock = locket.lock_file(self.path / "taken")
            before_termination(weakref.finalize(self, _remove, self.path, os.getpid(), lock))
            self.path.mkdir(0o700)
            lock.acquire()
            if os.name == "posix":  # named only once it is locked, so that no other run can find it free
                (self.path / "taken").rename(self.path / "held")
        except OSError as error:
            raise VolsegError(f"cannot keep scratch files in {parent}: {error.strerror}; see --scratch") from error
        self._numbers = count()

    def new_path(self, suffix: str) -> Path:
        return self.path / f"{next(self._numbers)}{suffix}"


def _remove(folder: Path, owner: int, lock: Any = None) -> None:
    if os.getpid() == owner:  # a forked child shares the files, and does not own them
        if lock:
            with suppress(locket.LockError):  # never taken
                lock.release()
        shutil.rmtree(folder, ignore_errors=True)


class ScratchArray(Lazy):
    """A Zarr array of zeros, written by whole chunks. A pickled copy shares the files, and does not keep them.

    It is not compressed, so that a halo costs a read of a few slices of each neighbour, not 26 decodings.
    """

    def __init__(self, scratch: Scratch, shape: tuple[int, ...], dtype: DTypeLike, depth: int = BLOCK) -> None:
        self.path, self.shape, self.dtype = scratch.new_path(".zarr"), shape, np.dtype(dtype).newbyteorder("<")
        self.chunks = tuple(map(min, (depth, BLOCK, BLOCK), shape))
        zarr.create_array(self.path, shape=shape, dtype=dtype, chunks=self.chunks, compressors=None, zarr_format=3)
        self._scratch = scratch
        weakref.finalize(self, _remove, self.path, os.getpid())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _zarr(self) -> zarr.Array:
        return zarr.open_array(self.path, mode="r+", zarr_format=3)

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        for s, size, n in zip(box, self.chunks, self.shape, strict=True):
            assert s.start % size == 0 and (s.stop % size == 0 or s.stop == n), "two tasks could write one chunk"
        if values.any():  # each chunk is written once, so zeros are there already
            self._zarr[box] = values

    def read(self, box: Box) -> np.ndarray:
        values, plane = np.zeros(extent(box), self.dtype), self.chunks[1:]
        plane_bytes = math.prod(plane) * self.dtype.itemsize
        spans = [range(s.start // n, -(-s.stop // n)) for s, n in zip(box, self.chunks, strict=True)]
        for index in product(*spans) if values.size else ():
            chunk = tuple(slice(k * n, k * n + n) for k, n in zip(index, self.chunks, strict=True))
            part = overlap(box, chunk)
            z, y, x = within(part, chunk)
            try:
                with open("{}/c/{}/{}/{}".format(self.path, *index), "rb", buffering=0) as file:  # noqa: PTH123
                    file.seek(z.start * plane_bytes)
                    slices = np.frombuffer(file.read((z.stop - z.start) * plane_bytes), self.dtype)
            except FileNotFoundError:  # Zarr does not store a chunk of zeros
                if (self.path / "zarr.json").exists():
                    continue
                raise VolsegError(f"the scratch folder {self.path.parent} was removed while in use") from None
            values[within(part, box)] = slices.reshape(z.stop - z.start, *plane)[:, y, x]
        return values
