"""Find the series in a heap of DICOM files, and choose one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from volseg.core.errors import VolsegError
from volseg.io.inputs.blocks import head_of
from volseg.io.inputs.choosing import choose_series, listing
from volseg.io.inputs.dicom_headers import Header, Image
from volseg.io.inputs.dicom_series import axes_of, by_position, open_series
from volseg.io.inputs.folders import is_dicom
from volseg.io.inputs.numbering import skeleton
from volseg.io.inputs.source import FileError, Request, Source, blaming, by

MAIN_LEAD = 1.5
"""A series with this many times the slices of every other is plainly the main one."""
LEAST_ORIGINAL = 0.25
"""An original CT or MR series goes before reformats and PET unless it has under this share of their slices."""
ALIKE = 1e-3
"""Direction cosines, and pixel sizes in mm, that differ by less are the same but for rounding."""


@dataclass(frozen=True)
class _Series:
    """Images of one series that are alike in size and orientation."""

    images: list[Image]

    @property
    def header(self) -> Header:
        return self.images[0].header

    @cached_property
    def slices(self) -> int:
        places = by_position(self.images)
        return len(places or {(image.header.text("SOPInstanceUID"), image.frame) for image in self.images})

    @property
    def flaw(self) -> str | None:
        """Why it is no scan, whatever its size."""
        if self.header.text("PhotometricInterpretation") not in ("MONOCHROME1", "MONOCHROME2", ""):
            return "in colour"
        if self.header.is_mosaic:
            return "a mosaic of slices; convert it with dcm2niix"
        return "a segmentation; read it as labels" if self.header.text("Modality") == "SEG" else None

    @property
    def is_scan(self) -> bool:
        return self.slices > 1 and not self.flaw and "LOCALIZER" not in self.header.text("ImageType")

    @property
    def is_original(self) -> bool:
        return self.header.text("Modality") in ("CT", "MR") and "DERIVED" not in self.header.text("ImageType")

    @property
    def summary(self) -> str:
        """With no free text, which may name the patient: notes end up in reports."""
        return f"{self.header.modality or ''} {by((*self.header.plane[::-1], self.slices))}".strip()

    @property
    def details(self) -> str:
        """What tells series of one size apart."""
        first, parts = self.images[0], [self.summary]
        if first.orientation:
            parts.append(("sagittal", "coronal", "axial")[abs(axes_of(first)[2]).argmax()])
        if first.pixel:
            parts.append(f"{by((*first.pixel, first.depth) if first.depth else first.pixel)} mm")
        return ", ".join(parts + ["derived"] * ("DERIVED" in self.header.text("ImageType")))


def open_files(files: Iterable[Path], request: Request, named: Path | None = None) -> Source | None:
    """The series that is asked for, that the file `named` belongs to, or that is the main one.

    None if the files hold no DICOM image.
    """
    headers, unreadable = _read_headers(files)
    if named in unreadable:
        raise unreadable[named]
    found = _find_series([header for header in headers if all(header.plane)])
    if not found:
        for header in headers:
            raise FileError(header.path, "is cut off")
        return None

    keys = _keys(found)
    main = _main(found)
    if named:
        if not (own := [series for series in found if any(image.header.path == named for image in series.images)]):
            cut = any(header.path == named for header in headers)
            raise VolsegError("is cut off" if cut else "is a DICOM file that holds no image")
        main = _main(own) if len(own) > 1 else own[0]
    options = {key: (series.details, series) for key, series in keys.items()}
    descriptions = {key: str(series.header.dataset.get("SeriesDescription") or "") for key, series in keys.items()}
    wanted = next((key for key, s in keys.items() if s.header.text("SeriesInstanceUID") == request.series), None)
    main_key = next((key for key, series in keys.items() if series is main), None)
    key = choose_series(options, wanted or request.series, main_key, free_text=descriptions)
    series = keys[key]
    if series.flaw:
        raise VolsegError(f"series {key} is {series.flaw}")

    _check_nothing_lost(series, headers, unreadable)
    source = open_series(series.images, request)
    others = [f"{other} ({keys[other].summary})" for other in keys if other != key]
    return source.noting(f"Took series {key} ({series.summary}), and left out {listing(others)}.") if others else source


def is_whole_scan(path: Path) -> bool:
    """Whether a file holds all of its scan, so that the files beside it need not be read."""
    header = Header(path)
    return header.frames > 1 and not header.text("ConcatenationUID")


def _read_headers(files: Iterable[Path]) -> tuple[list[Header], dict[Path, VolsegError]]:
    """The headers of the DICOM images, and what is wrong with each file that is not DICOM or cannot be read."""
    headers, unreadable = [], {}
    for file in files:  # pydicom holds the interpreter lock, so threads would not help
        try:
            with blaming(file):
                if not is_dicom(file):
                    raise VolsegError("is damaged or not a DICOM file" if head_of(file, 1) else "is empty")
                if (header := Header(file)).is_image:
                    headers.append(header)
                elif not header.dataset.file_meta.get("TransferSyntaxUID") and not header.text("SOPClassUID"):
                    raise EOFError
        except VolsegError as error:
            unreadable[file] = error
    return headers, unreadable


def _check_nothing_lost(series: _Series, headers: Sequence[Header], unreadable: dict[Path, VolsegError]) -> None:
    """A file that is too damaged to say where it belongs may be a slice, if it is named like one."""
    names = {skeleton(image.header.path) for image in series.images}
    for file, error in unreadable.items():
        if skeleton(file) in names:
            raise error
    instances = {image.header.text("SOPInstanceUID") for image in series.images}
    for header in headers:
        if not all(header.plane) and header.text("SOPInstanceUID") not in instances:
            uid = header.text("SeriesInstanceUID")
            if series.header.text("SeriesInstanceUID").startswith(uid) and header.path.parent in {n[0] for n in names}:
                raise FileError(header.path, "is cut off")


def _find_series(headers: Sequence[Header]) -> list[_Series]:
    images = []
    for header in headers:
        with blaming(header.path):
            images += header.images()
    found = _group(images, lambda header: header.text("SeriesInstanceUID"))
    if len(found) > 2 and all(len(series.images) == 1 for series in found):  # an anonymiser's work
        return _group(images, lambda header: (header.path.parent, header.text("SeriesNumber")))
    return found


def _group(images: Sequence[Image], series_of: Callable[[Header], object]) -> list[_Series]:
    groups: dict[object, list[list[Image]]] = defaultdict(list)
    for image in images:
        header = image.header
        parts = groups[series_of(header), header.plane, "LOCALIZER" in header.text("ImageType"), image.position is None]
        if part := next((part for part in parts if _alike(part[0], image)), None):
            part.append(image)
        else:
            parts.append([image])
    found = [_Series(part) for parts in groups.values() for part in parts]
    return sorted(found, key=lambda series: (series.header.number("SeriesNumber", 0), -series.slices))


def _alike(a: Image, b: Image) -> bool:
    ours, theirs = ((*(image.orientation or ()), *(image.pixel or ())) for image in (a, b))
    return len(ours) == len(theirs) and all(abs(x - y) < ALIKE for x, y in zip(ours, theirs, strict=True))


def _keys(found: list[_Series]) -> dict[str, _Series]:
    """Each series by its number, or by 3.1, 3.2 and so on where several have one number."""
    numbers = [f"{series.header.number('SeriesNumber', place):.0f}" for place, series in enumerate(found, 1)]
    counts, seen, keys = Counter(numbers), Counter[str](), {}
    for number, series in zip(numbers, found, strict=True):
        seen[number] += 1
        keys[number if counts[number] == 1 else f"{number}.{seen[number]}"] = series
    return keys


def _main(found: list[_Series]) -> _Series | None:
    """The plain main series, if there is one. Between studies, which may be of two patients, it never chooses."""
    scans = sorted((series for series in found if series.is_scan), key=lambda series: -series.slices)
    originals = [series for series in scans if series.is_original]
    if originals and originals[0].slices >= LEAST_ORIGINAL * scans[0].slices:
        scans = originals
    if len({series.header.text("StudyInstanceUID") for series in scans}) != 1:
        return None
    return scans[0] if len(scans) == 1 or scans[0].slices >= MAIN_LEAD * scans[1].slices else None
