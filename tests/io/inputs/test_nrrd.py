import bz2
import gzip

import numpy as np
import pytest

import volseg


def write(path, array, *lines, data=None):
    sizes = " ".join(map(str, array.shape[::-1]))
    head = ["NRRD0004", f"type: {array.dtype.name}", f"dimension: {array.ndim}", f"sizes: {sizes}", "endian: little"]
    encoding = "encoding: raw" if data is None else "encoding: gzip"
    path.write_bytes(
        "\n".join([*head, encoding, *lines, "", ""]).encode() + (array.tobytes() if data is None else data)
    )
    return path


@pytest.mark.parametrize(("unit", "size"), [("um", 1e-3), ("µm", 1e-3), ("microns", 1e-3), ("cm", 10), ("m", 1e3)])
def test_units_scale_the_spacing_and_the_origin(tmp_path, voxels, unit, size):
    lines = "space: RAS", "space directions: (0,2,0) (3,0,0) (0,0,4)", "space origin: (10,20,30)"
    grid = volseg.load(write(tmp_path / "a.nrrd", voxels, *lines, "space units:" + f' "{unit}"' * 3)).grid
    np.testing.assert_allclose(grid.to_points([1, 1, 1]), np.multiply([-13, -22, 34], size))
    grid = volseg.load(write(tmp_path / "b.nrrd", voxels, "spacings: 2 3 4", "units:" + f' "{unit}"' * 3)).grid
    np.testing.assert_allclose(grid.spacing, np.multiply([2, 3, 4], size))


def test_no_size_or_a_unit_that_is_no_length(tmp_path, voxels):
    assert not volseg.load(write(tmp_path / "a.nrrd", voxels)).grid.spacing_known
    lines = "space dimension: 3", "space directions: (1,0,0) (0,1,0) (0,0,1)", 'space units: "pixel" "pixel" "pixel"'
    assert not volseg.load(write(tmp_path / "b.nrrd", voxels, *lines)).grid.spacing_known


@pytest.mark.parametrize("kind", ["list", "time"])
@pytest.mark.parametrize("first", [True, False])
def test_frames_on_either_end(tmp_path, voxels, refusal, kind, first):
    directions, kinds = ["(1,0,0)", "(0,2,0)", "(0,0,3)"], ["domain"] * 3
    directions.insert(0 if first else 3, "none")
    kinds.insert(0 if first else 3, kind)
    lines = "space: LPS", f"space directions: {' '.join(directions)}", f"kinds: {' '.join(kinds)}"
    for frames in ([voxels], [voxels * 0, voxels]):
        path = write(tmp_path / "a.nrrd", np.stack(frames, -1 if first else 0), *lines)
        volume = volseg.load(path, frame=1 if len(frames) > 1 else None)
        np.testing.assert_array_equal(volume.array, voxels)
        assert volume.grid.spacing == (1, 2, 3)
    assert "--frame" in refusal(path)


def test_a_detached_header(tmp_path, voxels, refusal):
    header = write(tmp_path / "a.nhdr", voxels, "data file: ä.raw.gz", data=b"")
    assert "ä.raw.gz, which is missing" in refusal(header)
    (tmp_path / "ä.raw.gz").write_bytes(gzip.compress(voxels.tobytes()))
    volume = volseg.load(header)
    np.testing.assert_array_equal(volume.array, voxels)
    assert volume.files == (header, tmp_path / "ä.raw.gz")


def _segment(number, **fields):
    return [f"Segment{number}_{key}:={value}" for key, value in fields.items()]


def test_slicer_names(tmp_path):
    labels = np.arange(8, dtype="u1").reshape(2, 2, 2) // 3 * 2
    lines = *_segment(0, Name="fémur: left", LabelValue=4, Layer=0), *_segment(1, Name=r"a\\n", LabelValue=2, Layer=0)
    labelmap = volseg.load_labels(write(tmp_path / "a.seg.nrrd", labels, *lines))
    assert [(s.label, s.name) for s in labelmap.structures] == [(2, "a\\n"), (4, "fémur: left")]


