"""NIfTI-1, NIfTI-2 and Analyze. nibabel reads the headers that are not ordinary; ITK refuses many of those."""

from __future__ import annotations

import gzip
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import Block, head_of
from volseg.io.inputs.choosing import grey_of
from volseg.io.inputs.folders import beside
from volseg.io.inputs.geometry import grid_of, is_square
from volseg.io.inputs.source import Request, Source, rescaled_type
from volseg.io.nifti_header import HEADER_BYTES, MAGIC, TYPES, fields_of, place_of
from volseg.io.units import voxel_size

HEADER_2_BYTES = 540
UNIT_MILLIMETRES = {1: 1000.0, 2: 1.0, 3: 0.001}
SCANNER_SPACE = 1
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


class _Header(NamedTuple):
    size: tuple[int, ...]
    dtype: np.dtype
    offset: int
    scaling: tuple[Any, Any]
    place: bytes
    """A NIfTI-1 header that every program puts where it puts this one."""
    affine: np.ndarray
    """From index to RAS, in the header's unit."""
    sized: bool = True
    placed: bool = True
    notes: tuple[str, ...] = ()


def open_file(path: Path, request: Request) -> Source:
    header_file = voxel_file = path
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        stem = path.with_suffix("") if path.suffix.lower() == ".gz" else path
        header_file, voxel_file = (_half_of_pair(stem, suffix) for suffix in (".hdr", ".img"))
    with gzip.open(header_file) if _gzipped(header_file) else header_file.open("rb") as file:
        head = file.read(HEADER_2_BYTES)
    header = _ordinary(head) or _by_nibabel(head, header_file, paired=header_file != voxel_file)

    colours = len(header.dtype.names or ())
    shape, stored = (*header.size[::-1], *[colours] * bool(colours)), np.dtype("u1") if colours else header.dtype
    block = Block(voxel_file, 0, stored, shape, "deflate" if _gzipped(voxel_file) else None, header.offset)
    spatial = range(len(header.size) - 3, len(header.size))
    source = block.source("NIfTI", header_file, request.frame, spatial, grey_of if colours else None)

    unit = UNIT_MILLIMETRES.get(int(fields_of(header.place)["xyzt_units"]))
    grid = grid_of(source.grid.shape, RAS_TO_LPS @ header.affine[:3] * (unit or 1))
    # No unit, voxels of 1 and no origin are what a program writes when it is given a bare array.
    known = header.sized and bool(unit or grid.spacing != (1, 1, 1) or any(grid.origin))
    source = replace(source, grid=replace(grid, spacing_known=known), placed=header.placed, nifti_place=header.place)
    slope, intercept = header.scaling
    scaled = slope and np.isfinite(slope) and (slope, intercept) != (1, 0) and not colours
    return (_rescaled(source, float(slope), float(np.nan_to_num(intercept))) if scaled else source).noting(
        *header.notes
    )


def _gzipped(path: Path) -> bool:
    """Browsers unpack downloads without renaming them, so the name does not tell."""
    return head_of(path, 3) == b"\x1f\x8b\x08"


def _half_of_pair(path: Path, suffix: str) -> Path:
    if found := beside(path, suffix, f"{suffix}.gz"):
        return found
    raise VolsegError(f"needs {path.stem}{suffix} beside it; if it is a raw file, give --shape and --dtype")


def _ordinary(head: bytes) -> _Header | None:
    """One little-endian volume with right angles, which its sform places."""
    fields = fields_of(head)
    sform, code = fields["sform"].astype(float), TYPES.get(int(fields["datatype"]))
    placed = fields["sform_code"] == SCANNER_SPACE or fields["sform_code"] > 0 >= fields["qform_code"]
    plain = fields["sizeof_hdr"] == HEADER_BYTES and head[344:348] == MAGIC + b"\0" and fields["dim"][0] == 3
    if not (plain and code and placed and is_square(sform)):
        return None
    size, offset = tuple(fields["dim"][1:4].tolist()), max(int(fields["vox_offset"]), fields.itemsize)
    return _Header(size, np.dtype(f"<{code}"), offset, tuple(fields["scaling"]), place_of(head), sform)


def _by_nibabel(head: bytes, path: Path, paired: bool) -> _Header:
    """Of two places that differ, this takes the one that ITK takes, unless the sform is skewed: a qform cannot be."""
    import nibabel as nib

    kinds: list[Any] = [nib.Nifti1Header, nib.Nifti2Header, *[nib.Spm2AnalyzeHeader] * paired]
    if not (kind := next((kind for kind in kinds if kind.may_contain_header(head)), None)):
        raise VolsegError("is not a NIfTI file" if len(head) >= HEADER_BYTES else "is cut off, or not a NIfTI file")
    header, place = kind(head[: kind.sizeof_hdr], check=False), nib.Nifti1Header(endianness="<")
    spacing, sized, notes = voxel_size(header["pixdim"][1:4])
    affine = RAS_TO_LPS @ np.diag([*spacing, 1])[:3]
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *np.abs(spacing)
    placed = "sform_code" in header and max(header["sform_code"], header["qform_code"]) > 0
    if "sform_code" in header:
        for name in place:
            if name.startswith(("pixdim", "xyzt_", "qform", "sform", "quatern", "qoffset", "srow")):
                place[name] = header[name]
        place["pixdim"][1:4] = np.abs(spacing) if placed else spacing
    else:  # Analyze fixes no place: ITK reads the qform, and nibabel the sform
        place.set_qform(np.vstack([affine, [0, 0, 0, 1]]), "scanner")
        elsewhere: Any = nib.load(path) if beside(path, ".mat") else None
        place.set_sform(elsewhere.affine if elsewhere else header.get_best_affine(), "aligned")

    if placed:
        sform, qform = header.get_sform(), header["qform_code"] > 0
        if header["sform_code"] > 0 and (header["sform_code"] == SCANNER_SPACE or not qform or not is_square(sform)):
            affine, sized, notes = sform, True, ()
        else:
            affine = header.get_qform()
            if header["sform_code"] > 0 and not np.allclose(sform, affine, atol=1e-3):
                notes += ("Its header gives two different places; took the scanner's (the qform), as ITK does.",)
        if not qform and not is_square(sform):  # ITK would refuse the labels too
            grid_of((1, 1, 1), sform)  # refuses one that is unusable
            place.set_qform(sform, "scanner")
    offset = max(int(header["vox_offset"]), 0 if paired else header.sizeof_hdr + 4)
    stored = header.get_data_shape(), header.get_data_dtype(), offset, header.get_slope_inter()
    return _Header(*stored, place_of(place.binaryblock), affine, sized, placed, notes)


def _rescaled(source: Source, slope: float, intercept: float) -> Source:
    dtype = source.dtype
    if dtype.kind != "f":
        dtype = rescaled_type(np.iinfo(dtype).min, np.iinfo(dtype).max, [(slope, intercept)])

    def slices(start: int, stop: int) -> np.ndarray:
        result = np.empty((stop - start, *source.grid.shape[1:]), dtype)
        for index, plane in enumerate(source.slices(start, stop)):
            result[index] = plane * np.float64(slope) + intercept
        return result

    return replace(source, dtype=dtype, slices=slices, compact=True)
