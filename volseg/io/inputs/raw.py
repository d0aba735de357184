"""Bare arrays: raw files, and numpy's .npy."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs.blocks import Block, head_of
from volseg.io.inputs.choosing import choose_volume
from volseg.io.inputs.source import Request, Source, by, check_size, voxel_type

CLEARLY = 0.5
"""Bytes in the wrong order make noise. The other order is taken if it has under this share of it."""
ODD_EXPONENT = 64
"""Nothing is measured in numbers beyond about 1e19, or nearer 0 than 1e-19."""
SAMPLE_RUNS, RUN_VOXELS = 64, 4096
"""How much of a raw file is looked at for its byte order."""


def open_file(path: Path, request: Request) -> Source:
    """A raw file. Its name may give what the request does not, as in foot_256x256x128_uint8.raw."""
    named_shape = re.search(r"(\d+)x(\d+)x(\d+)", path.name)
    named_type = re.search(r"u?int(8|16|32|64)|float(32|64)", path.name.lower())
    size = request.shape if request.shape is not None else named_shape and tuple(map(int, named_shape.groups()))
    type_name = request.dtype if request.dtype is not None else named_type and named_type[0]
    length = path.stat().st_size
    if size is None or type_name is None:
        raise VolsegError(f"a raw file has no header: give --shape X,Y,Z and --dtype for its {length:,} bytes")
    if np.shape(size) != (3,) or np.asarray(size).dtype.kind not in "iu":
        raise VolsegError(f"the shape must be three whole numbers (x, y, z), not {size}")
    try:
        dtype = np.dtype(type_name)
    except (TypeError, ValueError, SyntaxError):
        raise VolsegError(f"{type_name!r} is no voxel type; try uint8, uint16, int16 or float32") from None

    shape = tuple(map(int, size))[::-1]
    voxel_type(dtype)
    check_size(shape)
    if (needed := math.prod(shape) * dtype.itemsize) != length:
        raise VolsegError(
            f"has {length:,} bytes, but {by(shape[::-1])} voxels of {dtype.name} are {needed:,}: "
            + ("it is cut off, or the shape or type is wrong" if length < needed else "the shape or type is wrong")
        )

    notes = []
    if request.shape is None or request.dtype is None:
        notes.append(f"Read as {by(shape[::-1])} voxels of {dtype.name}, as its name says.")
    if not str(type_name).startswith(("<", ">")) and _is_swapped(path, dtype):
        dtype = dtype.newbyteorder()
        notes.append(f"Read as {dtype.str!r}: the other byte order gives unlikely values. --dtype can fix it.")
    return Block(path, 0, dtype, shape).source("raw", path, request.frame).noting(*notes)


def _is_swapped(path: Path, dtype: np.dtype) -> bool:
    mapped = np.memmap(path, dtype, "r")
    starts = range(0, mapped.size, max(RUN_VOXELS, mapped.size // SAMPLE_RUNS))
    ours = np.concatenate([mapped[start : start + RUN_VOXELS] for start in starts])
    orders = ours, ours.byteswap()
    if dtype.kind == "f":
        exponents = [abs(np.frexp(np.where(np.isfinite(v), v, np.finfo(dtype).max))[1]) for v in orders]
        odd = [np.count_nonzero(exponent > ODD_EXPONENT) for exponent in exponents]
        if any(odd):
            return bool(odd[1] < CLEARLY * odd[0])
    else:  # small values make the same picture in either order, but only one leaves their upper bytes empty
        small = [int(v.min()) >= -128 and int(v.max()) < 16**dtype.itemsize for v in orders]
        if any(small):
            return not small[0]
    return _roughness(orders[1]) < CLEARLY * _roughness(ours)


def _roughness(values: np.ndarray) -> float:
    """The step between neighbours over the spread of all: about 1.4 for noise, whatever the scale."""
    values = values.astype(np.float64)
    spread = np.abs(values - values.mean()).sum()
    return float(np.abs(np.diff(values)).sum() / spread) if spread else 0.0


def open_npy(path: Path, request: Request) -> Source:
    """A numpy array, z, y, x. Nothing is unpickled."""
    if head_of(path, 6) != np.lib.format.MAGIC_PREFIX:
        raise VolsegError("is not a numpy array file")
    mapped = np.lib.format.open_memmap(path, "r")
    array, notes = choose_volume(mapped, request.frame)
    if array.flags.c_contiguous:  # reading through the map would hold the scan twice
        block = Block(path, mapped.offset + array.ctypes.data - mapped.ctypes.data, array.dtype, array.shape)
        return block.source("numpy", path, None).noting(*notes)
    grid = Grid(array.shape, spacing_known=False)
    return Source("numpy", (path,), grid, array.dtype, lambda a, b: array[a:b], placed=False, notes=notes)
