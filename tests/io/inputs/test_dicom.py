import io
import re
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import uid
from scipy.spatial.transform import Rotation

import volseg
from volseg.io.inputs.source import cause_of

TILTED = ((1, 0, 0), (0, np.cos(0.3), np.sin(0.3)))
SAGITTAL = ((0, 1, 0), (0, 0, -1))


def test_order_and_spacing_come_from_positions(tmp_path, write_series, ramp):
    files = write_series(tmp_path)
    volume = volseg.load(tmp_path)
    assert ramp.share_right(volume) == 1
    assert (volume.grid.spacing, volume.files, volume.notes) == ((0.5, 0.75, 2), tuple(files), ())
    assert (volume.format, volume.modality, volume.array.dtype) == ("DICOM", "CT", np.int16)


@pytest.mark.parametrize("angles", [(0, 0, 0), (90, 0, 0), (20, -35, 110), (180, 0, 0)])
@pytest.mark.parametrize("way", [1, -1])
def test_any_orientation(tmp_path, write_series, ramp, angles, way):
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    write_series(tmp_path, axes=axes[:2], along=way * axes[2])
    volume = volseg.load(tmp_path)
    assert (ramp.share_right(volume), volume.notes) == (1, ())


def test_rounded_positions_are_not_resampled(tmp_path, write_series):
    write_series(tmp_path, np.round(np.arange(12) * 0.625, 1))
    assert volseg.load(tmp_path).notes == ()


def test_gantry_tilt(tmp_path, write_series, ramp):
    write_series(tmp_path, axes=TILTED)
    volume = volseg.load(tmp_path)
    direction = np.reshape(volume.grid.direction, (3, 3))
    np.testing.assert_allclose(direction @ direction.T, np.eye(3), atol=1e-9)
    assert ramp.share_right(volume) * volume.array.size > 0.97 * 10 * 40 * 32
    assert "tilted by 17.2 degrees" in volume.notes[0]


@pytest.mark.parametrize(
    ("heights", "step"), [([0, 2, 4, 8, 10, 12], 2), ([0, 1, 2, 3, 4, 7, 10, 13], 1), ([*range(0, 30, 2), 28.3, 30], 2)]
)
def test_uneven_and_missing_slices(tmp_path, write_series, ramp, heights, step):
    write_series(tmp_path, heights)
    volume = volseg.load(tmp_path)
    assert ramp.share_right(volume) == 1
    assert volume.grid.spacing[2] == pytest.approx(step, rel=0.2)
    assert "resampled" in volume.notes[0]


def test_no_anatomy_is_invented_in_a_long_gap(tmp_path, write_series):
    write_series(tmp_path, [0, 1, 2, 3, 40, 41, 42, 43])
    volume = volseg.load(tmp_path)
    assert [np.ptp(plane) > 0 for plane in volume.array] == [True] * 4 + [False] * 36 + [True] * 4
    assert "37 mm has no slices" in volume.notes[1]


@pytest.mark.parametrize("slope", [lambda k: 1 - k % 3 / 4, lambda k: 1 + k % 2])
def test_each_slice_has_its_own_slope(tmp_path, write_series, ramp, slope):
    write_series(tmp_path, slope=slope)
    assert ramp.share_right(volseg.load(tmp_path)) == 1


def test_values_beyond_int16_are_kept(tmp_path, write_series):
    write_series(tmp_path, offset=50000)
    assert volseg.load(tmp_path).array.min() > 50000


def _jpeg_2000(plane):
    Image.fromarray(plane).save(data := io.BytesIO(), "JPEG2000", no_jp2=True)
    return data.getvalue()


def _encode(dataset, syntax):
    if syntax == uid.JPEG2000Lossless:
        dataset.PixelData = pydicom.encaps.encapsulate([_jpeg_2000(dataset.pixel_array)])
    elif syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax


SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEG2000Lossless,
]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_encodings(tmp_path, write_series, ramp, syntax):
    write_series(tmp_path, edit=lambda dataset, _: _encode(dataset, syntax))
    assert ramp.share_right(volseg.load(tmp_path)) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"SOPClassUID": uid.MRImageStorage, "Modality": "MR"},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"},
        {"SOPClassUID": "1.2.826.0.1.99"},
        {"SeriesInstanceUID": None, "SeriesNumber": None, "InstanceNumber": None, "ImageType": None},
        {"SliceThickness": 0, "SpacingBetweenSlices": -7},
        {"NumberOfFrames": 1},
        {"PixelPaddingValue": 3024},
    ],
    ids=str,
)
def test_headers_as_other_programs_write_them(tmp_path, write_series, ramp, fields):
    write_series(tmp_path, slope=lambda index: 0.5, **fields)
    assert ramp.share_right(volseg.load(tmp_path)) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"PixelSpacing": [0, 0]},
        {"PixelSpacing": None},
        {"PixelSpacing": ""},
        {"ImageOrientationPatient": [0] * 6},
        {"RescaleSlope": ""},
        {"RescaleSlope": 0},
        {"RescaleSlope": None},
    ],
    ids=str,
)
def test_blank_fields_do_not_change_the_values(tmp_path, write_series, fields):
    write_series(tmp_path / "whole")
    write_series(tmp_path / "blank", **fields)
    volume = volseg.load(tmp_path / "blank")
    np.testing.assert_array_equal(volume.array, volseg.load(tmp_path / "whole").array)
    assert volume.grid.spacing_known == ("PixelSpacing" not in fields)


def test_an_eight_bit_first_slice(tmp_path, write_series):
    def narrow(dataset, index):
        if index == 0:
            dataset.set_pixel_data(np.full((40, 32), 9, "u1"), "MONOCHROME2", 8)

    write_series(tmp_path, edit=narrow)
    array = volseg.load(tmp_path).array
    assert (array[0].max(), array[1:].min() > 2000) == (9 - 1024, True)


@pytest.mark.parametrize(("stored", "bits"), [("u2", 16), ("u2", 12), ("i2", 16), ("i2", 13)])
def test_white_as_zero_is_only_for_display(tmp_path, write_series, ramp, stored, bits):
    def invert(dataset, _):
        dataset.set_pixel_data(dataset.pixel_array.astype(stored), "MONOCHROME1", bits)

    files = write_series(tmp_path / "slices", edit=invert)
    single = volseg.load(tmp_path / "slices").array
    assert ramp.share_right(volseg.load(tmp_path / "slices")) == 1
    enhanced = _enhanced(files, tmp_path / "enhanced.dcm", uid.ExplicitVRLittleEndian)
    np.testing.assert_array_equal(volseg.load(enhanced).array, single)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_modality_lut_gives_the_values(tmp_path, write_series, syntax):
    table, stored = np.random.default_rng(0).integers(2**16, size=300, dtype="<u2"), []

    def look_up(dataset, _):
        stored.append((dataset.pixel_array % 256).astype("u1"))
        dataset.set_pixel_data(stored[-1], "MONOCHROME2", 8)
        item = pydicom.Dataset()
        item.add_new("LUTDescriptor", "US", [len(table), 5, 16])
        item.add_new("LUTData", "OW", table.tobytes())
        dataset.ModalityLUTSequence, dataset.file_meta.TransferSyntaxUID = [item], syntax

    write_series(tmp_path, edit=look_up)
    np.testing.assert_array_equal(volseg.load(tmp_path).array, table[np.maximum(stored, 5) - 5])


def test_lossless_jpeg(tmp_path, write_series, ramp):
    for file in write_series(tmp_path):
        dataset = pydicom.dcmread(file)
        sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array), packed := f"{file}.dcm", True, compressor="JPEG")
        encoded = pydicom.dcmread(packed)
        dataset["PixelData"], dataset.file_meta = encoded["PixelData"], encoded.file_meta
        dataset.save_as(file, enforce_file_format=True)
        (tmp_path / packed).unlink()
    assert dataset.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    assert ramp.share_right(volseg.load(tmp_path)) == 1


