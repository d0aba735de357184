"""Write a DICOM Segmentation whose frames lie on the source slices, also when the scan was resampled."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.coding import Code

from volseg.core.errors import VolsegError
from volseg.core.names import one_line
from volseg.core.version import __version__
from volseg.io.inputs.source import cause_of

if TYPE_CHECKING:
    from volseg.core.labelmap import LabelMap, Structure

MOST_SEGMENTS = 65535
LABEL_BYTES = 64
SERIES_NUMBER = 1000
"""After the scanner's own series."""
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
"""DICOM wants these present, if only empty, but anonymisers drop them."""
SERIES_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
"""Where an anonymiser has emptied these, new ones stand in."""
TISSUE, BONE = Code("85756007", "SCT", "Tissue"), Code("3138006", "SCT", "Bone")


def write_dicom_seg(labelmap: LabelMap, path: Path) -> None:
    """Segment k is the k-th structure. The patient and the study are those of the source, as a PACS needs."""
    if not 0 < len(labelmap) <= MOST_SEGMENTS:
        raise VolsegError(f"cannot write {path.name}: DICOM SEG holds 1 to 65,535 structures, not {len(labelmap)}")
    assert labelmap.volume is not None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about how the source spells its patient's name, which they would print
        try:
            stand_ins = {keyword: hd.UID() for keyword in SERIES_UIDS}
            sources = [_read_header(file, stand_ins) for file in labelmap.volume.files]
            segmentation = hd.seg.Segmentation(
                source_images=sources,
                pixel_array=_on_source_slices(labelmap, sources),
                segmentation_type="BINARY",
                segment_descriptions=[_describe(k, s, labelmap) for k, s in enumerate(labelmap.structures, 1)],
                series_instance_uid=hd.UID(),
                series_number=SERIES_NUMBER,
                series_description="volseg segmentation",
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer="volseg",
                manufacturer_model_name="volseg",
                software_versions=__version__,
                device_serial_number="0",
                specific_character_set="ISO_IR 192",
            )
        except (AttributeError, KeyError, ValueError, OSError, pydicom.errors.InvalidDicomError) as error:
            raise VolsegError(f"cannot write {path.name} for these source slices: {cause_of(error)}") from error
        segmentation.save_as(path, enforce_file_format=True)


def _read_header(file: Path, stand_ins: dict[str, hd.UID]) -> pydicom.Dataset:
    archive = next((parent for parent in file.parents if parent.is_file()), None)
    source = zipfile.Path(archive, file.relative_to(archive).as_posix()) if archive else file
    with source.open("rb") as stream:
        header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    if "ImagePositionPatient" not in header and "PerFrameFunctionalGroupsSequence" not in header:
        raise ValueError("they do not say where they lie; write .seg.nrrd or .nii.gz")
    _mend_numbers(header)
    header.decode()
    _share_groups(header)
    own = {keyword: header.file_meta.get(f"MediaStorage{keyword}") for keyword in ("SOPClassUID", "SOPInstanceUID")}
    for keyword, uid in (own | stand_ins).items():
        setattr(header, keyword, header.get(keyword) or uid or hd.UID())
    for keyword in MAY_BE_EMPTY:
        header.setdefault(keyword, "")
    return header


def _mend_numbers(dataset: pydicom.Dataset) -> None:
    """Decimal commas, which pydicom refuses."""
    for raw in list(dataset.elements()):
        kind = raw.VR or (pydicom.datadict.dictionary_has_tag(raw.tag) and pydicom.datadict.dictionary_VR(raw.tag))
        if kind == "DS" and isinstance(raw, pydicom.dataelem.RawDataElement) and raw.value:
            dataset[raw.tag] = raw._replace(value=raw.value.replace(b",", b"."))
        elif kind == "SQ":
            for item in dataset[raw.tag].value:
                _mend_numbers(item)


def _share_groups(header: pydicom.Dataset) -> None:
    """An enhanced file may repeat its orientation and pixel size for each frame. highdicom wants them shared."""
    if frames := header.get("PerFrameFunctionalGroupsSequence"):
        header.SharedFunctionalGroupsSequence = header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
        for keyword in ("PlaneOrientationSequence", "PixelMeasuresSequence"):
            if keyword in frames[0] and keyword not in header.SharedFunctionalGroupsSequence[0]:
                header.SharedFunctionalGroupsSequence[0].add(frames[0][keyword])


def _on_source_slices(labelmap: LabelMap, sources: list[pydicom.Dataset]) -> np.ndarray:
    """The label nearest to each pixel of each source frame."""
    labels, grid = labelmap.consecutive, labelmap.grid
    to_index = np.linalg.inv(grid.affine)[2::-1]
    rows, columns = np.ogrid[: sources[0].Rows, : sources[0].Columns]
    frames = []
    for to_space in _frame_affines(sources):
        indices = [np.rint(a * columns + b * rows + c).astype(np.intp) for a, b, _, c in to_index @ to_space]
        inside = np.logical_and.reduce([(i >= 0) & (i < n) for i, n in zip(indices, grid.shape, strict=True)])
        frames.append(labels.take(np.ravel_multi_index(indices, grid.shape, mode="clip")) * inside)
    return np.array(frames, np.min_scalar_type(len(labelmap)))


def _frame_affines(sources: list[pydicom.Dataset]) -> Iterator[np.ndarray]:
    for source in sources:
        for frame in (
            range(1, int(source.NumberOfFrames) + 1) if "PerFrameFunctionalGroupsSequence" in source else [None]
        ):
            yield hd.spatial.PixelToReferenceTransformer.for_image(source, frame_number=frame).affine


def _describe(number: int, structure: Structure, labelmap: LabelMap) -> Any:
    name = one_line(structure.name).replace("\\", "/")  # a backslash would part two values
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=name.encode()[:LABEL_BYTES].decode(errors="ignore"),
        segmented_property_category=TISSUE,
        segmented_property_type=BONE if structure.material == "bone" else TISSUE,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name="volseg", version=__version__, family=Code("123107", "DCM", "Cluster Analysis")
        ),
        display_color=hd.color.CIELabColor.from_rgb(*labelmap.colours[structure.label].tolist()),
    )
