"""VTK's XML image files."""

from __future__ import annotations

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import check_length
from volseg.io.inputs.choosing import choose_frame
from volseg.io.inputs.folders import in_utf8
from volseg.io.inputs.in_memory import from_vtk
from volseg.io.inputs.source import Request, Source, check_memory, check_size
from volseg.io.units import numbers, voxel_size

HEAD_BYTES, TAIL_BYTES = 4096, 256
"""Enough for the tags that open and close the file."""


def open_file(path: Path, request: Request) -> Source:
    """VTK has no way to read the header alone, so this reads the voxels too."""
    import pyvista as pv
    from vtkmodules.vtkIOXML import vtkXMLImageDataReader

    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        tail = file.read()
    extent = re.search(rb"""<ImageData[^>]*WholeExtent=["']([-\d\s]+)""", head)
    if head.startswith((b"<?xml", b"<VTKFile")) and b"</VTKFile>" not in tail:
        raise EOFError
    if not extent:
        raise VolsegError("is not a VTK image file")
    choose_frame(1, request.frame)
    shape = (np.diff(np.array(extent[1].split(), np.int64).reshape(3, 2))[::-1, 0] + 1).tolist()
    check_size(shape)
    check_memory(shape, np.dtype(np.uint8))
    if b"LZMA" not in head:
        check_length(path, np.prod(np.subtract(shape, 1)), "deflate" if b"compressor=" in head else None)

    reader = vtkXMLImageDataReader()
    with (
        tempfile.TemporaryDirectory(prefix="volseg-") as folder,
        pv.vtk_verbosity("off"),
        pv.VtkErrorCatcher(send_to_logging=False) as caught,
    ):
        reader.SetFileName(str(path) if in_utf8(path) else shutil.copyfile(path, f"{folder}/scan.vti"))
        reader.Update()
    if caught.error_events:
        raise VolsegError("is cut off or damaged")

    # VTK puts its defaults in place of numbers that it cannot read, without a word.
    def stated(name: str, default: str) -> list[float]:
        found = re.search(rf"""<ImageData[^>]*\s{name}=["'](.*?)["']""", head.decode("latin-1"))
        return numbers(found[1] if found else default, len(default.split()), name)

    image, (spacing, known, notes) = reader.GetOutput(), voxel_size(stated("Spacing", "0 0 0"))
    image.SetSpacing(spacing)
    image.SetOrigin(stated("Origin", "0 0 0"))
    image.SetDirectionMatrix(stated("Direction", "1 0 0 0 1 0 0 0 1"))
    volume = from_vtk(image, request.series)
    grid, array = replace(volume.grid, spacing_known=known), volume.array
    return Source("VTI", (path,), grid, array.dtype, lambda start, stop: array, by_range=False, notes=notes)
