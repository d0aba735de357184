"""Write an array with its place in space: NIfTI, NRRD, MetaImage and TIFF.

ITK's writers are not used. They hold the array twice and cannot stream it, leave half a NIfTI or NRRD file on a full
disk without an error, drop units, open only names in UTF-8, and need quadratic time for the keys of a NRRD file.
"""

import os
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from volseg.core.errors import VolsegError
from volseg.core.volume import Grid
from volseg.io import nifti_header
from volseg.io.units import UNITS, kept_unit

COMPRESSION_LEVEL = 2
"""Of 1 to 9. Labels shrink fiftyfold already, and higher levels take several times as long."""
CLASSIC_TIFF_BYTES = 2**32 - 2**25
"""Beyond this, less room for the directories, offsets may need BigTIFF."""
NIFTI_LONGEST_AXIS = 32767
METAIMAGE_TYPES = {"i1": "CHAR", "i2": "SHORT", "i4": "INT", "i8": "LONG_LONG", "f4": "FLOAT", "f8": "DOUBLE"}
MODEL_TRANSFORMATION_TAG = 34264
"""The TIFF tag for a 4 x 4 matrix from index to point. Neither ImageJ's header nor OME's holds a direction."""


def write_nifti(array: np.ndarray, grid: Grid, path: Path) -> None:
    if max(grid.shape) > NIFTI_LONGEST_AXIS:
        raise VolsegError(f"cannot write {path.name}: NIfTI holds {NIFTI_LONGEST_AXIS} voxels an axis; use .nrrd")
    header = nifti_header.fields_of((grid.stored and grid.stored.nifti) or _nifti_place(grid))
    header["sizeof_hdr"], header["magic"] = nifti_header.HEADER_BYTES, nifti_header.MAGIC
    header["dim"], header["vox_offset"], header["scaling"] = (3, *grid.shape[::-1], 1, 1, 1, 1), header.itemsize, (1, 0)
    header["datatype"] = next(code for code, name in nifti_header.TYPES.items() if name == array.dtype.str[1:])
    header["bitpix"] = 8 * array.dtype.itemsize
    packed = path.suffix.lower() == ".gz"
    with path.open("wb") as file, _gzip(file) if packed else nullcontext(file) as stream:
        stream.write(header.tobytes())
        stream.writelines(_planes(array))


def _nifti_place(grid: Grid) -> bytes:
    """ITK's qform and sform for a grid."""
    import SimpleITK as sitk

    with tempfile.TemporaryDirectory(prefix="volseg-") as folder:
        model = Path(folder, "voxel.nii")
        sitk.WriteImage(replace(grid, shape=(1, 1, 1)).to_sitk(np.zeros((1, 1, 1), np.uint8)), model)
        if len(head := model.read_bytes()) < nifti_header.HEADER_BYTES:
            raise OSError("no space left in the temporary folder")
    header = nifti_header.fields_of(nifti_header.place_of(head))
    header["xyzt_units"] *= grid.spacing_known
    return header.tobytes()


def write_nrrd(array: np.ndarray, grid: Grid, path: Path, keys: Iterable[str] = ()) -> None:
    """`keys` are further lines for the header."""
    length, unit = _unit(grid)
    vectors = [f"({_words(column, ',')})" for column in grid.affine[:3].T / length]
    lines = [
        "NRRD0004",
        f"type: { {'float32': 'float', 'float64': 'double'}.get(array.dtype.name, array.dtype.name) }",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {_words(grid.shape[::-1])}",
        f"space directions: {' '.join(vectors[:3])}",
        f"space origin: {vectors[3]}",
        "space units:" + 3 * f' "{unit}"',
        "kinds: domain domain domain",
        "endian: little",
        "encoding: gzip",
        *keys,
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        with _gzip(file) as stream:
            stream.writelines(_planes(array))


def write_metaimage(array: np.ndarray, grid: Grid, path: Path) -> None:
    """One .mha file, or an .mhd header with the voxels in a .zraw file beside it."""
    stream = zlib_ng.compressobj(COMPRESSION_LEVEL)
    voxels = b"".join([*map(stream.compress, _planes(array)), stream.flush()])
    length, unit = _unit(grid)
    detached = path.with_suffix(".zraw") if path.suffix.lower() == ".mhd" else None
    code = array.dtype.str[1:]
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(voxels),
        "TransformMatrix": _words(np.reshape(grid.direction, (3, 3)).T),
        "Offset": _words(np.divide(grid.origin, length)),
        "ElementSpacing": _words(np.divide(grid.spacing, length)),
        "DistanceUnits": unit,
        "DimSize": _words(grid.shape[::-1]),
        "ElementType": f"MET_{'U' * code.startswith('u')}{METAIMAGE_TYPES[code.replace('u', 'i')]}",
        "ElementDataFile": detached.name if detached else "LOCAL",
    }
    header = os.fsencode("".join(f"{key} = {value}\n" for key, value in fields.items()))
    path.write_bytes(header if detached else header + voxels)
    if detached:
        detached.write_bytes(voxels)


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


def _unit(grid: Grid) -> tuple[float, str]:
    """The length and name of the unit to write in. ITK ignores the unit of both NRRD and MetaImage."""
    length = kept_unit(grid, "NRRD", "MetaImage")
    names = UNITS[length] if grid.spacing_known else ("voxel",)
    return length, next(filter(str.isascii, names))


def _planes(array: np.ndarray) -> Iterable[Any]:
    """The little-endian bytes of each slice in turn, so that the array need not be in memory."""
    return (np.ascontiguousarray(plane, array.dtype.newbyteorder("<")).ravel().view(np.uint8).data for plane in array)


def _gzip(file: Any) -> Any:
    """With no name and no time, so that the same labels give the same file."""
    return gzip_ng.GzipFile("", "wb", COMPRESSION_LEVEL, file, mtime=0)
