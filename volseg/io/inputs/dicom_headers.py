"""What each DICOM file says of its images. Nothing about the patient is read."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.tag import Tag
from pydicom.uid import UID

FRAME_KEYWORDS = (
    "TemporalPositionIdentifier", "EchoNumbers", "DiffusionBValue", "AcquisitionNumber", "TriggerTime",
    "AcquisitionTime",
)  # fmt: skip
"""What tells images at one position apart, and puts them in order."""
_KEYWORDS = (
    "SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription",
    "Modality", "ImageType", "InstanceNumber", "ImagePositionPatient", "ImageOrientationPatient", "SliceLocation",
    "PixelSpacing", "SliceThickness", "SpacingBetweenSlices", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel",
    "PhotometricInterpretation", "BitsAllocated", "BitsStored", "PixelRepresentation", "RescaleSlope",
    "RescaleIntercept", "PixelPaddingValue", "PixelPaddingRangeLimit", "ConcatenationUID",
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "Manufacturer", "ModalityLUTSequence",
)  # fmt: skip
_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_TILES = {"SIEMENS": Tag(0x0019100A), "UIH": Tag(0x00651050)}
"""Each maker's tag for the number of slices in a mosaic."""
_TAGS = {keyword: Tag(keyword) for keyword in (*_KEYWORDS, *FRAME_KEYWORDS, *_PIXELS)} | _TILES
MODALITIES = ("CT", "MR", "PT", "NM", "US", "XA", "MG", "OCT", "OPT", "OT", "RTDOSE", "SEG")
"""Those that may be printed: the field takes any text."""
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    **dict.fromkeys(("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"), "PixelMeasuresSequence"),
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
    "TemporalPositionIndex": "FrameContentSequence",
    "EffectiveEchoTime": "MREchoSequence",
}
"""Where an enhanced file keeps what an ordinary one has at its top."""
UNDEFINED_LENGTH = 0xFFFFFFFF
MOST_FRAMES = 200_000
"""In one file. The longest time series have a tenth as many."""
DEFER_BYTES = 256
"""Longer values are skipped: of the pixels, only the place and length are wanted."""


