import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import volseg


@pytest.mark.parametrize("dtype", ["uint8", "<u2", ">i2", "float32", ">f8"])
def test_shape_and_type_given(tmp_path, voxels, dtype):
    voxels.astype(dtype).tofile(tmp_path / "a.bin")
    volume = volseg.load(tmp_path / "a.bin", shape=(7, 9, 12), dtype=dtype, spacing=0.02)
    np.testing.assert_array_equal(volume.array, voxels.astype(dtype))
    assert volume.array.dtype.isnative
    assert (volume.grid.spacing, volume.notes) == ((0.02,) * 3, ())


def test_the_name_may_give_them(tmp_path, voxels):
    voxels.tofile(tmp_path / "foot_7x9x12_uint16.raw")
    np.testing.assert_array_equal(volseg.load(tmp_path / "foot_7x9x12_uint16.raw").array, voxels)


@pytest.mark.parametrize("stored", ["<u2", ">u2", "<f4", ">f4"])
def test_an_unstated_byte_order_is_found(tmp_path, stored):
    scan = ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 60000, (20, 20, 20)), 2).astype(stored)
    scan.tofile(tmp_path / "a.raw")
    volume = volseg.load(tmp_path / "a.raw", shape=scan.shape, dtype=np.dtype(stored).name)
    np.testing.assert_array_equal(volume.array, scan)


def test_what_does_not_add_up_is_refused(tmp_path, voxels, refusal):
    voxels.tofile(path := tmp_path / "a.raw")
    assert "--shape" in refusal(path)
    assert "has 1,512 bytes, but 7 x 9 x 12 voxels of uint8 are 756" in refusal(path, shape=(7, 9, 12), dtype="u1")
    assert "cut off" in refusal(path, shape=(7, 9, 13), dtype="u2")
    assert "no voxel type" in refusal(path, shape=(7, 9, 12), dtype="short int")
    assert "real numbers" in refusal(path, shape=(7, 9, 3), dtype="object")
    assert "limit" in refusal(path, shape=(10**7,) * 3, dtype="u1")


def test_a_header_beside_it_is_used(tmp_path, voxels):
    sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / "a.mhd")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.raw").array, voxels)


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: a[None],
        lambda a: a[..., None],
        lambda a: np.stack([a] * 3, -1),
    ],
)
def test_npy(tmp_path, voxels, stored):
    np.save(tmp_path / "a.npy", stored(voxels))
    array = volseg.load(tmp_path / "a.npy").array
    np.testing.assert_array_equal(array, voxels)
    assert array.flags.c_contiguous
    assert array.flags.writeable


def test_npy_frames_and_pickles(tmp_path, voxels, refusal):
    np.save(tmp_path / "a.npy", np.stack([voxels * 0, voxels]))
    assert "--frame" in refusal(tmp_path / "a.npy")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.npy", frame=1).array, voxels)
    np.save(tmp_path / "b.npy", voxels.astype(object))
    assert "objects" in refusal(tmp_path / "b.npy")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "top"), [("u2", 1), ("i2", 100), ("u2", 255), ("i2", 32767), ("i4", 3000), ("f4", 1), ("f8", 255)]
)
def test_the_byte_order_of_a_mask_with_a_blank_middle(tmp_path, order, kind, top):
    scan = np.zeros((90, 90, 90), order + kind)
    scan[2:20, 10:50, 10:50] = top
    scan.tofile(tmp_path / "a.raw")
    volume = volseg.load(tmp_path / "a.raw", shape=scan.shape, dtype=kind, spacing=1)
    if (order, top) != (">", 32767):  # which cannot be told from -129
        np.testing.assert_array_equal(volume.array, scan)
        assert bool(volume.notes) != scan.dtype.isnative
