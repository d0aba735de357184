"""Every kind of output is read back by a library that did not write it, and must lie in the right place."""

import csv
import gzip
import json
import os
import shlex
import struct

import nibabel as nib
import nrrd
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import SimpleITK as sitk
import slicerio
import tifffile
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from pytest import approx
from scipy.spatial.transform import Rotation

from volseg import Grid, LabelMap, VolsegError, Volume, load_labels
from volseg.io import write_images
from volseg.io.outputs import FORMATS, check_inputs_kept, save_scan

NAMES = {1: "fémur 左", 2: '=HYPERLINK("x")', 300: "../a\\n<b>\nSegment0_Layer:=9"}
TURN = Rotation.from_euler("xyz", [20, 31, 47], degrees=True).as_matrix()
IMAGES = [".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".mhd", ".vti", ".tif", ".ome.tif"]
FILES = [extension for extension, kind in FORMATS.items() if extension != ".dcm" and kind.takes != "picture"]


@pytest.fixture(params=[1, -1], ids=["oblique", "mirrored"])
def parts(request):
    labels = np.zeros((14, 18, 24), np.uint16)
    labels[1:9, 2:12, 3:13], labels[1:7, 2:8, 13:20], labels[10:14, 12:18, 0:5] = 1, 2, 300
    grid = Grid(labels.shape, (0.5, 0.8, 1.3), (10, -20, 300), TURN * (1, request.param, 1))
    return LabelMap(labels, grid, names=NAMES)


def centre(labelmap, label):
    return labelmap.grid.to_points(np.argwhere(labelmap.labels == label).mean(axis=0))


def read_image(path):
    """The voxels, and the matrix from an x, y, z index to LPS."""
    affine = np.eye(4)
    if ".nii" in path.name:
        image = nib.load(path)
        assert image.get_qform() == approx(image.get_sform(), abs=1e-3)
        return np.asanyarray(image.dataobj).T, np.diag([-1, -1, 1, 1]) @ image.affine
    if path.suffix == ".nrrd":
        array, header = nrrd.read(str(path), index_order="C")
        assert header["space"] == "left-posterior-superior"
        affine[:3] = np.c_[np.transpose(header["space directions"]), header["space origin"]]
    elif path.suffix == ".vti":
        image = pv.read(path)
        array, affine = image.active_scalars.reshape(image.dimensions[::-1]), image.index_to_physical_matrix
    elif path.suffix == ".tif":
        with Image.open(path) as image:
            affine = np.reshape(image.tag_v2[write_images.MODEL_TRANSFORMATION_TAG], (4, 4))
            array = np.array([np.array(page) for page in ImageSequence.Iterator(image)])
    else:
        image = sitk.ReadImage(path)
        array = sitk.GetArrayFromImage(image)
        affine[:3] = np.c_[np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()]
    return array, affine


@pytest.mark.parametrize("extension", IMAGES)
def test_label_images(parts, tmp_path, extension):
    parts.save(path := tmp_path / f"膝 labels{extension}")
    array, affine = read_image(path)
    assert np.array_equal(array, parts.labels)
    assert affine == approx(parts.grid.affine, abs=1e-4)


@pytest.mark.parametrize("extension", IMAGES)
@given(
    shape=st.tuples(*[st.integers(2, 5)] * 3),
    dtype=st.sampled_from(["u1", "u2", "u4"]),
    step=st.sampled_from([1, -1]),
    size=st.sampled_from([0.002, 1.0]),
)
def test_save_then_load_is_the_identity(tmp_path_factory, extension, shape, dtype, step, size):
    labels = np.random.default_rng(0).integers(0, min(np.iinfo(dtype).max, 70_000), shape, dtype).T[::step]
    grid = Grid(labels.shape, (size, 2 * size, 3 * size), (1, 2, 3), TURN * (step, 1, 1))
    LabelMap(labels, grid).save(path := tmp_path_factory.mktemp("labels") / f"labels{extension}")
    loaded = load_labels(path)
    assert np.array_equal(loaded.labels, labels)
    assert grid.difference(loaded.grid) is None


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha", ".tif"])
@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_the_scan_can_be_saved_beside_the_labels(parts, tmp_path, extension, dtype):
    scan = np.random.default_rng(0).normal(0, 30, parts.grid.shape).astype(dtype)
    save_scan(Volume(scan, parts.grid), path := tmp_path / f"scan{extension}")
    array = tifffile.imread(path) if extension == ".tif" else sitk.GetArrayFromImage(sitk.ReadImage(path))
    assert array.dtype == dtype
    assert np.array_equal(array, scan)


def test_tiff_gives_its_voxel_size_to_imagej_and_to_ome(parts, tmp_path):
    parts.save(tmp_path / "a.tif")
    with Image.open(tmp_path / "a.tif") as image:
        assert {"spacing=1.3", "unit=mm", "slices=14"} <= set(image.tag_v2[270].split())
        assert (float(image.tag_v2[282]), float(image.tag_v2[283])) == approx((2, 1.25))
    parts.save(tmp_path / "a.ome.tif")
    with Image.open(tmp_path / "a.ome.tif") as image:
        assert 'PhysicalSizeZ="1.3" PhysicalSizeZUnit="mm"' in image.tag_v2[270]


def test_an_unknown_voxel_size_is_not_written_as_millimetres(tmp_path):
    labelmap = LabelMap(np.ones((2, 3, 4), np.uint8), Grid((2, 3, 4), spacing_known=False))
    for name in ("a.nii", "a.nrrd", "a.mha", "a.tif"):
        labelmap.save(tmp_path / name)
        assert not load_labels(tmp_path / name).grid.spacing_known
    assert nib.load(tmp_path / "a.nii").header.get_xyzt_units()[0] == "unknown"
    assert nrrd.read_header(str(tmp_path / "a.nrrd"))["space units"] == ["voxel"] * 3
    assert b"unit=mm" not in (tmp_path / "a.tif").read_bytes()


def test_slicer_segments(parts, tmp_path):
    parts.save(path := tmp_path / "a.seg.nrrd")
    segments = slicerio.read_segmentation(str(path))["segments"]
    assert [(s["labelValue"], s["layer"]) for s in segments] == [(1, 0), (2, 0), (300, 0)]
    assert [s["extent"] for s in segments] == [[3, 12, 2, 11, 1, 8], [13, 19, 2, 7, 1, 6], [0, 4, 12, 17, 10, 13]]
    assert np.array([s["color"] for s in segments]) * 255 == approx(parts.colours[[1, 2, 300]], abs=0.01)
    image = sitk.ReadImage(path)  # Slicer reads the names through ITK
    assert [image.GetMetaData(f"Segment{k}_Name") for k in range(3)] == [n.replace("\n", " ") for n in NAMES.values()]


def test_itk_snap_labels(parts, tmp_path):
    parts.save(path := tmp_path / "a.label")
    lines = path.read_text(encoding="utf-8").splitlines()
    assert lines[1] == "# ITK-SnAP Label Description File"
    rows = [shlex.split(line) for line in lines if not line.startswith("#")]
    assert [list(map(int, row[:4])) for row in rows] == [[k, *parts.colours[k]] for k in (0, 1, 2, 300)]
    assert [row[7:] for row in rows[1:3]] == [["fémur 左"], ["=HYPERLINK('x')"]]


def assert_is_surface_of(mesh, labelmap, structure):
    assert mesh.is_watertight
    assert mesh.volume == approx(structure.voxels * labelmap.grid.voxel_volume, rel=5e-3)  # less where they touch
    assert mesh.center_mass == approx(centre(labelmap, structure.label), abs=0.1)


def test_stl(parts, tmp_path):
    parts.save(tmp_path / "a.stl")
    files = sorted((tmp_path / "a.stl").iterdir())
    assert [file.stem for file in files] == ["001_fémur_左", "002_HYPERLINK_x", "300_a_n_b_Segment0_Layer_9"]
    for file, structure in zip(files, parts.structures, strict=True):
        assert b"SPACE=LPS" in file.read_bytes()[:80]
        assert_is_surface_of(trimesh.load(file), parts, structure)


def test_stl_replaces_its_own_folder_and_nothing_else(parts, tmp_path):
    parts.save(folder := tmp_path / "a.stl")
    LabelMap(parts.labels.clip(0, 1), parts.grid).save(folder)
    assert [file.name for file in folder.iterdir()] == ["1_structure_1.stl"]
    trimesh.creation.box().export(folder / "mine.stl")
    with pytest.raises(VolsegError, match="did not write"):
        parts.save(folder)
    assert len(list(folder.iterdir())) == 2


def test_glb(parts, tmp_path):
    parts.save(path := tmp_path / "a.glb")
    assert struct.unpack_from("<I", path.read_bytes(), 8) == (path.stat().st_size,)
    scene = trimesh.load(path)
    for structure in parts.structures:
        mesh = scene.geometry[structure.name]
        left, superior, anterior = mesh.vertices.T * 1000
        assert_is_surface_of(trimesh.Trimesh(np.c_[left, -anterior, superior], mesh.faces), parts, structure)
        linear = mesh.visual.material.baseColorFactor[:3] / 255
        assert 255 * (1.055 * linear ** (1 / 2.4) - 0.055) == approx(parts.colours[structure.label], abs=3)


def test_vtp(parts, tmp_path):
    parts.save(tmp_path / "a.vtp")
    mesh = pv.read(tmp_path / "a.vtp")
    assert np.array_equal(mesh["colours"], parts.colours[mesh["labels"]])
    assert mesh.field_data["structure_labels"].tolist() == [1, 2, 300]
    assert mesh.field_data.VTKObject.GetAbstractArray("structure_names").GetValue(0) == NAMES[1]
    for structure in parts.structures:
        faces = mesh.regular_faces[mesh["labels"][mesh.regular_faces[:, 0]] == structure.label]
        assert_is_surface_of(trimesh.Trimesh(np.array(mesh.points), faces), parts, structure)


def test_csv_and_json(parts, tmp_path):
    parts.save(tmp_path / "a.csv")
    parts.save(tmp_path / "a.json")
    frame, rows = pd.read_csv(tmp_path / "a.csv"), json.loads((tmp_path / "a.json").read_bytes())
    assert list(frame) == list(rows[0]) == list(parts.table())
    assert frame["name"].tolist() == [NAMES[1], "'" + NAMES[2], NAMES[300]]
    assert [row["name"] for row in rows] == list(NAMES.values())
    assert frame.filter(like="centroid").to_numpy() == approx(np.array([centre(parts, k) for k in NAMES]))
    assert json.loads(frame["contact_areas"][0]) == rows[0]["contact_areas"] == {"2": approx(36 * 0.8 * 1.3, rel=0.1)}
    assert frame["colour"][1] == rows[1]["colour"] == "#{:02x}{:02x}{:02x}".format(*parts.colours[2])
    assert rows[0]["survival"] is None
    assert frame["survival"].isna().all()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r=1"])
def test_a_name_is_never_a_formula(tmp_path, name):
    LabelMap(np.ones((1, 1, 1), np.uint8), Grid((1, 1, 1)), names={1: name}).save(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["name"] == "'" + name


@pytest.mark.parametrize("extension", FILES)
@pytest.mark.parametrize("value", [0, 1], ids=["blank", "one voxel"])
def test_the_least_label_maps_under_a_name_in_capitals(tmp_path, extension, value):
    path = tmp_path / f"A{extension.upper()}"
    LabelMap(np.full((1, 1, 1), value, np.uint8), Grid((1, 1, 1))).save(path)
    assert len(list(path.iterdir())) == value if extension == ".stl" else path.stat().st_size > 0
    assert {file.name for file in tmp_path.iterdir()} <= {path.name, "A.zraw"}
    if extension == ".nii.gz":
        assert gzip.decompress(path.read_bytes())[-1] == value


@pytest.mark.parametrize("extension", FILES)
def test_a_full_disk_leaves_the_old_output_as_it_was(parts, tmp_path, extension):
    resource = pytest.importorskip("resource")

    def contents():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    parts.save(path := tmp_path / f"a{extension}")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    largest = max(len(content) for content in before.values() if content)
    for room in (0, largest // 2, largest - 1):
        with pytest.raises(VolsegError, match=r"^cannot write [^\n]*$"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                parts.save(path)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents() == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.xyz", r"one of \.nii"),
        ("labels", "extension"),
        ("missing/a.nii", "no folder"),
        ("folder.nii", "is a folder"),
        ("a" * 300 + ".nii", "cannot write"),
        ("a.dcm", "must be DICOM"),
    ],
)
def test_bad_paths(parts, tmp_path, name, cause):
    (tmp_path / "folder.nii").mkdir()
    with pytest.raises(VolsegError, match=cause):
        parts.save(tmp_path / name)
    assert [file.name for file in tmp_path.rglob("*")] == ["folder.nii"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_output_never_replaces_the_scan(parts, tmp_path, link):
    (scan := tmp_path / "scan.nii").write_bytes(b"precious")
    parts.volume = Volume(parts.labels, parts.grid, files=(scan,))
    if link:
        link(scan, tmp_path / "other.nii")
    with pytest.raises(VolsegError, match="it is an input"):
        parts.save(tmp_path / "other.nii" if link else scan)
    assert scan.read_bytes() == b"precious"


def test_nor_does_the_second_file_of_an_output(tmp_path):
    (tmp_path / "scan.zraw").touch()
    with pytest.raises(VolsegError, match=r"scan\.zraw: it is an input"):
        check_inputs_kept([tmp_path / "scan.mhd"], [tmp_path / "scan.zraw"])


@pytest.mark.parametrize("extension", [".seg.nrrd", ".ome.zarr"])
def test_colours_come_back(parts, tmp_path, extension):
    parts.colours = np.random.default_rng(0).integers(0, 256, (301, 3), np.uint8)
    parts.save(path := tmp_path / f"a{extension}")
    assert np.array_equal(load_labels(path).colours[list(NAMES)], parts.colours[list(NAMES)])
