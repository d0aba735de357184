"""A scan whose header has been read and whose voxels have not: what every reader returns."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from volseg.core.errors import VolsegError
from volseg.core.names import one_line
from volseg.core.volume import Grid
from volseg.workspace import memory
from volseg.workspace.parallel import thread_map, usable_cores

MOST_VOXELS = 2**38
"""About 6,500 cubed. A header that claims more is damaged."""
SLAB_BYTES = 1 << 22
"""What one thread reads at a time: enough to hide the cost of opening a file, little enough to stay in cache."""


@dataclass(frozen=True)
class Request:
    """The options of `volseg.load`, which are described there, and whether the file is a label map.

    Of a multiscale image, `enough_voxels` asks for the coarsest level that has so many.
    """

    spacing: Sequence[float] | None = None
    series: str | int | None = None
    frame: int | None = None
    shape: Sequence[int] | None = None
    dtype: DTypeLike | None = None
    labels: bool = False
    enough_voxels: int | None = None


@dataclass(frozen=True)
class Source:
    """An opened scan.

    Attributes
    ----------
    format, files, modality, notes
        As in `Volume`.
    grid
        Where the voxels that `read` returns lie.
    dtype
        A native type that holds them.
    slices
        `slices(start, stop)` reads those slices, of any type. Threads may call it at once.
    by_range
        Whether a range of slices costs only its share. If not, `slices` is only ever asked for all of them.
    origins
        The place of each slice's first voxel, (n, 3), where slices need not be evenly spaced.
    placed
        Whether the file says where in space it lies.
    compact
        Whether `dtype` is only a bound that follows from a rescale, so that the voxels may fit a narrower type.
    repairs
        Notes that only reading the voxels can give. `slices` adds to them.
    names, colours
        The names of labels, and the RGB that was chosen for them, if the file is a label map and has any.
    unit, nifti_place
        As in `StoredPlace`.
    chunked
        For a file that is stored in chunks: an object with their shape as `chunks`, which reads any box.
    """

    format: str
    files: tuple[Path, ...]
    grid: Grid
    dtype: np.dtype
    slices: Callable[[int, int], np.ndarray]
    by_range: bool = True
    origins: np.ndarray | None = None
    placed: bool = True
    compact: bool = False
    modality: str | None = None
    notes: tuple[str, ...] = ()
    repairs: list[str] = field(default_factory=list)
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Sequence[int]] = field(default_factory=dict)
    unit: float = 1.0
    nifti_place: bytes | None = None
    chunked: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", voxel_type(self.dtype))
        check_size(self.grid.shape)

    def noting(self, *notes: str) -> Source:
        return replace(self, notes=self.notes + notes)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """A range of slices as one contiguous array, read on all cores."""
        depth, *plane = self.grid.shape
        stop = depth if stop is None else stop
        if not self.by_range:
            check_memory(self.grid.shape, self.dtype)
            return np.ascontiguousarray(self.slices(0, depth)[start:stop], self.dtype)

        check_memory((stop - start, *plane), self.dtype)
        array = np.empty((stop - start, *plane), self.dtype)
        step = max(1, min(SLAB_BYTES // (math.prod(plane) * self.dtype.itemsize), len(array) // usable_cores()))

        def fill(first: int) -> None:
            array[first - start : first - start + step] = self.slices(first, min(first + step, stop))

        thread_map(fill, range(start, stop, step))
        return array


def voxel_type(stored: DTypeLike) -> np.dtype:
    """The native type, of those that numba and SimpleITK know, in which voxels are held."""
    dtype = np.dtype(stored)
    if dtype.kind not in "biuf":
        raise VolsegError(f"voxels must be real numbers, one to a voxel, not {dtype}")
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8 if dtype.kind == "b" else dtype.name)


def rescaled_type(low: float, high: float, rescales: Sequence[tuple[float, float]]) -> np.dtype:
    """A type that holds whole numbers from `low` to `high` after any of some (slope, intercept) pairs."""
    if all(float(number).is_integer() for pair in rescales for number in pair):
        ends = [slope * end + intercept for slope, intercept in rescales for end in (low, high)]
        for name in ("uint8", "int16", "uint16", "int32"):
            if np.iinfo(name).min <= min(ends) and max(ends) <= np.iinfo(name).max:
                return np.dtype(name)
    return np.dtype(np.float32)


def check_size(shape: Sequence[int]) -> None:
    if min(shape) < 1:
        raise VolsegError(f"is empty: its size is {by(shape[::-1])}")
    if math.prod(map(int, shape)) > MOST_VOXELS:
        raise VolsegError(f"claims {by(shape[::-1])} voxels, and the limit is {MOST_VOXELS:,}")


def check_memory(shape: Sequence[int], dtype: np.dtype) -> None:
    remedy = "volseg segment reads OME-Zarr, TIFF slices and uncompressed files a part at a time"
    memory.require(math.prod(shape) * dtype.itemsize, f"reading all {by(shape[::-1])} voxels", remedy)


def by(numbers: Sequence[float]) -> str:
    return " x ".join(f"{number:.6g}" for number in numbers)


class FileError(VolsegError):
    """A fault whose message already names its file."""

    def __init__(self, *parts: object) -> None:
        super().__init__(" ".join(": ".join(map(str, parts)).splitlines()))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one line that names it."""
    try:
        yield
    except FileError:
        raise
    except VolsegError as error:
        raise FileError(path, error) from error
    except MemoryError as error:
        raise FileError(path, "there is not enough memory to read it") from error
    except EOFError as error:
        raise FileError(path, "is cut off") from error
    except Exception as error:  # parsers raise nearly every kind there is on damaged input
        if isinstance(error, OSError) and error.strerror:
            raise FileError(error.filename or path, f"cannot be read: {error.strerror.lower()}") from error
        raise FileError(path, f"is cut off or damaged ({cause_of(error)})") from error


def cause_of(error: Exception) -> str:
    """A library's complaint, without places in its source or in memory, and without the header text that it quotes."""
    cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()
    cause = re.sub(r"^ITK ERROR: \w+\(\w+\): | <.* at 0x\w+>", "", cause)
    return one_line(re.sub(r"""(?<!\w)b?(['"]).*\1""", "...", cause))[-150:]
