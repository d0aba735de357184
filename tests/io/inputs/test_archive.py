import io
import tempfile
import zipfile

import numpy as np
import pytest
from PIL import Image

import volseg


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where archives are unpacked. It is left empty."""
    folder = tmp_path / "deep" / "temporary"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def slices(voxels):
    files = {f"scan/{number}.png": io.BytesIO() for number in range(len(voxels))}
    for file, plane in zip(files.values(), voxels, strict=True):
        Image.fromarray(plane).save(file, "PNG")
    return {name: file.getvalue() for name, file in files.items()}


def test_nothing_is_written_outside_the_temporary_folder(tmp_path, temporary, voxels):
    strays = {"../../up.txt": "x", str(tmp_path / "absolute.txt"): "x", "__MACOSX/scan/1.png": "x"}
    path = zipped(tmp_path / "a.ZIP", slices(voxels) | strays)
    volume = volseg.load(path)
    np.testing.assert_array_equal(volume.array, voxels)
    assert volume.files == (path,)
    assert not list(tmp_path.rglob("*.txt"))


def test_errors_name_the_member(tmp_path, temporary, voxels, refusal):
    path = zipped(tmp_path / "a.zip", slices(voxels) | {"scan/3.png": b""})
    assert refusal(path) == f"{path / 'scan' / '3.png'}: is empty"
    assert refusal(zipped(path, {"a.txt": "x"})).startswith(f"{path}: holds no scan")
    path.write_bytes(path.read_bytes()[:-30])
    assert refusal(path) == f"{path}: is cut off"


def test_an_archive_that_claims_too_much(tmp_path, temporary, refusal):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.raw", "x")
        archive.filelist[0].file_size = 3 * 2**30
    assert "limit" in refusal(tmp_path / "a.zip")


def test_a_header_cannot_point_out_of_the_archive(tmp_path, temporary, refusal):
    (tmp_path / "private").write_bytes(bytes(8))
    header = f"NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = {tmp_path / 'private'}\n"
    assert "outside the archive" in refusal(zipped(tmp_path / "a.zip", {"a.mhd": header}))
