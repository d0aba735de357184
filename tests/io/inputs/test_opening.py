"""What holds for every format."""

import os
import re
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scipy.spatial.transform import Rotation

import volseg
from volseg.io.inputs.source import Request
from volseg.io.scans import open_scan

PLACED = ["a.nii", "a.nii.gz", "a.nrrd", "packed.nrrd", "a.nhdr", "a.mha", "packed.mha", "a.mhd", "packed.mhd", "a.vti"]
ONE_FILE = [name for name in (*PLACED, "a.npy", "a.tif") if not name.endswith(("nhdr", "mhd"))]
DIRECTION = Rotation.from_euler("xyz", (10, 20, 30), degrees=True).as_matrix() * [1, -1, 1]


def write(path, array):
    grid = volseg.Grid(array.shape[-3:], (0.5, 0.75, 2), (-5, 3, 1), DIRECTION) if array.ndim == 3 else None
    if path.suffix == ".vti":
        grid.to_pyvista(scan=array).save(path)
    elif path.suffix in (".npy", ".tif"):
        (np.save if path.suffix == ".npy" else tifffile.imwrite)(path, array)
    else:
        image = grid.to_sitk(array) if grid else sitk.GetImageFromArray(array, isVector=False)
        sitk.WriteImage(image, path, useCompression=path.stem == "packed")
    return grid


@pytest.mark.parametrize("name", PLACED)
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_voxels_and_geometry_survive(tmp_path, voxels, name, dtype):
    (folder := tmp_path / "Колено 膝").mkdir()
    grid = write(folder / name, voxels.astype(dtype))
    for path in (folder / name, folder):
        volume = volseg.load(path)
        np.testing.assert_array_equal(volume.array, voxels.astype(dtype), strict=True)
        assert (volume.grid.difference(grid), volume.notes) == (None, ())
        assert volume.array.flags.writeable
        assert set(volume.files) == set(folder.iterdir())


@pytest.mark.parametrize("name", ONE_FILE)
def test_names_in_upper_case_and_in_no_encoding(tmp_path, voxels, name):
    write(path := tmp_path / name, voxels)
    for other in [name.upper(), *[os.fsdecode(b"M\xfcller " + name.encode())] * (sys.platform == "linux")]:
        path = path.rename(tmp_path / other)
        np.testing.assert_array_equal(volseg.load(path).array, voxels)


@pytest.mark.parametrize("name", [*PLACED, "a.npy", "a.tif"])
def test_slices_can_be_read_by_range(tmp_path, voxels, name):
    write(tmp_path / name, voxels)
    with open_scan(tmp_path / name, Request()) as source:
        assert (source.grid.shape, source.dtype) == (voxels.shape, voxels.dtype)
        assert source.by_range == (name in ("a.nii", "a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.npy", "a.tif"))
        np.testing.assert_array_equal(source.read(3, 8), voxels[3:8])


@pytest.mark.parametrize("name", ONE_FILE)
def test_cut_off_empty_and_wrong_files(tmp_path, refusal, name):
    write(path := tmp_path / name, np.random.default_rng(0).integers(0, 999, (12, 20, 30), "u2"))
    data = path.read_bytes()
    for kept in (20, 100, 400, len(data) // 2, len(data) * 8 // 10):
        path.write_bytes(data[:kept])
        assert refusal(path).startswith(f"{path}: is cut off")
    path.write_bytes(b"")
    assert refusal(path) == f"{path}: is empty"
    path.write_text("<html>Please sign in.</html>" * 50)
    assert " not a " in refusal(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "packed.nrrd", "packed.mha", "a.vti"])
@pytest.mark.parametrize("where", [0.3, 0.6, 0.9])
def test_a_damaged_stream_is_never_read(tmp_path, refusal, name, where):
    write(path := tmp_path / name, np.random.default_rng(0).integers(0, 999, (12, 20, 30), "u2"))
    data = bytearray(path.read_bytes())
    data[int(where * len(data))] ^= 1
    path.write_bytes(data)
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha", "a.npy", "a.tif", "a.png"])
def test_two_axes_are_refused(tmp_path, voxels, refusal, name):
    write(tmp_path / name, voxels[0])
    assert f"{name}: is 2-D (7 x 9)" in refusal(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha", "a.npy", "a.tif"])
def test_a_fourth_axis(tmp_path, voxels, refusal, name):
    write(tmp_path / name, voxels[None])
    np.testing.assert_array_equal(volseg.load(tmp_path / name).array, voxels)
    write(tmp_path / name, np.stack([voxels * 0, voxels]))
    assert "--frame 0 to 1" in refusal(tmp_path / name)
    np.testing.assert_array_equal(volseg.load(tmp_path / name, frame=1).array, voxels)


@pytest.mark.parametrize(("name", "size"), [("a.nrrd", b"7 9 12"), ("a.mha", b"7 9 12"), ("a.vti", b"0 6 0 8 0 11")])
@pytest.mark.parametrize(("claim", "cause"), [(b"99999", "the limit is"), (b"1100", "cut off")])
def test_a_header_that_claims_too_much(tmp_path, voxels, refusal, name, size, claim, cause):
    write(path := tmp_path / name, voxels)
    path.write_bytes(path.read_bytes().replace(size, b" ".join(n if n == b"0" else claim for n in size.split())))
    assert cause in refusal(path)


def test_more_than_the_memory_is_refused_up_front(tmp_path, voxels, refusal, monkeypatch):
    write(tmp_path / "a.npy", voxels)
    monkeypatch.setattr("volseg.workspace.memory.fits", lambda needed: False)
    assert "GB of memory" in refusal(tmp_path / "a.npy")


def test_paths_that_are_no_scan(tmp_path, refusal):
    assert refusal(tmp_path / "a\nb.nii").endswith("no such file or folder")
    assert refusal(tmp_path) == f"{tmp_path}: is empty"
    (tmp_path / "notes.docx").write_text("x")
    assert "is not a scan that volseg reads" in refusal(tmp_path / "notes.docx")
    assert "holds no scan" in refusal(tmp_path)
    assert "sample:engine" in refusal("sample:elbow")


def test_several_scans_in_a_folder_are_listed(tmp_path, voxels, refusal):
    write(tmp_path / "left.nii", voxels * 0)
    write(tmp_path / "right.tif", voxels)
    assert "holds 2 scans" in refusal(tmp_path)
    np.testing.assert_array_equal(volseg.load(tmp_path, series="right").array, voxels)


def test_decimal_commas_in_a_vtk_image(tmp_path, voxels):
    grid = write(path := tmp_path / "a.vti", voxels)
    path.write_bytes(re.sub(rb"<ImageData.*?>", lambda tag: tag[0].replace(b".", b","), path.read_bytes()))
    assert volseg.load(path).grid.difference(grid) is None
