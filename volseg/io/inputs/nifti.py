"""NIfTI-1, NIfTI-2 and Analyze.

A plain file is read by SimpleITK. The rest needs nibabel's view of the header, because ITK refuses a skewed sform
and NIfTI-2, turns NaN into 0 (water, in a CT), and reads x.nii when it is asked for x.nii.gz.
"""

from __future__ import annotations

import gzip
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import GZIP_MAGIC, block_reader, check_length, head_of, is_gzip_of
from volseg.io.inputs.choosing import check_axes, choose_frame, frame_notes, grey_of
from volseg.io.inputs.folders import beside
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.source import Request, Source, rescaled_type, voxel_type

HEADER_BYTES, HEADER_2_BYTES, PLAIN_OFFSET = 348, 540, 352
INTEGER_TYPES = {2, 4, 8, 256, 512, 768}
UNIT_MILLIMETRES = {1: 1000.0, 2: 1.0, 3: 0.001}
SCANNER_SPACE = 1
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
SKEW = 1e-5
"""A cosine between axes that ITK still takes for a right angle."""


def open_file(path: Path, request: Request) -> Source:
    header_file = voxel_file = path
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        stem = path.with_suffix("") if path.suffix.lower() == ".gz" else path
        header_file, voxel_file = (_half_of_pair(stem, suffix) for suffix in (".hdr", ".img"))
    with gzip.open(header_file) if _gzipped(header_file) else header_file.open("rb") as file:
        head = file.read(HEADER_2_BYTES)
    if _is_plain(path, head):
        return _open_plain(path, head, request)
    return _open_any(header_file, voxel_file, head, request)


def _gzipped(path: Path) -> bool:
    """Browsers unpack downloads without renaming them, so the name does not tell."""
    return head_of(path, 3) == GZIP_MAGIC + b"\x08"


def _half_of_pair(path: Path, suffix: str) -> Path:
    if found := beside(path, suffix, f"{suffix}.gz"):
        return found
    raise VolsegError(f"needs {path.stem}{suffix} beside it; if it is a raw file, give --shape and --dtype")


def _is_plain(path: Path, head: bytes) -> bool:
    """Whether this is one little-endian volume of unscaled integers, placed in a way that ITK gets right."""
    if head[:4] != struct.pack("<i", HEADER_BYTES) or head[344:348] != b"n+1\0":
        return False
    axes, *size = struct.unpack_from("<4h", head, 40)
    (datatype,), spacing = struct.unpack_from("<h", head, 70), np.array(struct.unpack_from("<3f", head, 80))
    offset, slope, intercept = struct.unpack_from("<3f", head, 108)
    qform_code, sform_code = struct.unpack_from("<2h", head, 252)
    sform = np.reshape(struct.unpack_from("<12f", head, 280), (3, 4))
    return bool(
        path.name.endswith(".nii.gz" if _gzipped(path) else ".nii")
        and not (path.suffix == ".gz" and path.with_suffix("").exists())
        and (axes, offset) == (3, PLAIN_OFFSET)
        and min(size) > 1
        and datatype in INTEGER_TYPES
        and (slope, intercept) in ((0, 0), (1, 0))
        and (sform_code == SCANNER_SPACE or (sform_code > 0 and qform_code == 0))
        and np.isfinite([*spacing, *sform.ravel()]).all()
        and spacing.min() > 0
        and _is_square(sform[:3, :3] / spacing)
    )


def _is_square(direction: np.ndarray) -> bool:
    return np.allclose(direction.T @ direction, np.eye(3), rtol=0, atol=SKEW)


def _open_plain(path: Path, head: bytes, request: Request) -> Source:
    from volseg.io.inputs.itk import open_with_itk, read_header, stored_bytes

    gzipped, header = _gzipped(path), read_header(path, "NiftiImageIO")
    source = open_with_itk(path, "NiftiImageIO", header, "NIfTI", request.frame, streams=not gzipped)
    check_length(path, PLAIN_OFFSET + stored_bytes(header), deflated=gzipped)

    def checked(start: int, stop: int) -> np.ndarray:
        """ITK reads on through a cut or damaged stream, so what it returns is held against gzip's checksum."""
        array = source.slices(start, stop)
        if is_gzip_of(path, array, head[:PLAIN_OFFSET]):
            return array
        del array  # a stream in several parts is sound, and fails that test too
        return _open_any(path, path, head, request).read()

    source = _with_known_spacing(source, has_unit=head[123] % 8 in UNIT_MILLIMETRES)
    return replace(source, slices=checked) if gzipped else source