def test_old_files_without_a_preamble(tmp_path, write_series, ramp):
    for file in write_series(tmp_path):
        dataset = pydicom.dcmread(file)
        dataset.preamble = None
        del dataset.file_meta
        pydicom.dcmwrite(file, dataset, implicit_vr=True, little_endian=True)
    assert ramp.share_right(volseg.load(tmp_path)) == 1


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("kept", [0, 100, 140, 300, 480, 620, -40])
def test_a_cut_off_slice_is_named(tmp_path, write_series, refusal, syntax, kept):
    last = write_series(tmp_path, edit=lambda dataset, _: _encode(dataset, syntax))[-1]
    last.write_bytes(last.read_bytes()[:kept])
    assert refusal(tmp_path).startswith(f"{last}: is ")


@pytest.mark.parametrize("fresh_identifiers", [False, True])
@pytest.mark.parametrize("copies", [2, 10])
def test_duplicate_files(tmp_path, write_series, ramp, fresh_identifiers, copies):
    for file in write_series(tmp_path)[:copies]:
        dataset = pydicom.dcmread(file)
        dataset.SOPInstanceUID = uid.generate_uid() if fresh_identifiers else dataset.SOPInstanceUID
        dataset.save_as(file.with_name(f"{file.name} (1)"))
    volume = volseg.load(tmp_path)
    assert (ramp.share_right(volume), len(volume.array)) == (1, 10)
    assert volume.notes == (f"Left out {copies} duplicate images.",)


def test_a_cut_copy_of_a_whole_file_does_no_harm(tmp_path, write_series):
    file = write_series(tmp_path)[3]
    (tmp_path / "A partial copy").write_bytes(file.read_bytes()[:-500])
    assert len(volseg.load(tmp_path).array) == 10


@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "SeriesInstanceUID"])
def test_identifiers_that_an_anonymiser_spoiled(tmp_path, write_series, keyword):
    spoil = {"SOPInstanceUID": lambda: "1.2.3.4", "SeriesInstanceUID": uid.generate_uid}[keyword]
    write_series(tmp_path, edit=lambda dataset, _: setattr(dataset, keyword, spoil()))
    write_series(tmp_path, [0], axes=SAGITTAL, name="scout", SeriesNumber=1)
    assert len(volseg.load(tmp_path).array) == 10


def test_a_viewer_disc(tmp_path, write_series, ramp):
    study = tmp_path / "膝 Müller" / "ST1"
    files = write_series(study / "SE2", SeriesInstanceUID="1.9")
    write_series(study / "SE2", [0], axes=SAGITTAL, name="key image", SeriesInstanceUID="1.9")
    write_series(study / "SE1", [0, 5], axes=SAGITTAL, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesNumber=1)
    write_series(study / "SE3", range(25), ImageType=["DERIVED", "SECONDARY"], SeriesNumber=3)
    write_series(study / "SE4", Modality="PT", SeriesNumber=4)
    (tmp_path / "autorun.exe").write_bytes(b"MZ" * 500)
    (study / "SE2" / "._IM3").write_bytes(bytes(4096))
    (study / "SE2" / "VERSION").write_bytes(b"\x08\0\0\0junk")
    for number in range(30):
        Image.new("L", (8, 8)).save(tmp_path / f"web{number}.jpg")
    volume = volseg.load(tmp_path)
    assert (ramp.share_right(volume), volume.files) == (1, tuple(files))
    assert volume.notes[0].startswith("Took series 2.1 (CT 32 x 40 x 10), and left out 1 ")


def test_series_of_like_size_are_listed_and_can_be_chosen(tmp_path, write_series, refusal):
    bone = write_series(tmp_path, SeriesDescription="Knee BONE", name="a{}", SeriesInstanceUID="1.2.77")
    soft = write_series(tmp_path, range(9), SeriesDescription="Knee soft", SeriesNumber=32, name="b{}")
    assert "--series: 2 (CT 32 x 40 x 10, axial, 0.5 x 0.75 x 5 mm); 32 (CT 32 x 40 x 9, " in refusal(tmp_path)
    assert "has no series '40'" in refusal(tmp_path, series="40")
    for wanted, files in [(2, bone), ("32", soft), ("bone", bone), ("1.2.77", bone)]:
        assert volseg.load(tmp_path, series=wanted).files == tuple(files)
    assert volseg.load(soft[4]).files == tuple(soft)