def test_slicer_layers_are_flattened(tmp_path):
    layers = np.zeros((1, 1, 4, 2), "u1")
    layers[0, 0, :2, 0] = layers[0, 0, 1:3, 1] = 1
    lines = "space: LPS", "space directions: none (1,0,0) (0,1,0) (0,0,1)", "kinds: list domain domain domain"
    names = *_segment(0, Name="femur", LabelValue=1, Layer=0), *_segment(1, Name="tumour", LabelValue=1, Layer=1)
    labelmap = volseg.load_labels(write(tmp_path / "a.seg.nrrd", layers, *lines, *names))
    assert labelmap.labels.ravel().tolist() == [1, 2, 2, 0]
    assert [structure.name for structure in labelmap.structures] == ["femur", "tumour"]


@pytest.mark.parametrize("spacings", ["1,5 1,5 2,5", "1.5,1.5,2.5", "1.5\t1.5  2.5 "])
def test_numbers_as_people_type_them(tmp_path, voxels, spacings):
    voxels.tofile(tmp_path / "a.raw")
    path = write(tmp_path / "a.nhdr", voxels, f"Spacings: {spacings}", "data file: a.raw", data=b"")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"gzip", b"raw").strip().replace(b"\n", b"\r\n"))
    assert volseg.load(path).grid.spacing == (1.5, 1.5, 2.5)


def test_decimal_commas_in_a_vector_are_refused(tmp_path, voxels, refusal):
    lines = "space: LPS", "space directions: (0,8,0,0) (0,0,8,0) (0,0,1,5)"
    assert "decimal point" in refusal(write(tmp_path / "a.nrrd", voxels, *lines))


@pytest.mark.parametrize(
    "lines",
    [
        ["spacings: 0.5 0.5 nan"],
        ["spacings: 0.5 0.5 0"],
        ["space: LPS", "space directions: (0.5,0,0) (0,0.5,0) none"],
        ["space: LPS", "space directions: (0.5,0,0) (0,0.5,0) (0,0,0)"],
    ],
)
def test_no_distance_between_slices(tmp_path, voxels, lines):
    volume = volseg.load(write(tmp_path / "a.nrrd", voxels, *lines))
    np.testing.assert_array_equal(volume.grid.affine, np.diag([0.5, 0.5, 0.5, 1]))
    assert "taken to be cubes" in volume.notes[0]


def test_ways_to_store_the_voxels(tmp_path, voxels):
    plain, path = voxels.tobytes(), tmp_path / "a.nrrd"
    for number, plane in enumerate(voxels):
        plane.tofile(tmp_path / f"s{number}")
    for data, *lines in [
        (bz2.compress(plain), "encoding: bzip2"),
        (gzip.compress(b"abc" + plain) + b"\n", "byte skip: 3"),
        (b"one\ntwo\nabc" + plain, "encoding: raw", "line skip: 2", "byte skip: 3"),
        (b"abc" + plain, "encoding: raw", "byte skip: -1"),
        (gzip.compress(b"abc" + plain), "byte skip: -1"),
        (voxels.astype(">u2").tobytes(), "encoding: raw", "endian: big"),
    ]:
        np.testing.assert_array_equal(volseg.load(write(path, voxels, *lines, data=data)).array, voxels)
    for data, lines in [
        (plain.hex().encode(), b"hex"),
        (" ".join(map(str, voxels.ravel())).encode(), b"ascii"),
        (b"", b"raw\ndata file: s%d 0 11 1"),
    ]:
        path.write_bytes(write(path, voxels, data=data).read_bytes().replace(b"gzip", lines))
        np.testing.assert_array_equal(volseg.load(path).array, voxels)


def test_a_picture_of_several_channels_is_no_scan(tmp_path, voxels, refusal):
    assert "is 2-D" in refusal(write(tmp_path / "a.nrrd", voxels, "kinds: vector domain domain"))


def test_a_unit_in_latin_1(tmp_path, voxels):
    path = write(tmp_path / "a.nrrd", voxels, "spacings: 2 3 4", 'units: "um" "um" "um"')
    path.write_bytes(path.read_bytes().replace(b'"um"', b'"\xb5m"'))
    assert volseg.load(path).grid.spacing == pytest.approx((0.002, 0.003, 0.004))
