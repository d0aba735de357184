"""VTK's XML image files."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import check_length
from volseg.io.inputs.choosing import choose_frame
from volseg.io.inputs.in_memory import from_vtk
from volseg.io.inputs.source import Request, Source, check_memory, check_size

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
        in_utf8 = os.fsencode(path) == str(path).encode(errors="replace")  # VTK opens no other name
        reader.SetFileName(str(path) if in_utf8 else shutil.copyfile(path, f"{folder}/scan.vti"))
        reader.Update()
    if caught.error_events:
        raise VolsegError("is cut off or damaged")
    volume = from_vtk(reader.GetOutput(), request.series)
    return Source("VTI", (path,), volume.grid, volume.array.dtype, lambda start, stop: volume.array, by_range=False)
