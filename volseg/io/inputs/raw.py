"""Bare arrays: raw files, and numpy's .npy."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io.inputs.blocks import block_reader, head_of
from volseg.io.inputs.choosing import choose_frame, choose_volume
from volseg.io.inputs.source import Request, Source, by, check_size, voxel_type

CLEARLY_SMOOTHER = 0.5
"""Bytes in the wrong order turn a picture into noise. The other order is taken if it is this much as rough."""
SAMPLE_VOXELS = 1 << 18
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
    choose_frame(1, request.frame)
    if (needed := math.prod(shape) * dtype.itemsize) != length:
        raise VolsegError(
            f"has {length:,} bytes, but {by(shape[::-1])} voxels of {dtype.name} are {needed:,}: "
            + ("it is cut off, or the shape or type is wrong" if length < needed else "the shape or type is wrong")
        )

    notes = []
    if request.shape is None or request.dtype is None:
        notes.append(f"Read as {by(shape[::-1])} voxels of {dtype.name}, as its name says.")
    if not str(type_name).startswith(("<", ">")) and _is_swapped(path, dtype, math.prod(shape)):
        dtype = dtype.newbyteorder()
        notes.append(f"Read as {dtype.str!r}: in the other byte order it is noise.")
    grid = Grid(shape, spacing_known=False)
    return Source("raw", (path,), grid, dtype, block_reader(path, 0, dtype, shape), placed=False, notes=tuple(notes))


def _is_swapped(path: Path, dtype: np.dtype, voxels: int) -> bool:
    start = max(0, voxels - SAMPLE_VOXELS) // 2
    sample = np.fromfile(path, dtype, min(voxels, SAMPLE_VOXELS), offset=start * dtype.itemsize)
    return _roughness(sample.byteswap()) < CLEARLY_SMOOTHER * _roughness(sample)


def _roughness(values: np.ndarray) -> float:
    """The step between neighbours over the spread of all: about 1.4 for noise, whatever the scale."""
    with np.errstate(invalid="ignore"):
        values = np.clip(np.nan_to_num(values.astype(np.float64)), -1e30, 1e30)
    spread = np.abs(values - values.mean()).sum()
    return float(np.abs(np.diff(values)).sum() / spread) if spread else 0.0


def open_npy(path: Path, request: Request) -> Source:
    """A numpy array, z, y, x. Nothing is unpickled."""
    if head_of(path, 6) != np.lib.format.MAGIC_PREFIX:
        raise VolsegError("is not a numpy array file")
    mapped = np.lib.format.open_memmap(path, "r")
    array, notes = choose_volume(mapped, request.frame)
    slices = lambda start, stop: array[start:stop]  # noqa: E731
    if array.flags.c_contiguous:  # reading through the map would hold the scan twice
        slices = block_reader(path, mapped.offset + array.ctypes.data - mapped.ctypes.data, array.dtype, array.shape)
    grid = Grid(array.shape, spacing_known=False)
    return Source("numpy", (path,), grid, array.dtype, slices, placed=False, notes=notes)
