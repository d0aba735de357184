"""The pixels of DICOM images, rescaled. pydicom reads them, with imagecodecs for the compressed ones.

ITK gives every frame of a file the first one's slope, and turns MONOCHROME1 over, which is meant for display only.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_modality_lut
from pydicom.pixels.decoders.base import Decoder

from volseg.core.errors import VolsegError
from volseg.io.inputs.dicom_headers import UNDEFINED_LENGTH, Header, Image
from volseg.io.inputs.repairs import AIR, AIR_RANGE
from volseg.io.inputs.source import blaming, rescaled_type

DENSEST = 3000
"""Hounsfield units. A padding value between air and this would match real voxels, and is a mistake in the header."""
CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k"),
    uid.RLELossless: "dicomrle",
}


def _stored_range(header: Header) -> tuple[int, int]:
    bits = int(min(header.number("BitsStored", header.number("BitsAllocated", 16)), 64))
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if header.number("PixelRepresentation", 0) else (0, 2**bits - 1)


def dtype_of(images: Sequence[Image]) -> np.dtype:
    """Float pixels count as 32 or 64 bits, and so get a float too."""
    ranges = [
        (0, 2**16 - 1) if header.looks_up else _stored_range(header) for header in {image.header for image in images}
    ]
    return rescaled_type(min(ranges)[0], max(high for _, high in ranges), list({image.rescale for image in images}))


def declared_padding(image: Image) -> float | None:
    """The lowest value that a CT image declares to be outside its scan circle."""
    ends = [*image.header.numbers("PixelPaddingValue"), *image.header.numbers("PixelPaddingRangeLimit")]
    if not ends or image.header.text("Modality") != "CT":
        return None
    if _stored_range(image.header)[0] < 0:  # often written as unsigned, whatever the pixels are
        ends = [end - 2**16 * (end >= 2**15) for end in ends]
    values = [end * image.rescale[0] + image.rescale[1] for end in ends]
    return min(values) if max(values) < AIR_RANGE[0] or min(values) > DENSEST else None


def read_images(images: Sequence[Image], dtype: np.dtype) -> np.ndarray:
    array = np.empty((len(images), *images[0].header.plane), dtype)
    exact: Any = np.float64 if dtype.kind == "f" else np.int32
    for header, entries in groupby(zip(images, array, strict=True), lambda entry: entry[0].header):
        with blaming(header.path), header.path.open("rb") as file:
            decoder, options = _decoding(header)
            inflated = pydicom.dcmread(file)[header.pixel_keyword].value if header.deflated else None
            for image, plane in entries:
                file.seek(header.pixels.value_tell)
                stored, _ = decoder.as_array(inflated or file, index=image.frame, raw=True, **options)
                stored = apply_modality_lut(stored.astype(np.int32), header.dataset) if header.looks_up else stored
                plane[:] = stored.astype(exact) * exact(image.rescale[0]) + exact(image.rescale[1])
                if (padding := declared_padding(image)) and dtype.kind != "u":
                    # Lossy compression smears the padding, so all that lies on its side of the real values goes.
                    plane[plane < AIR_RANGE[0] if padding < 0 else plane > padding - abs(image.rescale[0]) / 2] = AIR
    return array


def _decoding(header: Header) -> tuple[Decoder, dict[str, Any]]:
    """A decoder and its options. Programs that unpack a file do not all change its transfer syntax."""
    packed, syntax = header.pixels.length == UNDEFINED_LENGTH, header.syntax
    if (packed and syntax not in CODECS) or (syntax and syntax.is_private):
        raise VolsegError("has pixels in an encoding that volseg does not read; convert it with gdcmconv --raw")
    if header.number("SamplesPerPixel", 1) != 1:
        raise VolsegError("is in colour")
    bits = int(header.number("BitsAllocated", 16))
    return _decoder(syntax if packed or syntax == uid.ExplicitVRBigEndian else uid.ExplicitVRLittleEndian), {
        "rows": header.plane[0],
        "columns": header.plane[1],
        "number_of_frames": header.frames,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "bits_allocated": bits,
        "bits_stored": min(bits, int(header.number("BitsStored", bits))),
        "pixel_representation": int(header.number("PixelRepresentation", 0)),
        "pixel_keyword": header.pixel_keyword,
        "pixel_vr": header.pixels.VR or "OW",
    }


@cache
def _decoder(syntax: uid.UID) -> Decoder:
    decoder = Decoder(syntax)
    if syntax in CODECS:
        decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(syntax: uid.UID) -> bool:
    """With `decode_frame`, this makes the module a plugin for pydicom."""
    return syntax in CODECS


def decode_frame(data: bytes, runner: Any) -> bytes:
    import imagecodecs

    if (codec := CODECS[runner.transfer_syntax]) == "dicomrle":
        return bytes(imagecodecs.dicomrle_decode(data, runner.pixel_dtype))[: runner.frame_length(unit="bytes")]
    return getattr(imagecodecs, f"{codec}_decode")(data).astype(runner.pixel_dtype).tobytes()