def test_never_chooses_between_studies(tmp_path, write_series, refusal):
    write_series(tmp_path / "a", range(20))
    write_series(tmp_path / "b", range(3), StudyInstanceUID="1.2.4")
    assert "holds 2 series" in refusal(tmp_path)


def test_a_time_series_asks_which_frame(tmp_path, write_series, ramp, refusal):
    for time in range(3):
        options = {"SeriesInstanceUID": "1.9", "TemporalPositionIdentifier": time + 9, "offset": 100 * (time - 1)}
        files = write_series(tmp_path, name=f"{2 - time}-{{}}", **options)
    assert "--frame 0 to 2" in refusal(tmp_path)
    assert ramp.share_right(volseg.load(tmp_path, frame=1)) == 1
    files[4].unlink()
    assert "files are missing" in refusal(tmp_path, frame=1)


def test_an_overlap_of_two_acquisitions(tmp_path, write_series, ramp):
    write_series(tmp_path, SeriesInstanceUID="1.9", AcquisitionNumber=1)
    write_series(tmp_path, [16, 18], SeriesInstanceUID="1.9", AcquisitionNumber=2, offset=50, name="again{}")
    volume = volseg.load(tmp_path)
    assert ramp.share_right(volume) == 1
    assert "scanned twice" in volume.notes[0]


def test_without_positions_numbers_give_the_order(tmp_path, write_series, refusal):
    files = write_series(tmp_path, ImagePositionPatient=None, ImageOrientationPatient=None)
    volume = volseg.load(tmp_path)
    assert (volume.files, volume.grid.spacing) == (tuple(files[::-1]), (0.5, 0.75, 5))
    files[6].unlink()
    assert "slice 4 " in refusal(tmp_path)


def test_one_position_in_every_file_needs_a_spacing(tmp_path, write_series, refusal):
    write_series(tmp_path, ImagePositionPatient=[0, 0, 0])
    assert "--spacing" in refusal(tmp_path)
    assert volseg.load(tmp_path, spacing=0.1).grid.shape == (10, 40, 32)


def test_one_slice_is_refused(tmp_path, write_series, refusal):
    (file,) = write_series(tmp_path, [0])
    assert "2-D" in refusal(file)
    assert "2-D" in refusal(tmp_path)


@pytest.mark.parametrize(("padding", "declared"), [(-2000, True), (-2000, False), (-3024, False), (30000, True)])
@pytest.mark.parametrize("axes", [((1, 0, 0), (0, 1, 0)), TILTED])
def test_padding_becomes_air(tmp_path, write_series, padding, declared, axes):
    def pad(dataset, _):
        plane = dataset.pixel_array.astype("i2")
        plane[:6, :6] = padding
        dataset.set_pixel_data(plane, "MONOCHROME2", 16)
        if declared:
            dataset.add_new("PixelPaddingValue", "SS", padding)

    write_series(tmp_path, edit=pad, RescaleIntercept=0, axes=axes)
    volume = volseg.load(tmp_path)
    assert volume.array.min() == -1000
    assert volume.array.max() < 4000
    assert any("padding" in note for note in volume.notes)


def _enhanced(files, path, syntax):
    """The same slices as one enhanced file, out of order."""
    slices = [pydicom.dcmread(files[k]) for k in np.random.default_rng(1).permutation(len(files))]

    def item(source, *keywords):
        dataset = pydicom.Dataset()
        dataset.update({keyword: source[keyword].value for keyword in keywords})
        return [dataset]

    result, shared = pydicom.dcmread(files[0]), pydicom.Dataset()
    shared.PlaneOrientationSequence = item(result, "ImageOrientationPatient")
    shared.PixelMeasuresSequence = item(result, "PixelSpacing", "SliceThickness")
    result.SharedFunctionalGroupsSequence = [shared]
    result.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in slices]
    for group, source in zip(result.PerFrameFunctionalGroupsSequence, slices, strict=True):
        group.PlanePositionSequence = item(source, "ImagePositionPatient")
        group.PixelValueTransformationSequence = item(source, "RescaleSlope", "RescaleIntercept")
    del result.ImagePositionPatient, result.ImageOrientationPatient, result.PixelSpacing
    del result.RescaleSlope, result.RescaleIntercept
    result.SOPClassUID = uid.EnhancedCTImageStorage
    result.set_pixel_data(
        np.stack([source.pixel_array for source in slices]), result.PhotometricInterpretation, result.BitsStored
    )
    _encode(result, syntax)
    result.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian])