def _with_known_spacing(source: Source, has_unit: bool) -> Source:
    """No unit, voxels of 1 and no origin are what a program writes when it is given a bare array."""
    if has_unit or source.grid.spacing != (1, 1, 1) or any(source.grid.origin):
        return source
    return replace(source, grid=replace(source.grid, spacing_known=False))


def _parse(head: bytes, paired: bool) -> Any:
    import nibabel as nib

    kinds: list[Any] = [nib.Nifti1Header, nib.Nifti2Header, *[nib.Spm2AnalyzeHeader] * paired]
    for kind in kinds:
        if kind.may_contain_header(head):
            return kind(head[: kind.sizeof_hdr], check=False)
    raise VolsegError("is not a NIfTI file" if len(head) >= HEADER_BYTES else "is cut off, or not a NIfTI file")


def _open_any(header_file: Path, voxel_file: Path, head: bytes, request: Request) -> Source:
    header = _parse(head, paired=header_file != voxel_file)
    size, stored = header.get_data_shape(), header.get_data_dtype()
    check_axes(size[::-1])
    shape, count = size[2::-1], math.prod(size[3:])
    frame = choose_frame(count, request.frame)
    first = max(int(header["vox_offset"]), header.sizeof_hdr + 4 if header_file == voxel_file else 0)
    gzipped, frame_bytes = _gzipped(voxel_file), math.prod(shape) * stored.itemsize
    read = block_reader(voxel_file, first + frame * frame_bytes, stored, shape, gzipped=gzipped)

    slope, intercept = header.get_slope_inter()
    rescale = (slope or 1.0, intercept or 0.0)
    dtype = voxel_type(np.uint8 if stored.names else stored)
    if rescale != (1, 0) and dtype.kind != "f":
        dtype = rescaled_type(np.iinfo(dtype).min, np.iinfo(dtype).max, [rescale])

    def slices(start: int, stop: int) -> np.ndarray:
        array = read(start, stop)
        if stored.names:
            return grey_of(array.view(np.uint8).reshape(*array.shape, -1))
        if rescale == (1, 0):
            return array
        result = np.empty(array.shape, dtype)
        for index, plane in enumerate(array):
            result[index] = plane * np.float64(rescale[0]) + rescale[1]
        return result

    affine, notes = _placement(header)
    unit = UNIT_MILLIMETRES.get(int(header["xyzt_units"]) % 8) if "xyzt_units" in header else None
    sized = np.isfinite(header["pixdim"][1:4]).all() and header["pixdim"][1:4].all()
    placed = affine is not None
    if affine is None:
        affine = np.diag([*np.abs(header["pixdim"][1:4]), 1]) if sized else np.eye(4)
    source = Source(
        "NIfTI",
        tuple(dict.fromkeys([header_file, voxel_file])),
        grid_of(shape, affine * (unit or 1), spacing_known=bool(placed or sized)),
        dtype,
        slices,
        by_range=not gzipped,
        placed=placed,
        notes=(*frame_notes(count, frame), *notes),
        compact=rescale != (1, 0),
    )
    return _with_known_spacing(source, has_unit=unit is not None)


def _placement(header: Any) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """The matrix from index to LPS, if the header has one, and notes.

    Of two that differ, this takes the one that ITK takes, unless the sform is skewed: a qform cannot say that.
    """
    if "sform_code" not in header:
        return None, ()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    sform = RAS_TO_LPS @ header.get_sform() if header["sform_code"] > 0 else None
    if sform is not None:
        skewed = not _is_square(np.reshape(grid_of((1, 1, 1), sform).direction, (3, 3)))
        if skewed or header["sform_code"] == SCANNER_SPACE or header["qform_code"] <= 0:
            return sform, ()
    if header["qform_code"] <= 0:
        return None, ()
    qform = RAS_TO_LPS @ header.get_qform()
    if sform is None or np.allclose(sform, qform, atol=1e-3):
        return qform if sform is None else sform, ()
    return qform, ("Its header gives two different places; took the scanner's (the qform), as ITK does.",)
