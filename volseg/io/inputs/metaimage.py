"""MetaImage: .mha, and .mhd with its voxels beside it. ITK reads the header, once its numbers are spelt strictly."""

from __future__ import annotations

import math
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import Block, Packing, head_of
from volseg.io.inputs.choosing import check_axes, grey_of
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.itk import affine_of, read_array
from volseg.io.inputs.source import Request, Source
from volseg.io.units import millimetres, numbers, voxel_size

IO = "MetaImageIO"
MOST_HEADER_BYTES = 1 << 20
_ORIGINS, _DIRECTIONS = ("Offset", "Position", "Origin"), ("TransformMatrix", "Rotation", "Orientation")


def open_file(path: Path, request: Request) -> Source:
    fields, length = _fields(path)
    axes, name = int(fields["NDims"]), fields["ElementDataFile"]
    file, offset = (path, length) if name.upper() == "LOCAL" else (path.parent / name, 0)
    if not file.is_file() and not re.search("^LIST|%", name):
        raise VolsegError(f"its voxels are in {name}, which is missing")
    size = tuple(map(int, numbers(fields["DimSize"], axes, "DimSize")))
    check_axes(size[::-1])
    header = _by_itk(fields, axes)

    def says(key: str, default: str = "false") -> bool:
        return fields.get(key, default).lower().startswith(("t", "1"))

    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
    shape = (*size[::-1], header.GetNumberOfComponents())
    if file.is_file() and says("BinaryData", "true"):
        big = says("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "false"))
        if (skip := int(fields.get("HeaderSize", 0))) < 0:  # the voxels are what the file ends with
            skip = 0 if says("CompressedData") else max(0, file.stat().st_size - math.prod(shape) * dtype.itemsize)
        packing: Packing = "deflate" if says("CompressedData") else None
        block = Block(file, skip or offset, dtype.newbyteorder(">" if big else "<"), shape, packing)
    else:  # text, or one file to a slice
        block = Block(file if file.is_file() else path, 0, dtype, shape, decode=lambda: read_array(path, IO))
    rgb = shape[-1] in (3, 4) and dtype == np.uint8 and request.frame is None
    source = block.source("MetaImage", path, request.frame, (-4, -3, -2), grey_of if rgb else None)

    stated = fields.get("ElementSpacing", fields.get("ElementSize", "0 " * axes))
    spacing, known, notes = voxel_size(numbers(stated, axes, "ElementSpacing")[:3])
    unit = millimetres(fields.get("DistanceUnits", "?").replace("?", "mm"))
    return replace(
        source.noting(*notes),
        grid=grid_of(source.grid.shape, affine_of(header) * [*spacing, 1] * (unit or 1), known and bool(unit)),
        unit=unit or 1.0,
        placed=bool(fields.keys() & _ORIGINS),
        modality={"MET_MOD_CT": "CT", "MET_MOD_MR": "MR"}.get(fields.get("Modality", "")),
    )


def _fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, and its length."""
    fields, length = {}, 0
    for line in head_of(path, MOST_HEADER_BYTES).split(b"\n"):
        length += len(line) + 1
        if entry := re.search(rb"(\w+)\s*[=:]\s*(.*\S)", line):
            fields[entry[1].decode()] = os.fsdecode(entry[2].decode(errors="replace") if os.name == "nt" else entry[2])
        if fields.keys() >= {"NDims", "DimSize", "ElementType", "ElementDataFile"}:
            return fields, length
    raise VolsegError("is cut off, or not a MetaImage file")


def _by_itk(fields: dict[str, str], axes: int) -> sitk.ImageFileReader:
    """The type, the directions and the origin."""
    lines = [f"{key} = {fields[key]}" for key in ("NDims", "ElementType", "ElementNumberOfChannels") if key in fields]
    for key, count in (dict.fromkeys(_ORIGINS, axes) | dict.fromkeys(_DIRECTIONS, axes**2)).items():
        if key in fields:
            lines.append(f"{key} = {' '.join(map(repr, numbers(fields[key], count, key)))}")
    with tempfile.TemporaryDirectory(prefix="volseg-") as folder:
        (strict := Path(folder, "header.mha")).write_text(
            "\n".join([*lines, f"DimSize = {'1 ' * axes}", "ElementDataFile = LOCAL\n"])
        )
        reader = sitk.ImageFileReader()
        reader.SetImageIO(IO)
        reader.SetFileName(str(strict))
        reader.ReadImageInformation()
    return reader
