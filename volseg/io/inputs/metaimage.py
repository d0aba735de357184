"""MetaImage: .mha, and .mhd with its voxels beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import check_length, check_stream, head_of
from volseg.io.inputs.geometry import grid_of, millimetres
from volseg.io.inputs.itk import open_with_itk, read_header, stored_bytes
from volseg.io.inputs.source import Request, Source

IO = "MetaImageIO"
MOST_HEADER_BYTES = 1 << 20


def open_file(path: Path, request: Request) -> Source:
    fields, header_bytes = _header(path)
    name, compressed = fields["ElementDataFile"], fields.get("CompressedData", "").lower() in ("true", "1")
    voxel_file, offset = (path, header_bytes) if name.upper() == "LOCAL" else (path.parent / name, 0)
    one_file = not (name.startswith("LIST") or "%" in name)
    if one_file and not voxel_file.is_file():
        raise VolsegError(f"its voxels are in {name}, which is missing")

    header = read_header(path, IO)
    binary = one_file and fields.get("BinaryData", "true").lower() in ("true", "1")
    offset += max(0, int(fields.get("HeaderSize", 0)))
    rgb = header.GetNumberOfComponents() in (3, 4) and "UCHAR" in fields["ElementType"] and request.frame is None
    streams = binary and not compressed and "HeaderSize" not in fields
    source = open_with_itk(path, IO, header, "MetaImage", request.frame, streams=streams, rgb=rgb)
    if binary:
        check_length(voxel_file, offset + stored_bytes(header), deflated=compressed)

    def slices(start: int, stop: int) -> np.ndarray:
        if binary and compressed:  # ITK returns whatever it got from a damaged stream
            check_stream(voxel_file, offset, stored_bytes(header))
        return source.slices(start, stop)

    affine = source.grid.affine * (millimetres(fields.get("DistanceUnits", "")) or 1)
    return replace(
        source,
        files=tuple(dict.fromkeys([path, voxel_file])) if one_file else (path,),
        grid=grid_of(source.grid.shape, affine, "ElementSpacing" in fields or "ElementSize" in fields),
        slices=slices,
        placed=bool(fields.keys() & {"Offset", "Position", "Origin"}),
        modality={"MET_MOD_CT": "CT", "MET_MOD_MR": "MR"}.get(fields.get("Modality", "")),
    )


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and the header's length."""
    fields, length = {}, 0
    for line in head_of(path, MOST_HEADER_BYTES).split(b"\n"):
        length += len(line) + 1
        key, _, value = (part.strip() for part in line.decode(errors="replace").partition("="))
        fields[key] = value
        if key == "ElementDataFile" and fields.keys() >= {"NDims", "DimSize", "ElementType"}:
            return fields, length
    raise VolsegError("is cut off, or not a MetaImage file")
