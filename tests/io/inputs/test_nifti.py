import gzip
import struct

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import volseg

FLIP = np.diag([-1, -1, 1, 1])


def affine_of(angles=(10, 20, 30), spacing=(0.5, 0.75, 2), skew=0.0):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * spacing
    affine[:3, 2] += skew * affine[:3, 1]
    affine[:3, 3] = -5, 3, 1
    return affine


def image_of(ramp, affine, kind=nib.Nifti1Image, dtype="i2", shape=(20, 30, 10)):
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return kind(ramp(points).round().astype(dtype), FLIP @ affine)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "A.NII", "膝 Ü.Nii.Gz", "a.hdr", "a.img", "a.v2.img.gz"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize("spacing", [(0.5, 0.75, 2), (0.5, -0.75, 2)])
def test_names_types_and_handedness(tmp_path, ramp, name, dtype, spacing):
    nib.save(image_of(ramp, affine_of(spacing=spacing), dtype=dtype), tmp_path / name.lower())
    volume = volseg.load((tmp_path / name.lower()).rename(tmp_path / name))
    assert (ramp.share_right(volume), volume.array.dtype, volume.notes) == (1, dtype, ())


def test_nifti_2_and_big_endian(tmp_path, ramp):
    nib.save(image_of(ramp, affine_of(), nib.Nifti2Image), tmp_path / "two.nii")
    image = image_of(ramp, affine_of())
    nib.save(nib.Nifti1Image(image.dataobj, image.affine, image.header.as_byteswapped(">")), tmp_path / "big.nii.gz")
    for name in ("two.nii", "big.nii.gz"):
        volume = volseg.load(tmp_path / name)
        assert (ramp.share_right(volume), volume.array.dtype) == (1, np.int16)


@pytest.mark.parametrize(("unit", "size"), [("micron", 1e-3), ("meter", 1e3), ("mm", 1), ("unknown", 1)])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_units(tmp_path, ramp, unit, size, dtype):
    image = image_of(ramp, affine_of(), dtype=dtype)
    image.set_sform(np.diag([1 / size] * 3 + [1]) @ image.affine)
    image.header.set_zooms(np.divide((0.5, 0.75, 2), size))
    image.header.set_xyzt_units(unit, "sec")
    nib.save(image, tmp_path / "a.nii")
    assert ramp.share_right(volseg.load(tmp_path / "a.nii")) == 1


@pytest.mark.parametrize(("sform_code", "qform_code"), [(0, 0), (0, 1), (1, 1), (2, 1), (2, 0), (4, 2)])
def test_of_two_places_it_takes_the_one_that_itk_does(tmp_path, ramp, sform_code, qform_code):
    image = image_of(ramp, affine_of(), dtype="f4")
    image.set_qform(affine_of((0, 0, 90)), qform_code)
    image.set_sform(affine_of(), sform_code)
    nib.save(image, tmp_path / "a.nii")
    expected = volseg.io.scans.as_volume(sitk.ReadImage(tmp_path / "a.nii")).grid
    assert volseg.load(tmp_path / "a.nii").grid.difference(expected) is None


def test_a_slight_skew_keeps_the_voxels(tmp_path, ramp):
    image = image_of(ramp, affine_of(skew=0.04))
    nib.save(image, tmp_path / "a.nii")
    volume = volseg.load(tmp_path / "a.nii")
    np.testing.assert_array_equal(volume.array, image.dataobj.T)
    assert ramp.share_right(volume, tolerance=4) == 1
    assert "squared up" in volume.notes[0]
    sitk.WriteImage(volume.to_sitk(), tmp_path / "b.nii")


@pytest.mark.parametrize("in_plane", [0, 0.2])
def test_a_strong_skew_is_resampled_though_the_qform_hides_it(tmp_path, ramp, in_plane):
    affine = affine_of(skew=0.7)
    affine[:3, 1] += in_plane * affine[:3, 0]
    image = image_of(ramp, affine)
    image.set_qform(FLIP @ affine_of(), 1, update_affine=False)
    nib.save(image, tmp_path / "a.nii")
    volume = volseg.load(tmp_path / "a.nii")
    assert ramp.share_right(volume) * volume.array.size > 0.9 * 20 * 30 * 10
    assert "resampled" in volume.notes[0]


def test_skewed_labels_lie_on_their_skewed_scan(tmp_path, ramp):
    image = image_of(ramp, affine_of(skew=0.7))
    nib.save(image, tmp_path / "scan.nii")
    nib.save(nib.Nifti1Image(np.where(image.dataobj > 2200, 9, 2).astype("u1"), image.affine), tmp_path / "labels.nii")
    labelmap = volseg.load_labels(tmp_path / "labels.nii", volseg.load(tmp_path / "scan.nii"))
    assert [structure.label for structure in labelmap.structures] == [2, 9]