def test_enhanced_multi_frame(tmp_path, write_series, ramp, refusal, syntax):
    files = write_series(tmp_path / "slices", [0, 2, 4, 6, 10, 12], slope=lambda k: 1 - k % 3 / 4)
    path = _enhanced(files, tmp_path / "enhanced.dcm", syntax)
    volume = volseg.load(path)
    assert (ramp.share_right(volume), len(volume.array), volume.files) == (1, 7, (path,))
    path.write_bytes(path.read_bytes()[:-300])
    assert refusal(path).startswith(f"{path}: is cut off")


def test_a_header_that_claims_too_much(tmp_path, write_series, refusal):
    (file,) = write_series(tmp_path, [0], NumberOfFrames=2**31 - 1, Rows=65535, Columns=65535)
    assert "cut off" in refusal(file)
    (file,) = write_series(
        tmp_path, [0], edit=lambda d, _: (d.compress(uid.RLELossless), d.update({"NumberOfFrames": 10**9}))
    )
    assert "cut off" in refusal(file)


@pytest.mark.parametrize("axes", [((1, 0, 0), (0, 1, 0)), SAGITTAL])
def test_a_segmentation_saved_beside_its_series(tmp_path, write_series, refusal, axes):
    known = dict.fromkeys(["PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"], "")
    write_series(tmp_path, axes=axes, along=np.cross(*axes), FrameOfReferenceUID="1.2.5", AccessionNumber="", **known)
    volume = volseg.load(tmp_path)
    labels = np.zeros(volume.grid.shape, "u1")
    labels[2:5, 3:9, 4:20], labels[7, 20:, :5] = 1, 2
    volseg.LabelMap(labels, volume.grid, volume, {1: "femur", 2: "tibia"}).save(tmp_path / "bones.dcm")

    labelmap = volseg.load_labels(tmp_path / "bones.dcm", volume)
    np.testing.assert_array_equal(labelmap.labels, labels)
    assert [structure.name for structure in labelmap.structures] == ["femur", "tibia"]
    assert volseg.load(tmp_path).files == volume.files
    assert "a segmentation" in refusal(tmp_path / "bones.dcm")


def test_a_zip(tmp_path, write_series, ramp):
    write_series(tmp_path / "export" / "A")
    archive = shutil.make_archive(tmp_path / "knee", "zip", tmp_path / "export")
    volume = volseg.load(archive)
    assert ramp.share_right(volume) == 1
    assert volume.files[0] == tmp_path / "knee.zip" / "A" / "IM10"


def test_real_series_match_simpleitk_where_it_is_right(real_data):
    for name in ("knee_b", "abdomen_jpeg2000"):
        folder = real_data / "dicom" / name
        image, volume = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder)), volseg.load(folder)
        np.testing.assert_array_equal(volume.array, sitk.GetArrayViewFromImage(image))
        assert volume.grid.difference(volseg.io.scans.as_volume(image).grid) is None


@pytest.mark.parametrize("name", ["head_tilted_uneven", "four_series"])
def test_real_tilted_slices_lie_where_their_files_say(real_data, name):
    volume = volseg.load(real_data / "dicom" / name)
    for file in (volume.files[0], volume.files[-1]):
        original = sitk.ReadImage(file, sitk.sitkFloat32)
        found = sitk.GetArrayFromImage(sitk.Resample(volume.to_sitk(), original, defaultPixelValue=-1000))
        assert np.abs(found - np.maximum(sitk.GetArrayViewFromImage(original), -1000)).mean() < 10
    assert volume.array.min() >= -1024


def test_real_multi_frame_files_in_every_encoding(real_data):
    files = sorted((real_data / "dicom" / "multiframe").glob("emri*"))
    for file in files:
        np.testing.assert_array_equal(volseg.load(file).array, pydicom.dcmread(files[0]).pixel_array)


