import gc
import subprocess
import sys

import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import volseg
from volseg.io.scans import as_volume

GRID = volseg.Grid((4, 5, 6), (0.5, 0.75, 2), (-5, 3, 1), (0, -1, 0, 1, 0, 0, 0, 0, 1))
VOXELS = np.arange(120, dtype="i2").reshape(GRID.shape)


def test_a_simpleitk_image_is_shared_and_kept_alive():
    image = GRID.to_sitk(VOXELS)
    volume = as_volume(image)
    assert np.shares_memory(volume.array, sitk.GetArrayViewFromImage(image))
    del image
    gc.collect()
    np.testing.assert_array_equal(volume.array, VOXELS)
    assert volume.grid == GRID


def test_point_scalars_are_shared():
    image = GRID.to_pyvista(other=VOXELS * 0, scan=VOXELS)
    image.set_active_scalars("scan")
    volume = as_volume(image)
    assert np.shares_memory(volume.array, image["scan"])
    assert volume.grid == GRID


def test_cell_scalars_lie_at_the_centres_of_cells():
    image = GRID.to_pyvista(points=VOXELS)
    image.offset = (2, 3, 4)
    image.cell_data["scan"] = np.arange(image.n_cells)
    image.set_active_scalars("scan")
    volume = as_volume(image)
    np.testing.assert_allclose(volume.grid.to_points([2, 1, 3]), image.cell_centers().points[volume.array[2, 1, 3]])


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (np.zeros((4, 4)), "2-D"),
        (np.zeros((0, 4, 4)), "empty"),
        (np.zeros((5, 5, 5, 5)), "5 time points"),
        (np.zeros((4, 4, 4), complex), "real numbers"),
        (sitk.Image([4, 4], sitk.sitkUInt8), "2-D"),
        (sitk.GetImageFromArray(np.random.default_rng(0).random((4, 4, 4, 3))), "several values"),
        (pv.Sphere(), "regular grid"),
        (pv.ImageData(dimensions=(3, 3, 3)), "no point or cell array"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_scan(scan, cause):
    with pytest.raises(volseg.VolsegError, match=cause):
        as_volume(scan)


@pytest.mark.parametrize("spacing", [(1, 2), 0, (1, -1, 1), np.nan, "wide"])
def test_a_bad_spacing(spacing):
    with pytest.raises(volseg.VolsegError, match="spacing must be"):
        as_volume(VOXELS, spacing=spacing)


def test_spacing_is_x_first_and_replaces_what_was_known():
    assert not as_volume(VOXELS).grid.spacing_known
    for scan in (VOXELS, volseg.Volume(VOXELS, GRID)):
        volume = as_volume(scan, spacing=(1, 2, 3))
        assert (volume.grid.steps.tolist(), volume.grid.spacing_known) == ([3, 2, 1], True)
        assert np.shares_memory(volume.array, VOXELS)


@given(
    arrays.arrays(
        arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes(),
        arrays.array_shapes(min_dims=3, max_dims=3),
    ),
    st.permutations(range(3)),
)
def test_any_array_comes_out_native_and_finite_and_is_not_changed(array, order):
    array = array.transpose(order)[::-1]
    before, result = array.tobytes(), as_volume(array).array
    assert result.dtype.isnative
    assert result.flags.c_contiguous
    assert np.isfinite(result).all()
    assert array.tobytes() == before
    kept = (array >= 0) & (array.astype(float) < 1e29)  # from 1e30, a value stands for no data
    np.testing.assert_array_equal(result[kept], array[kept])


def _round_scan(padding, air, body):
    radius = np.hypot(*(np.indices((64, 64)) - 31.5))
    plane = np.select([radius > 32, radius > 20], [padding, air], body)
    noise = np.random.default_rng(0).integers(-20, 20, (8, 64, 64))
    return (plane + noise * (radius <= 32)).astype("i2"), radius > 32


@pytest.mark.parametrize("padding", [-2048, -3024, -32768])
def test_padding_becomes_air_in_a_copy(padding):
    scan, outside = _round_scan(padding, -1000, 40)
    np.testing.assert_array_equal(as_volume(scan).array, np.where(outside, -1000, scan))
    assert scan.min() == padding


@pytest.mark.parametrize(("air", "body"), [(-20000, 9000), (-9000, -1000), (0, 500)])
def test_signed_values_that_are_not_hounsfield_units_are_kept(air, body):
    scan, _ = _round_scan(-32768, air, body)
    assert np.shares_memory(as_volume(scan).array, scan)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SLP", "IAR", "PIL"])
def test_cropped_and_reoriented_labels_are_put_back_on_the_scan(tmp_path, orientation):
    labels = np.zeros(GRID.shape, "f4")
    labels[1:3, 2:5, :4] = VOXELS[1:3, 2:5, :4]
    sitk.WriteImage(sitk.DICOMOrient(GRID.to_sitk(labels)[:4, 2:5, 1:3], orientation), tmp_path / "a.nii")
    labelmap = volseg.load_labels(tmp_path / "a.nii", volseg.Volume(VOXELS, GRID))
    np.testing.assert_array_equal(labelmap.labels, labels.astype("u1"), strict=True)
    assert labelmap.grid == GRID


def test_labels_that_say_nothing_of_their_place_take_the_scans(tmp_path):
    np.save(tmp_path / "a.npy", VOXELS)
    assert volseg.load_labels(tmp_path / "a.npy", volseg.Volume(VOXELS, GRID)).grid == GRID


@pytest.mark.parametrize(
    ("labels", "shift", "cause"),
    [
        (VOXELS - 1, 0, "no label map"),
        (VOXELS / 2, 0, "no label map"),
        (VOXELS, 0.3, "origin"),
        (VOXELS, 1.5, "origin"),
    ],
)
def test_what_is_no_label_map_of_this_scan(tmp_path, labels, shift, cause):
    image = GRID.to_sitk(labels)
    image.SetOrigin((-5 + shift, 3, 1))
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    with pytest.raises(volseg.VolsegError, match=f"a.nrrd: .*{cause}"):
        volseg.load_labels(tmp_path / "a.nrrd", volseg.Volume(VOXELS, GRID))


def test_a_plain_nifti_file_needs_no_other_library(tmp_path):
    sitk.WriteImage(GRID.to_sitk(VOXELS), tmp_path / "a.nii")
    script = "import sys, volseg; volseg.load_labels(sys.argv[1]).save(sys.argv[1] + '.gz'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.nii"], text=True).split()
    assert not {"SimpleITK", "nibabel", "pydicom", "tifffile", "PIL", "vtkmodules"} & set(modules)