def test_a_fourth_axis(tmp_path, voxels, refusal):
    nib.save(nib.Nifti1Image(voxels.T[..., None, None], affine_of()), tmp_path / "one.nii")
    nib.save(
        nib.Nifti1Image(np.stack([voxels.T * 0, voxels.T, voxels.T * 2], -1), affine_of()), tmp_path / "many.nii.gz"
    )
    np.testing.assert_array_equal(volseg.load(tmp_path / "one.nii").array, voxels)
    np.testing.assert_array_equal(volseg.load(tmp_path / "many.nii.gz", frame=1).array, voxels)
    assert "--frame 0 to 2" in refusal(tmp_path / "many.nii.gz")
    assert "no frame 3" in refusal(tmp_path / "many.nii.gz", frame=3)


@pytest.mark.parametrize(("slope", "dtype"), [(1, np.int16), (0.5, np.float32)])
def test_scaled_values(tmp_path, voxels, slope, dtype):
    image = nib.Nifti1Image(voxels.T, affine_of())
    image.header.set_slope_inter(slope, -1024)
    nib.save(image, tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(
        volseg.load(tmp_path / "a.nii.gz").array, (voxels * float(slope) - 1024).astype(dtype), strict=True
    )


def test_nan_is_not_water(tmp_path, voxels):
    array = voxels - np.float32(1000)
    array[3], array[4, 0, 0] = np.nan, np.inf
    nib.save(nib.Nifti1Image(array.T, affine_of()), tmp_path / "a.nii")
    volume = volseg.load(tmp_path / "a.nii")
    assert (volume.array[3] == -1000).all()
    assert volume.array[4, 0, 0] == array[-1].max()
    assert "64 voxels are NaN" in volume.notes[0]


def test_the_named_file_is_read_and_not_its_unpacked_twin(tmp_path, voxels):
    nib.save(nib.Nifti1Image(voxels.T, affine_of()), tmp_path / "a.nii.gz")
    nib.save(nib.Nifti1Image(voxels.T * 0, affine_of()), tmp_path / "a.nii")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.nii.gz").array, voxels)


def test_compression_that_the_name_does_not_tell_or_in_parts(tmp_path, voxels):
    data = nib.Nifti1Image(voxels.T, affine_of()).to_bytes()
    parts = gzip.compress(data[:900]) + gzip.compress(data[900:])
    for name, content in {"a.nii": gzip.compress(data), "b.nii.gz": data, "c.nii.gz": parts}.items():
        (tmp_path / name).write_bytes(content)
        np.testing.assert_array_equal(volseg.load(tmp_path / name).array, voxels)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_header_that_claims_too_much(tmp_path, voxels, refusal, name):
    data = bytearray(nib.Nifti1Image(voxels.T, affine_of()).to_bytes())
    for size, cause in [(30000, "the limit is"), (1500, "cut off")]:
        struct.pack_into("<3h", data, 42, size, size, size)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
        assert cause in refusal(tmp_path / name)


def test_a_bare_array_has_no_voxel_size(tmp_path, voxels):
    nib.save(nib.Nifti1Image(voxels.T, np.eye(4)), tmp_path / "a.nii")
    assert not volseg.load(tmp_path / "a.nii").grid.spacing_known


@pytest.mark.parametrize(("pixdim", "size"), [((0, 0, 0), None), ((2, 2, 0), (2, 2, 2)), ((2, 2, np.nan), (2, 2, 2))])
@pytest.mark.parametrize("qform_code", [0, 1])
def test_a_size_that_is_not_known(tmp_path, voxels, pixdim, size, qform_code):
    data = bytearray(nib.Nifti1Image(voxels.T, None).to_bytes())
    struct.pack_into("<3f", data, 80, *pixdim)
    struct.pack_into("<h", data, 252, qform_code)
    (tmp_path / "a.nii").write_bytes(data)
    volume = volseg.load(tmp_path / "a.nii")
    assert (volume.grid.spacing if volume.grid.spacing_known else None) == size
    assert "--spacing" in volume.notes[0]


def test_grey_saved_as_rgb(tmp_path, voxels):
    rgb = np.repeat(voxels.T.astype("u1")[..., None], 3, -1).copy().view([(name, "u1") for name in "RGB"])[..., 0]
    nib.save(nib.Nifti1Image(rgb, affine_of()), tmp_path / "a.nii")
    np.testing.assert_array_equal(volseg.load(tmp_path / "a.nii").array, voxels.astype("u1"))