@pytest.mark.parametrize("enhanced", [False, True])
def test_decimal_commas(tmp_path, write_series, ramp, enhanced):
    files = write_series(tmp_path / "slices", np.arange(10) * 1.5, slope=lambda index: 0.5)
    path = _enhanced(files, tmp_path / "a.dcm", uid.ExplicitVRLittleEndian) if enhanced else tmp_path / "slices"
    for file in [path] if enhanced else files:
        head, tag, pixels = file.read_bytes().partition(b"\xe0\x7f\x10\x00")
        file.write_bytes(re.sub(rb"DS.\x00[-\d.\\]+", lambda ds: ds[0].replace(b".", b","), head) + tag + pixels)
    assert b"0,75\\0,5" in file.read_bytes()
    volume = volseg.load(path)
    assert (ramp.share_right(volume), volume.grid.spacing) == (1, (0.5, 0.75, 1.5))
    _assert_seg_comes_back(volume, tmp_path / "seg.dcm")


def _assert_seg_comes_back(volume, path):
    labels = (volume.array > volume.array.mean()).astype("u1")
    volseg.LabelMap(labels, volume.grid, volume).save(path)
    np.testing.assert_array_equal(volseg.load_labels(path, volume).labels, labels)


def test_an_enhanced_file_that_shares_no_group_gets_its_segmentation(tmp_path, write_series):
    dataset = pydicom.dcmread(_enhanced(write_series(tmp_path / "a"), tmp_path / "a.dcm", uid.ExplicitVRLittleEndian))
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        frame.update(dataset.SharedFunctionalGroupsSequence[0])
    dataset.SharedFunctionalGroupsSequence = [pydicom.Dataset()]
    dataset.save_as(tmp_path / "a.dcm")
    _assert_seg_comes_back(volseg.load(tmp_path / "a.dcm"), tmp_path / "seg.dcm")


@pytest.mark.parametrize(("keyword", "dtype"), [("FloatPixelData", "<f4"), ("DoubleFloatPixelData", "<f8")])
def test_float_pixels(tmp_path, write_series, ramp, keyword, dtype):
    def to_float(dataset, _):
        dataset.update({keyword: dataset.pixel_array.astype(dtype).tobytes(), "BitsAllocated": 8 * int(dtype[2])})
        del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation

    write_series(tmp_path, edit=to_float, SOPClassUID=uid.ParametricMapStorage)
    volume = volseg.load(tmp_path)
    assert (ramp.share_right(volume), volume.array.dtype) == (1, np.float32)


@pytest.mark.parametrize(
    ("maker", "kind", "count"),
    [
        ("", "MOSAIC", None),
        ("", "VFRAME", None),
        ("SIEMENS", "M", (0x0019100A, "US")),
        ("UIH", "M", (0x00651050, "DS")),
    ],
)
def test_mosaics_are_refused(tmp_path, write_series, refusal, maker, kind, count):
    options = {"Modality": "MR", "Manufacturer": maker, "ImageType": ["ORIGINAL", "PRIMARY", kind]}
    write_series(tmp_path, [0, 0, 0], edit=lambda dataset, _: count and dataset.add_new(*count, 16), **options)
    assert "mosaic" in refusal(tmp_path)


def test_no_free_text_reaches_a_message(tmp_path, write_series, refusal):
    write_series(tmp_path, Modality="JANE", SeriesDescription="Jane")
    volume = volseg.load(tmp_path)
    write_series(tmp_path, Modality="JANE", SeriesDescription="Jane", name="b{}")
    quoted = cause_of(ValueError("could not convert 'Jane O'Doe' to a number"))
    assert "jane" not in f"{volume.modality} {volume.notes} {refusal(tmp_path)} {quoted}".lower()


def test_missing_slices_are_located(tmp_path, write_series):
    write_series(tmp_path, [0, 2, 4, 10, 12, 14, 18])
    note = volseg.load(tmp_path).notes[1]
    assert note.endswith("between slices 3 and 4, at 5 and 11 mm; between slices 6 and 7, at 15 and 19 mm.")
