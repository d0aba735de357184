"""Write an array with its place in space: NIfTI, NRRD, MetaImage and TIFF.

The voxels do not go through SimpleITK: it copies them, and on a full disk it leaves half a NIfTI or NRRD file
without a word.
"""

import struct
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.workspace.parallel import thread_map

COMPRESSION_LEVEL = 1
"""Of zlib's 1 to 9. Labels shrink fiftyfold already, and higher levels take several times as long."""
PIECE_BYTES = 1 << 22
"""What one thread compresses at a time."""
PIECES_AT_ONCE = 32
"""Enough to keep the threads busy, and all that is held of an array that is not in memory."""
CLASSIC_TIFF_BYTES = 2**32 - 2**25
"""Beyond this, less room for the directories, offsets may need BigTIFF."""
GZIP_HEADER = bytes.fromhex("1f8b08000000000000ff")
"""With no name and no time, so that the same labels give the same file."""
NIFTI_LONGEST_AXIS = 32767
NIFTI_HEADER_BYTES, NIFTI_SIZE_OFFSET, NIFTI_UNITS_OFFSET = 352, 42, 123
METAIMAGE_TYPES = {"i1": "CHAR", "i2": "SHORT", "i4": "INT", "i8": "LONG_LONG", "f4": "FLOAT", "f8": "DOUBLE"}
MODEL_TRANSFORMATION_TAG = 34264
"""The TIFF tag for a 4 x 4 matrix from index to point. Neither ImageJ's header nor OME's holds a direction."""


def write_nifti(array: np.ndarray, grid: Grid, path: Path) -> None:
    import SimpleITK as sitk

    if max(grid.shape) > NIFTI_LONGEST_AXIS:
        raise VolsegError(f"cannot write {path.name}: NIfTI holds {NIFTI_LONGEST_AXIS} voxels an axis; use .nrrd")
    # The header of one voxel in the same place is right but for the size.
    model = path.with_name("one-voxel.nii")
    sitk.WriteImage(replace(grid, shape=(1, 1, 1)).to_sitk(np.zeros((1, 1, 1), array.dtype)), model)
    header = bytearray(model.read_bytes()[:NIFTI_HEADER_BYTES])
    model.unlink()
    if len(header) < NIFTI_HEADER_BYTES:
        raise OSError("no space left")
    struct.pack_into("=3h", header, NIFTI_SIZE_OFFSET, *grid.shape[::-1])
    if not grid.spacing_known:
        header[NIFTI_UNITS_OFFSET] = 0
    pieces = chain([header], _pieces(array))
    _write(path, _gzip(pieces) if path.suffix.lower() == ".gz" else pieces)


def write_nrrd(array: np.ndarray, grid: Grid, path: Path, fields: Mapping[str, str] | None = None) -> None:
    """`fields` are further keys and values for the header, each of one line."""
    vectors = [f"({_words(column, ',')})" for column in grid.affine[:3].T]
    lines = [
        "NRRD0004",
        f"type: { {'float32': 'float', 'float64': 'double'}.get(array.dtype.name, array.dtype.name) }",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {_words(grid.shape[::-1])}",
        f"space directions: {' '.join(vectors[:3])}",
        f"space origin: {vectors[3]}",
        "space units:" + 3 * (' "mm"' if grid.spacing_known else ' "voxel"'),
        "kinds: domain domain domain",
        f"endian: {sys.byteorder}",
        "encoding: gzip",
        *(f"{key}:={value}".replace("\\", "\\\\") for key, value in (fields or {}).items()),
    ]
    _write(path, chain([("\n".join(lines) + "\n\n").encode()], _gzip(_pieces(array))))


def write_metaimage(array: np.ndarray, grid: Grid, path: Path) -> None:
    """One .mha file, or an .mhd header with the voxels in a .zraw file beside it."""
    voxels = zlib.compress(np.ascontiguousarray(array).data, COMPRESSION_LEVEL)
    detached = path.with_suffix(".zraw") if path.suffix.lower() == ".mhd" else None
    code = array.dtype.str[1:]
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": sys.byteorder == "big",
        "CompressedData": True,
        "CompressedDataSize": len(voxels),
        "TransformMatrix": _words(np.reshape(grid.direction, (3, 3)).T),
        "Offset": _words(grid.origin),
        **({"ElementSpacing": _words(grid.spacing)} if grid.spacing_known else {}),
        "DimSize": _words(grid.shape[::-1]),
        "ElementType": f"MET_{'U' * code.startswith('u')}{METAIMAGE_TYPES[code.replace('u', 'i')]}",
        "ElementDataFile": detached.name if detached else "LOCAL",
    }
    header = "".join(f"{key} = {value}\n" for key, value in fields.items()).encode()
    _write(path, [header] if detached else [header, voxels])
    if detached:
        _write(detached, [voxels])


def write_tiff(array: np.ndarray, grid: Grid, path: Path) -> None:
    """An ImageJ stack, or OME-TIFF where the name asks for it or ImageJ has no such voxel type."""
    import tifffile

    big = array.nbytes > CLASSIC_TIFF_BYTES
    imagej = array.dtype.name in ("uint8", "uint16", "float32") and not (big or path.stem.lower().endswith(".ome"))
    metadata: dict[str, object] = {"axes": "ZYX"}
    if grid.spacing_known and imagej:
        metadata |= {"spacing": grid.spacing[2], "unit": "mm"}
    elif grid.spacing_known:
        for axis, size in zip("XYZ", grid.spacing, strict=True):
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "mm"}
    tifffile.imwrite(
        path,
        array if isinstance(array, np.ndarray) else iter(array),
        shape=array.shape,
        dtype=array.dtype,
        bigtiff=big,
        imagej=imagej,
        ome=not imagej,
        metadata=metadata,
        photometric="minisblack",
        resolution=(1 / grid.spacing[0], 1 / grid.spacing[1]),
        resolutionunit="NONE",
        compression="zlib",
        compressionargs={"level": COMPRESSION_LEVEL},
        extratags=[(MODEL_TRANSFORMATION_TAG, "d", 16, grid.affine.ravel().tolist(), True)],
    )


def _words(numbers: Any, separator: str = " ") -> str:
    return separator.join(map(repr, np.ravel(numbers).tolist()))


def _pieces(array: np.ndarray) -> Iterator[Any]:
    """The bytes of an array. One that is not in memory gives its slices in turn."""
    for part in [array] if isinstance(array, np.ndarray) else array:
        voxels = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        yield from (voxels[start : start + PIECE_BYTES].data for start in range(0, voxels.size, PIECE_BYTES))


def _gzip(pieces: Iterator[Any]) -> Iterator[bytes]:
    """One gzip stream, compressed on all cores: flushed deflate blocks may simply follow each other."""

    def deflate(piece: Any, ending: int = zlib.Z_SYNC_FLUSH) -> bytes:
        compressor = zlib.compressobj(COMPRESSION_LEVEL, wbits=-zlib.MAX_WBITS)
        return compressor.compress(piece) + compressor.flush(ending)

    yield GZIP_HEADER
    checksum = length = 0
    while some := list(islice(pieces, PIECES_AT_ONCE)):
        for piece in some:
            checksum, length = zlib.crc32(piece, checksum), length + len(piece)
        yield from thread_map(deflate, some)
    yield deflate(b"", zlib.Z_FINISH) + struct.pack("<2I", checksum, length % 2**32)


def _write(path: Path, pieces: Iterable[Any]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
