"""One slice in a picture file: PNG, JPEG, BMP or TIFF. The content tells which, whatever the name says."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import head_of
from volseg.io.inputs.choosing import grey_of

SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg")
_KINDS = {b"II": "TIFF", b"MM": "TIFF", b"\x89P": "PNG", b"\xff\xd8": "JPEG", b"BM": "BMP"}
_PNG_DEPTH = 24
"""The byte of a PNG file that gives its bits per channel."""


def kind_of(path: Path) -> str:
    if (start := head_of(path, 2)) not in _KINDS:
        raise VolsegError("is not a TIFF, PNG, BMP or JPEG picture" if start else "is empty")
    return _KINDS[start]


def describe(path: Path) -> tuple[tuple[int, int], np.dtype] | None:
    """The rows, columns and type of a picture, or None if the file holds several slices."""
    if (kind := kind_of(path)) == "TIFF":
        from volseg.io.inputs import tiff

        return tiff.describe(path)
    from PIL import Image

    with Image.open(path, formats=[kind]) as image:
        deep = kind == "PNG" and head_of(path, _PNG_DEPTH + 1)[_PNG_DEPTH] == 16  # Pillow hides this for RGB
        return (image.height, image.width), np.dtype(np.uint16 if deep else np.uint8)


def read_slice(path: Path) -> np.ndarray:
    """Pillow drops the lower half of 16-bit RGB, so imagecodecs reads PNG."""
    if (kind := kind_of(path)) == "TIFF":
        from volseg.io.inputs import tiff

        return tiff.read_slice(path)
    from PIL import Image

    with Image.open(path, formats=[kind]) as image:
        if kind == "PNG":
            from imagecodecs import png_decode

            image.verify()
            picture = png_decode(path.read_bytes())
            picture = picture[..., 0] if picture.ndim == 3 and picture.shape[2] == 2 else picture  # grey with alpha
        else:
            picture = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    return grey_of(picture) if picture.ndim == 3 else picture
