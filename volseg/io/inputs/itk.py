"""Read through SimpleITK: the part that NIfTI, NRRD, MetaImage, DICOM and pictures share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from volseg.io.inputs.choosing import check_axes, choose_frame, frame_notes, grey_of
from volseg.io.inputs.folders import is_plain_name, plain_names
from volseg.io.inputs.geometry import grid_of
from volseg.io.inputs.source import Source, check_memory

PIXEL_IDS = {
    np.dtype(name.lower()): getattr(sitk, f"sitk{name}")
    for name in ("UInt8", "Int8", "UInt16", "Int16", "UInt32", "Int32", "UInt64", "Int64", "Float32", "Float64")
}


class _Buffer:
    """Keeps an image alive for as long as an array looks at its voxels."""

    def __init__(self, image: sitk.Image) -> None:
        self.image, self.view = image, sitk.GetArrayViewFromImage(image)
        # Writeable, since numba would compile every kernel a second time for a read-only array.
        self.__array_interface__ = self.view.__array_interface__ | {"data": (self.view.ctypes.data, False)}


def array_of(image: sitk.Image) -> np.ndarray:
    """An image's voxels, not copied."""
    return np.asarray(_Buffer(image))


def _reader(name: str, io: str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(io)
    reader.SetFileName(name)
    return reader


def read_header(path: Path, io: str) -> sitk.ImageFileReader:
    with plain_names([path]) as (name,):
        reader = _reader(name, io)
        reader.ReadImageInformation()
    return reader


def read_array(path: Path, io: str, index: Sequence[int] = (), size: Sequence[int] = ()) -> np.ndarray:
    """A file's voxels, or those of a part that is given x first."""
    with plain_names([path]) as (name,):
        reader = _reader(name, io)
        reader.SetExtractIndex(index)
        reader.SetExtractSize(size)
        return array_of(reader.Execute())


def dtype_of(header: sitk.ImageFileReader) -> np.dtype:
    return sitk.GetArrayFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype


def stored_bytes(header: sitk.ImageFileReader) -> int:
    return math.prod(header.GetSize()) * header.GetNumberOfComponents() * dtype_of(header).itemsize


def affine_of(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    """The 3 x 4 matrix from index to point, of the first three axes."""
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    return np.column_stack([(direction * image.GetSpacing())[:3, :3], image.GetOrigin()[:3]])


def open_with_itk(
    path: Path,
    io: str,
    header: sitk.ImageFileReader,
    format: str,
    frame: int | None,
    *,
    streams: bool,
    rgb: bool = False,
) -> Source:
    """A file as ITK sees it.

    Parameters
    ----------
    streams
        Whether ITK can read a part of the file alone.
    rgb
        Whether several values to a voxel are the channels of a grey picture. Otherwise they are frames.
    """
    size, channels, dtype = header.GetSize(), header.GetNumberOfComponents(), dtype_of(header)
    check_axes(size[::-1])
    shape, volumes = size[2::-1], math.prod(size[3:])
    count = volumes * (1 if rgb else channels)
    frame = choose_frame(count, frame)
    volume, channel = divmod(frame, count // volumes)

    def part(start: int, stop: int) -> np.ndarray:
        return read_array(path, io, (0, 0, start), (*size[:2], stop - start))

    def whole(start: int, stop: int) -> np.ndarray:
        check_memory((volumes * channels, *shape), dtype)
        array = read_array(path, io).reshape(volumes, *shape, channels)[volume]
        chosen = grey_of(array) if rgb else array[..., channel]
        return chosen.copy() if volumes > 1 else chosen  # so that the other frames are freed

    source = Source(format, (path,), grid_of(shape, affine_of(header)), dtype, whole, by_range=False)
    if streams and len(size) == 3 and channels == 1 and is_plain_name(str(path)):
        return replace(source, slices=part, by_range=True)
    return source.noting(*frame_notes(count, frame))
