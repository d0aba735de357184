"""Voxels that lie one after another in a file, plain or compressed."""

import gzip
import math
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.source import SLAB_BYTES

GZIP_MAGIC = b"\x1f\x8b"
MOST_DEFLATED = 1032
"""The most that deflate can shrink anything."""
PIECE_BYTES = 1 << 14
"""Compressed bytes to test at a time. They may unpack to a thousand times as many."""


def head_of(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def tail_of(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - count))
        return file.read()


def check_length(path: Path, needed: int, *, deflated: bool = False) -> None:
    """Refuse a file that cannot hold what its header claims, before anything is allocated."""
    size = path.stat().st_size
    if size * (MOST_DEFLATED if deflated else 1) < needed:
        raise VolsegError(f"is cut off: its header claims {needed:,} bytes, and {path.name} has {size:,}")


def block_reader(
    path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...], *, gzipped: bool = False
) -> Callable[[int, int], np.ndarray]:
    """A function that reads a range along the first axis of an array that begins at a byte offset."""
    stride = math.prod(shape[1:]) * dtype.itemsize
    check_length(path, offset + shape[0] * stride, deflated=gzipped)

    def slices(start: int, stop: int) -> np.ndarray:
        data = np.empty((stop - start) * stride, np.uint8)
        with gzip.open(path) if gzipped else path.open("rb") as file:
            file.seek(offset + start * stride)
            for first in range(0, data.size, SLAB_BYTES):  # gzip makes a copy of each piece
                piece = data[first : first + SLAB_BYTES]
                if file.readinto(piece.data) < piece.size:
                    raise EOFError
            while gzipped and file.read(SLAB_BYTES):  # its checksum is tested at the end
                pass
        return data.view(dtype).reshape(stop - start, *shape[1:])

    return slices


def is_gzip_of(path: Path, array: np.ndarray, header: bytes = b"") -> bool:
    """Whether a file ends with gzip's checksum of these bytes: far quicker than unpacking it a second time."""
    return struct.pack("<I", zlib.crc32(np.ascontiguousarray(array).data, zlib.crc32(header))) == tail_of(path, 8)[:4]


def check_stream(path: Path, offset: int, needed: int) -> None:
    """Refuse a zlib or gzip stream that fails its checksum, or unpacks to too few bytes."""
    length, piece = 0, b""
    with path.open("rb") as file:
        file.seek(offset)
        while length < needed:  # gzip streams may follow each other
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            while not stream.eof:
                if not (piece := piece or file.read(PIECE_BYTES)):
                    raise EOFError
                length += len(stream.decompress(piece))
                piece = stream.unused_data
