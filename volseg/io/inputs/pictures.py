"""One slice in a picture file: PNG, JPEG, BMP or TIFF. The content tells which, whatever the name says."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from volseg.errors import VolsegError
from volseg.io.inputs.blocks import head_of, tail_of
from volseg.io.inputs.choosing import grey_of

SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg")
_KINDS = {b"II": "TIFF", b"MM": "TIFF", b"\x89P": "PNG", b"\xff\xd8": "JPEG", b"BM": "BMP"}
_LAST_MARKS = {"PNG": b"IEND", "JPEG": b"\xff\xd9"}
TAIL_BYTES = 4096
"""How far from the end a file's last mark is looked for: some programs pad their files."""


def kind_of(path: Path) -> str:
    if (start := head_of(path, 2)) not in _KINDS:
        raise VolsegError("is not a TIFF, PNG, BMP or JPEG picture" if start else "is empty")
    return _KINDS[start]


def describe(path: Path) -> tuple[tuple[int, int], np.dtype] | None:
    """The rows, columns and type of a picture, or None if the file holds several slices."""
    if (kind := kind_of(path)) == "TIFF":
        from volseg.io.inputs import tiff

        return tiff.describe(path)
    if kind == "BMP":
        from PIL import Image

        with Image.open(path, formats=[kind]) as image:
            return (image.height, image.width), np.dtype(np.uint8)

    from volseg.io.inputs.itk import dtype_of, read_header

    if _LAST_MARKS[kind] not in tail_of(path, TAIL_BYTES):  # ITK fills the rest of a cut JPEG with grey
        raise EOFError
    header = read_header(path, f"{kind}ImageIO")
    return header.GetSize()[::-1], dtype_of(header)


def read_slice(path: Path) -> np.ndarray:
    if (kind := kind_of(path)) == "TIFF":
        from volseg.io.inputs import tiff

        return tiff.read_slice(path)
    if kind == "BMP":  # ITK reads past the end of a cut BMP, and knows no 1-bit ones
        from PIL import Image

        with Image.open(path, formats=[kind]) as image:
            picture = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    else:
        from volseg.io.inputs.itk import read_array

        picture = read_array(path, f"{kind}ImageIO")
    return grey_of(picture) if picture.ndim == 3 else picture
