"""The pixels of DICOM images, rescaled.

SimpleITK reads ordinary files, in any compression. It gives every frame of a multi-frame file the first one's slope,
and cannot read some frames alone, so those go through pydicom.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.pixels import get_decoder, iter_pixels

from volseg.io.inputs.dicom_headers import Header, Image
from volseg.io.inputs.folders import plain_names
from volseg.io.inputs.itk import PIXEL_IDS, array_of, read_array
from volseg.io.inputs.repairs import AIR, AIR_RANGE
from volseg.io.inputs.source import blaming, rescaled_type

IO = "GDCMImageIO"
DENSEST = 3000
"""Hounsfield units. A padding value between air and this would match real voxels, and is a mistake in the header."""
_PIXEL_KEYWORDS = (
    "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit",
    "PixelRepresentation", "PixelData",
)  # fmt: skip


def _stored_range(header: Header) -> tuple[int, int]:
    bits = int(min(header.number("BitsStored", 16), 64))
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if header.number("PixelRepresentation", 0) else (0, 2**bits - 1)


def dtype_of(images: Sequence[Image]) -> np.dtype:
    ranges = [_stored_range(header) for header in {image.header for image in images}]
    return rescaled_type(np.min(ranges), np.max(ranges), list({image.rescale for image in images}))


def declared_padding(image: Image) -> float | None:
    """The lowest value that a CT image declares to be outside its scan circle."""
    ends = [*image.header.numbers("PixelPaddingValue"), *image.header.numbers("PixelPaddingRangeLimit")]
    if not ends or image.header.text("Modality") != "CT":
        return None
    if _stored_range(image.header)[0] < 0:  # often written as unsigned, whatever the pixels are
        ends = [end - 2**16 * (end >= 2**15) for end in ends]
    values = [end * image.rescale[0] + image.rescale[1] for end in ends]
    return min(values) if max(values) < AIR_RANGE[0] or min(values) > DENSEST else None


def reads_by_range(images: Sequence[Image]) -> bool:
    return all(header.frames == 1 or _pydicom_decodes(header) for header in {image.header for image in images})


def _pydicom_decodes(header: Header) -> bool:
    try:
        return get_decoder(header.syntax).is_available and "Deflated" not in header.syntax.name
    except NotImplementedError:
        return False


def read_images(images: Sequence[Image], dtype: np.dtype) -> np.ndarray:
    array = _read_files(images, dtype) if all(image.header.frames == 1 for image in images) else None
    if array is None:
        array = _read_frames(images, dtype)
    for image, plane in zip(images, array, strict=True):
        if (padding := declared_padding(image)) and dtype.kind != "u":
            # Lossy compression smears the padding, so all that lies on its side of the real values goes.
            plane[plane < AIR_RANGE[0] if padding < 0 else plane > padding - abs(image.rescale[0]) / 2] = AIR
    return array


def _read_files(images: Sequence[Image], dtype: np.dtype) -> np.ndarray | None:
    """None if ITK refuses one of the files, which may be damaged or only of a vendor's own class."""
    reader = sitk.ImageSeriesReader()
    reader.SetImageIO(IO)
    reader.SetOutputPixelType(PIXEL_IDS[dtype])  # or else the first file's type truncates the others
    reader.SetSpacingWarningRelThreshold(np.inf)
    with plain_names([image.header.path for image in images]) as names:
        reader.SetFileNames(names)
        try:
            return array_of(reader.Execute()).reshape(len(images), *images[0].header.plane)
        except RuntimeError:
            return None


def _read_frames(images: Sequence[Image], dtype: np.dtype) -> np.ndarray:
    array = np.empty((len(images), *images[0].header.plane), dtype)
    by_file = sorted(enumerate(images), key=lambda entry: (entry[1].header.path, entry[1].frame))
    for header, entries in groupby(by_file, lambda entry: entry[1].header):
        indices, frames = zip(*entries, strict=True)
        with blaming(header.path):
            for index, image, plane in zip(indices, frames, _stored_frames(header, frames), strict=True):
                values = plane.astype(np.float64)
                if header.text("PhotometricInterpretation") == "MONOCHROME1":  # as ITK does
                    values = sum(_stored_range(header)) - values
                array[index] = values * image.rescale[0] + image.rescale[1]
    return array


def _stored_frames(header: Header, images: Sequence[Image]) -> list[np.ndarray]:
    frames = [image.frame for image in images]
    if _pydicom_decodes(header):
        return list(iter_pixels(header.path, indices=frames))
    # ITK has the decoder. Given the pixels alone, it has no slope to misapply.
    original, bare = pydicom.dcmread(header.path, force=True), pydicom.Dataset()
    bare.update({original[keyword].tag: original[keyword] for keyword in _PIXEL_KEYWORDS if keyword in original})
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = pydicom.uid.generate_uid()
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = header.syntax or pydicom.uid.ImplicitVRLittleEndian
    with tempfile.TemporaryDirectory(prefix="volseg-") as folder:
        bare.save_as(Path(folder, "frames"), enforce_file_format=True)
        stored = read_array(Path(folder, "frames"), IO)
    return [stored[frame] for frame in frames]
