"""Voxels that lie one after another in a file, plain or compressed, as in NIfTI, NRRD, MetaImage and raw files.

Libraries read those headers. The voxels are read here, because ITK reads on through a cut or damaged stream, turns
NaN into 0 (water, in a CT), opens only names in UTF-8, and cannot read a part of a NRRD file.
"""

import bz2
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs.choosing import check_axes, choose_frame, frame_notes
from volseg.io.inputs.source import Source, check_memory

Packing = Literal["deflate", "bzip2"] | None
MOST_SHRUNK = {None: 1, "deflate": 1032, "bzip2": 2 * 10**6}
"""The most that each can shrink anything."""
PIECE_BYTES = 1 << 15
"""Compressed bytes to unpack at a time."""


def head_of(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def check_length(path: Path, needed: int, packing: Packing = None) -> None:
    """Refuse a file that cannot hold what its header claims, before anything is allocated."""
    size = path.stat().st_size
    if size * MOST_SHRUNK[packing] < needed:
        raise VolsegError(f"is cut off: its header claims {needed:,} bytes, and {path.name} has {size:,}")


@dataclass(frozen=True)
class Block:
    """An array in a file.

    Attributes
    ----------
    offset, skip
        Where it begins in the file, and how many bytes go before it once it is unpacked.
    shape
        With the slowest axis first.
    decode
        For an array that is stored in some other way: a function that reads all of it.
    """

    path: Path
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    packing: Packing = None
    skip: int = 0
    decode: Callable[[], np.ndarray] | None = None

    def __post_init__(self) -> None:
        check_axes(self.shape)
        if not self.decode:
            needed = self.offset + self.skip + math.prod(self.shape) * self.dtype.itemsize
            check_length(self.path, needed, self.packing)

    def read(self, first: int, count: int) -> np.ndarray:
        """Some values in a row."""
        check_memory(self.shape if self.decode else (count,), self.dtype)
        if self.decode:
            return self.decode().ravel()[first : first + count]
        data, skip = np.empty(count * self.dtype.itemsize, np.uint8), self.skip + first * self.dtype.itemsize
        with self.path.open("rb") as file:
            file.seek(self.offset + (0 if self.packing else skip))
            if self.packing:
                _unpack(file, self.packing, skip, data)
            elif file.readinto(data.data) < data.size:
                raise EOFError
        return data.view(self.dtype)

    def source(
        self,
        format: str,
        header: Path,
        frame: int | None,
        spatial: Sequence[int] = (-3, -2, -1),
        merge: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Source:
        """The scan along three axes, with no place yet. The other axes are frames.

        With `merge`, those that run faster than z are not: it makes one value of them, which it gets on a last axis.
        """
        z, y, x = (axis % len(self.shape) for axis in spatial)
        grid = Grid((self.shape[z], self.shape[y], self.shape[x]), spacing_known=False)
        stride = math.prod(self.shape[z + 1 :])
        channels = 1 if merge else stride // math.prod(grid.shape[1:])
        count = math.prod(self.shape[:z]) * channels
        volume, channel = divmod(frame := choose_frame(count, frame), channels)

        def slices(start: int, stop: int) -> np.ndarray:
            values = self.read((volume * grid.shape[0] + start) * stride, (stop - start) * stride)
            values = np.moveaxis(values.reshape(-1, *self.shape[z + 1 :]), (y - z, x - z), (1, 2))
            values = values.reshape(*values.shape[:3], -1)
            return merge(values) if merge else values[..., channel]

        files, by_range = tuple(dict.fromkeys([header, self.path])), not (self.packing or self.decode)
        return Source(format, files, grid, self.dtype, slices, by_range, placed=False, notes=frame_notes(count, frame))


def _unpack(file: BinaryIO, packing: Packing, skip: int, data: np.ndarray) -> None:
    """Fill `data` from streams that follow each other. Each is read to its end, where its checksum is."""
    from zlib_ng import zlib_ng

    position, piece = -skip, b""
    while position < data.size:
        stream: Any = bz2.BZ2Decompressor() if packing == "bzip2" else zlib_ng.decompressobj(zlib_ng.MAX_WBITS | 32)
        while not stream.eof:
            if not (piece := piece or file.read(PIECE_BYTES)):
                raise EOFError
            unpacked, piece = np.frombuffer(stream.decompress(piece), np.uint8), stream.unused_data
            wanted = unpacked[max(0, -position) : max(0, data.size - position)]
            data[max(0, position) :][: wanted.size] = wanted
            position += unpacked.size