class Header:
    """One file's header.

    Attributes
    ----------
    cut
        Whether the file ends before its pixels do.
    looks_up
        Whether a table gives the values, in place of a slope and intercept.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.dataset = pydicom.dcmread(path, defer_size=DEFER_BYTES, force=True, specific_tags=list(_TAGS.values()))
        meta = self.dataset.file_meta
        self.syntax = UID(meta.get("TransferSyntaxUID") or "")
        kind = UID(meta.get("MediaStorageSOPClassUID") or self.text("SOPClassUID"))
        self.is_image = "Image Storage" in kind.name or _TAGS["Rows"] in self.dataset
        self.plane = (int(self.number("Rows", 0)), int(self.number("Columns", 0)))
        self.frames = int(self.number("NumberOfFrames", 1)) or 1
        self.modality = self.text("Modality") if self.text("Modality") in MODALITIES else None
        self.deflated = self.syntax == pydicom.uid.DeflatedExplicitVRLittleEndian
        self.looks_up = _TAGS["ModalityLUTSequence"] in self.dataset and bool(self.dataset.ModalityLUTSequence)
        self.pixel_keyword = next((keyword for keyword in _PIXELS if _TAGS[keyword] in self.dataset), "PixelData")
        pixels: Any = self.dataset.get_item(self.pixel_keyword, keep_deferred=True)
        self.pixels = pixels
        self.cut = pixels is None or not all(self.plane)
        if not self.cut and pixels.length != UNDEFINED_LENGTH:
            bits = self.plane[0] * self.plane[1] * self.frames * self.number("BitsAllocated", 8)
            room = pixels.length if self.deflated else path.stat().st_size - pixels.value_tell
            self.cut = min(room, pixels.length) < bits // 8
        if not 0 < self.frames <= min(MOST_FRAMES, path.stat().st_size):
            self.cut, self.frames = True, 2  # enough to be taken for a scan, and refused

    @property
    def is_mosaic(self) -> bool:
        """Whether each image is a volume in tiles, as Siemens and UIH store some MRI."""
        maker = self.text("Manufacturer").upper() if self.modality == "MR" else ""
        counted = any(name in maker and self.text(name) not in ("", "1", "\1") for name in _TILES)
        return counted or bool({"MOSAIC", "VFRAME"} & set(self.text("ImageType").upper().split("\\")))

    def text(self, keyword: str) -> str:
        return _text(self.dataset, _TAGS[keyword])

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Those of a value; none if it is missing or not numbers."""
        return _numbers(self.dataset, _TAGS[keyword])

    def number(self, keyword: str, default: float) -> float:
        return (*self.numbers(keyword), default)[0]

    def images(self) -> list[Image]:
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        per_frame = self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        return [self._image(frame, [*per_frame[frame : frame + 1], *shared]) for frame in range(self.frames)]

    def _image(self, frame: int, groups: list[Any]) -> Image:
        def find(keyword: str) -> tuple[float, ...]:
            for group in groups:
                for item in group.get(_GROUPS[keyword]) or ():
                    if found := _numbers(item, Tag(keyword)):
                        return found
            return self.numbers(keyword) if keyword in _TAGS else ()

        position, orientation, pixel = map(find, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
        depth = [abs(size) for size in (*find("SpacingBetweenSlices"), *find("SliceThickness")) if size]
        rescale = (*find("RescaleSlope"), 1.0)[0] or 1.0, (*find("RescaleIntercept"), 0.0)[0]
        return Image(
            self,
            frame,
            position if len(position) == 3 else None,
            orientation if len(orientation) == 6 and any(orientation[:3]) and any(orientation[3:]) else None,
            (pixel[-1], pixel[0]) if pixel and min(pixel) > 0 else None,  # the file gives the rows' distance first
            depth[0] if depth else None,
            (1.0, 0.0) if self.looks_up else rescale,
            (*find("TemporalPositionIndex"), *find("EffectiveEchoTime")),
        )


def _text(dataset: Any, tag: int) -> str:
    """A value as the file spells it. pydicom's conversion would take longer than reading the file."""
    element = dataset.get_item(tag)
    value = b"" if element is None else element.value or b""
    return value.decode("latin-1").strip("\0 ") if isinstance(value, bytes) else str(value)


def _numbers(dataset: Any, tag: int) -> tuple[float, ...]:
    """A backslash parts the numbers of a value, so a comma in one is a decimal comma."""
    if (element := dataset.get_item(tag)) is None:
        return ()
    spelt = isinstance(element.value, bytes) and pydicom.datadict.dictionary_VR(tag) in ("DS", "IS", "TM")
    value = _text(dataset, tag).replace(",", ".").split("\\") if spelt else dataset[tag].value
    try:
        numbers = tuple(map(float, [value] if isinstance(value, int | float) else value))
    except (TypeError, ValueError):
        return ()
    return numbers if np.isfinite(sum(numbers)) else ()


@dataclass(frozen=True, eq=False)
class Image:
    """One frame of a file. What the file does not say is None."""

    header: Header
    frame: int
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel: tuple[float, float] | None
    """Its size along x and y."""
    depth: float | None
    """The distance to the next slice as the header claims it, for want of positions."""
    rescale: tuple[float, float]
    """Slope and intercept."""
    moment: tuple[float, ...]
    """Its time point and echo within an enhanced file."""

    def acquired(self) -> tuple[Any, ...]:
        """A key that puts the images at one position in the same order at every position."""
        numbers = map(self.header.numbers, (*FRAME_KEYWORDS, "InstanceNumber"))
        return self.header.text("ImageType"), self.moment, *numbers, self.frame
