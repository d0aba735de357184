"""DICOM SEG is read back with pydicom alone."""

import io
import shutil
import sys

import numpy as np
import pydicom
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from volseg import LabelMap, VolsegError, load
from volseg.viewer import exporting

BALLS = {3: ((14, 16, 12), 1000), 8: ((30, 18, 24), 2000)}
RADIUS = 7
NAME = "fémur\\左" + "é" * 60


def write_series(folder, heights, tilt):
    """Two balls, as an anonymiser that drops empty fields leaves them."""
    folder.mkdir()
    study, series, frame = generate_uid(), generate_uid(), generate_uid()
    down = np.array([0, np.cos(tilt), -np.sin(tilt)])
    rows, columns = np.indices((37, 45))[..., None]
    for number, height in enumerate(heights):
        points = columns * (0.9, 0, 0) + rows * down + (0, 0, height)
        pixels = sum(value * (np.linalg.norm(points - centre, axis=-1) < RADIUS) for centre, value in BALLS.values())
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.SOPClassUID, image.Modality, image.ImageType = CTImageStorage, "CT", ["ORIGINAL", "PRIMARY", "AXIAL"]
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 100", "Müller"
        image.StudyInstanceUID, image.SeriesInstanceUID, image.FrameOfReferenceUID = study, series, frame
        image.ImagePositionPatient, image.ImageOrientationPatient = [0, 0, height], [1, 0, 0, *down.round(8).tolist()]
        image.PixelSpacing, image.SliceThickness = [1, 0.9], 1
        image.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
        image.save_as(folder / f"{-number % 100}.dcm", enforce_file_format=True)
    return folder


def label_balls(path):
    volume = load(path)
    points = volume.grid.to_points(np.moveaxis(np.indices(volume.grid.shape), 0, -1))
    labels = sum(label * (np.linalg.norm(points - centre, axis=-1) < RADIUS) for label, (centre, _) in BALLS.items())
    return LabelMap(labels.astype(np.uint8), volume.grid, volume, {3: NAME})


def frames_with_sources(seg, files):
    """Each frame's segment number, mask and source pixels, once it is clear that it lies where its source does."""
    sources = {image.file_meta.MediaStorageSOPInstanceUID: image for image in map(pydicom.dcmread, files)}
    for frame, mask in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        reference = frame.DerivationImageSequence[0].SourceImageSequence[0]
        plane = rescale = source = sources[reference.ReferencedSOPInstanceUID]
        pixels = source.pixel_array
        if "PerFrameFunctionalGroupsSequence" in source:
            plane = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[
                0
            ]
            rescale = source.SharedFunctionalGroupsSequence[0].PixelValueTransformationSequence[0]
            pixels = pixels[reference.ReferencedFrameNumber - 1]
        assert frame.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(
            plane.ImagePositionPatient, abs=1e-3
        )
        assert seg.FrameOfReferenceUID == source.FrameOfReferenceUID
        pixels = pixels * float(rescale.get("RescaleSlope", 1)) + float(rescale.get("RescaleIntercept", 0))
        group = frame if "SegmentIdentificationSequence" in frame else seg.SharedFunctionalGroupsSequence[0]
        yield group.SegmentIdentificationSequence[0].ReferencedSegmentNumber, mask > 0, pixels


@pytest.mark.parametrize(
    ("heights", "tilt", "zipped", "overlap"),
    [
        (range(40), 0, False, 0.999),
        (range(40), 0, True, 0.999),
        ([*range(20), *range(20, 44, 2)], np.radians(15), False, 0.9),
    ],
    ids=["plain", "zipped", "tilted and uneven"],
)
def test_segments_cover_the_balls_in_the_source_slices(tmp_path, heights, tilt, zipped, overlap):
    folder = write_series(tmp_path / "series", heights, tilt)
    labelmap = label_balls(shutil.make_archive(tmp_path / "export", "zip", tmp_path, "series") if zipped else folder)
    labelmap.save(tmp_path / "seg.dcm")
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert (seg.Modality, seg.SegmentationType, seg.PatientName) == ("SEG", "BINARY", "Müller")
    assert [s.SegmentLabel for s in seg.SegmentSequence] == ["fémur/左" + "é" * 27, "structure 8"]
    scan = np.array([pydicom.dcmread(file).pixel_array for file in folder.iterdir()])
    for segment, (label, (_, value)) in zip(seg.SegmentSequence, BALLS.items(), strict=True):
        frames = frames_with_sources(seg, folder.iterdir())
        covered = np.concatenate([pixels[mask] for number, mask, pixels in frames if number == segment.SegmentNumber])
        assert np.sum(covered == value) > overlap * max(len(covered), np.sum(scan == value))
        lab = np.array(segment.RecommendedDisplayCIELabValue) / 65535 * (100, 255, 255) - (0, 128, 128)
        lab2rgb = pytest.importorskip("skimage.color").lab2rgb
        assert lab2rgb(lab) * 255 == pytest.approx(labelmap.colours[label], abs=2)


@pytest.mark.parametrize(
    "name", ["head_tilted_uneven", "four_series", "abdomen_jpeg2000", "multiframe/eCT_Supplemental.dcm", "knee_b"]
)
def test_real_series(real_data, tmp_path, name):
    volume = load(real_data / "dicom" / name)
    threshold = np.percentile(volume.array, 80)
    LabelMap((volume.array > threshold).astype(np.uint8), volume.grid, volume).save(tmp_path / "seg.dcm")
    frames = frames_with_sources(pydicom.dcmread(tmp_path / "seg.dcm"), volume.files)
    masks, bright = np.array([(mask, pixels > threshold) for _, mask, pixels in frames]).swapaxes(0, 1)
    assert (masks & bright).sum() > 0.85 * (masks | bright).sum()


def test_slices_with_no_place_are_refused(real_data, tmp_path):
    volume = load(real_data / "dicom" / "multiframe" / "emri_small.dcm")
    with pytest.raises(VolsegError, match="do not say where they lie"):
        LabelMap(np.ones(volume.grid.shape, np.uint8), volume.grid, volume).save(tmp_path / "seg.dcm")


def test_what_cannot_be_written_is_named(tmp_path, monkeypatch):
    labelmap = label_balls(write_series(tmp_path / "series", range(30), 0))
    with pytest.raises(VolsegError, match="not 0"):
        LabelMap(labelmap.labels * 0, labelmap.grid, labelmap.volume).save(tmp_path / "seg.dcm")
    with pytest.raises(VolsegError, match="it is an input"):
        labelmap.save(labelmap.volume.files[0])
    labelmap.volume.files[0].unlink()
    with pytest.raises(VolsegError, match="source slices"):
        labelmap.save(tmp_path / "seg.dcm")
    monkeypatch.setitem(sys.modules, "highdicom", None)
    with pytest.raises(VolsegError, match=r"the dicom-seg extra: .*highdicom>="):
        labelmap.save(tmp_path / "seg.dcm")
    assert [file.name for file in tmp_path.iterdir()] == ["series"]


def test_the_viewer_offers_it_for_dicom_and_downloads_the_same(tmp_path):
    pytest.importorskip("highdicom")
    labelmap = label_balls(write_series(tmp_path / "series", range(40), 0))
    assert ".dcm" in exporting.offered(labelmap)["Labels"]
    name, content = exporting.export(labelmap, ".dcm")
    seg = pydicom.dcmread(io.BytesIO(content))
    assert (name, seg.Modality, seg.pixel_array.sum()) == ("volseg.dcm", "SEG", np.count_nonzero(labelmap.labels))
