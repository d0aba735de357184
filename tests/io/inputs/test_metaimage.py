import zlib

import numpy as np
import pytest

import volseg


def write(folder, data, *lines, name="a.raw", end="\n", start=""):
    head = ["NDims = 3", "DimSize = 7 9 12", "ElementType = MET_USHORT", *lines, f"ElementDataFile = {name}"]
    (folder / "a.mhd").write_bytes((start + end.join(head)).encode())
    if data:
        (folder / name).write_bytes(data)
    return folder / "a.mhd"


@pytest.mark.parametrize("spacing", ["0,5 0,75 2", "0.5,0.75,2", "0.5, 0.75, 2.0", "5e-1\t0.75\t2"])
def test_numbers_as_people_type_them(tmp_path, voxels, spacing):
    lines = f"ElementSpacing = {spacing}", "Offset = -1,5 2 3,25"
    grid = volseg.load(write(tmp_path, voxels.tobytes(), *lines, end="\r\n", start="\ufeff")).grid
    assert (grid.spacing, grid.origin) == ((0.5, 0.75, 2), (-1.5, 2, 3.25))


def test_numbers_that_cannot_be_told_apart(tmp_path, voxels, refusal):
    assert "ElementSpacing must be 3" in refusal(write(tmp_path, voxels.tobytes(), "ElementSpacing = 0,5,0,5,2"))


@pytest.mark.parametrize(("spacing", "size"), [("0 0 0", None), ("nan nan nan", None), ("2 2 0", (2, 2, 2))])
def test_a_size_that_is_not_known(tmp_path, voxels, spacing, size):
    volume = volseg.load(write(tmp_path, voxels.tobytes(), f"ElementSpacing = {spacing}"))
    assert (volume.grid.spacing if volume.grid.spacing_known else None) == size
    assert "--spacing" in volume.notes[0]


def test_ways_to_store_the_voxels(tmp_path, voxels):
    plain, big = voxels.tobytes(), voxels.astype(">u2").tobytes()
    for data, *lines in [
        (big, "ElementByteOrderMSB = True"),
        (zlib.compress(big), "BinaryDataByteOrderMSB = True", "CompressedData = True"),
        (b"abc" + plain, "HeaderSize = 3"),
        (b"abc" + plain, "HeaderSize = -1"),
        (" ".join(map(str, voxels.ravel())).encode() + b"\n", "BinaryData = False"),
    ]:
        np.testing.assert_array_equal(volseg.load(write(tmp_path, data, *lines)).array, voxels)
    for name in ("LISTER.raw", "dose50%.raw"):
        np.testing.assert_array_equal(volseg.load(write(tmp_path, plain, name=name)).array, voxels)
    for number, plane in enumerate(voxels, 1):
        plane.tofile(tmp_path / f"s.{number:02}")
    np.testing.assert_array_equal(volseg.load(write(tmp_path, b"", name="s.%02d 1 12 1\n")).array, voxels)
