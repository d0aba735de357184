"""Bone in CT."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import volseg
from volseg.evidence.ct.calibration import calibrate
from volseg.evidence.ct.network import patient_axes
from volseg.features.resampling import resampled
from volseg.features.subsample import take_subsample
from volseg.workspace.blocks import Workspace, whole


@pytest.fixture(scope="module")
def bones(simulated_knee):
    return volseg.segment(simulated_knee.volume)


def test_each_bone_is_whole_with_its_marrow(simulated_knee, bones, overlaps):
    scan, truth = simulated_knee.volume.array, simulated_knee.labels
    assert (scan[truth > 0] < 100).mean() > 0.05
    assert [s.material for s in bones.structures] == ["bone"] * 4
    assert overlaps(truth, bones.labels).min() > 0.88


def test_flesh_is_context_and_no_structure(simulated_knee, bones):
    scan, outside = simulated_knee.volume.array, ~ndimage.binary_dilation(simulated_knee.labels, iterations=2)
    flesh = outside & (abs(scan) < 150)
    assert bones.material_names == ("air", "fat", "soft tissue", "bone")
    assert bones.context[flesh].mean() > 0.99
    assert not bones.context[scan < -900].any()
    assert (bones.labels[flesh] > 0).mean() < 1e-3


def _with_table(scan, truth, spacing):
    scan, truth = (np.pad(a, ((0, 0), (0, 40), (0, 0)), constant_values=v) for a, v in ((scan, -1000), (truth, 0)))
    scan[:, -24:-22], scan[:, -22:-8, 20:34], scan[:, -3:] = 500, 400, -2048
    return scan, truth, spacing


def _with_lookalikes(scan, truth, spacing):
    """A vessel full of contrast along the leg, and a ball of it, both as bright as spongy bone."""
    room = ndimage.distance_transform_edt((truth == 0) & (scan > -400))
    y, x = np.unravel_index(room.min(axis=0).argmax(), room.shape[1:])
    k, j, i = np.indices(scan.shape, sparse=True)
    filled = (np.hypot(j - y, i - x) < 4) | (np.hypot(np.hypot(j - y, i - x), k - 20) < 9)
    return scan + 260 * ndimage.gaussian_filter((filled & (room > 2)).astype("f4"), 0.8), truth, spacing


def _in_bytes(low, high):
    return lambda scan, truth, spacing: ((255 * (scan - low) / (high - low)).clip(0, 255).astype("u1"), truth, spacing)


def _dry(scan, truth, spacing):
    return 3000 + 20 * (scan - 70).clip(0) + np.random.default_rng(0).normal(0, 250, scan.shape), truth, spacing


def _thicker(scan, truth, spacing):
    slices = len(scan) // 3 * 3
    return scan[:slices].reshape(-1, 3, *scan.shape[1:]).mean(axis=1), truth[1:slices:3], spacing * (1, 1, 3)


CHANGES = {
    "flipped and swapped": lambda scan, truth, spacing: (scan[::-1].T, truth[::-1].T, spacing[::-1]),
    "cropped": lambda scan, truth, spacing: (scan[25:-25, :, 30:], truth[25:-25, :, 30:], spacing),
    "tiny voxels": lambda scan, truth, spacing: (scan, truth, spacing / 1000),
    "the scanner's offset": lambda scan, truth, spacing: (scan.clip(-1024) + 1024, truth, spacing),
    "noisy": lambda scan, truth, spacing: (scan + np.random.default_rng(0).normal(0, 45, scan.shape), truth, spacing),
    "finer voxels": lambda scan, truth, spacing: (
        scan.repeat(2, 1).repeat(2, 2),
        truth.repeat(2, 1).repeat(2, 2),
        spacing / (2, 2, 1),
    ),
    "thicker slices": _thicker,
    "table and padding": _with_table,
    "contrast in a vessel": _with_lookalikes,
    "eight bits": _in_bytes(-1000.0, 1800.0),
    "a bone window": _in_bytes(-450.0, 1050.0),
    "a window that clips most of the bone": _in_bytes(-200.0, 600.0),
    "no flesh": _dry,
    "the bones cut out into air": lambda scan, truth, spacing: (np.where(truth, scan, -1024), truth, spacing),
    "all but the bones masked": lambda scan, truth, spacing: (scan * (truth > 0), truth, spacing),
    "the air masked": lambda scan, truth, spacing: (scan * (scan > -400), truth, spacing),
    "no air": lambda scan, truth, spacing: (scan.clip(-130) * 0.7 + 500, truth, spacing),
    "no voxel size": lambda scan, truth, spacing: (scan, truth, None),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_bones_hold_under(change, simulated_knee, overlaps):
    knee = simulated_knee
    scan, truth, spacing = CHANGES[change](knee.volume.array, knee.labels, np.array(knee.grid.spacing))
    result = volseg.segment(scan, spacing=spacing)
    assert (result.kind, len(result)) == ("ct", 4)
    assert overlaps(truth, result.labels).min() > 0.75


EVEN_BONES = {
    "soft window": ("knee_b", _in_bytes(-160.0, 240.0)),
    "bone window": ("knee_a", _in_bytes(-450.0, 1050.0)),
    "dry shafts": ("knee_a", _dry),
    "a slab of shafts": ("legs", lambda scan, truth, spacing: (scan[150:190], truth[150:190], spacing)),
    "a slab of ankles": ("legs", lambda scan, truth, spacing: (scan[:26], truth[:26], spacing)),
}


@pytest.mark.parametrize("case", EVEN_BONES)
def test_real_bones_that_look_like_an_even_material_are_found(case, real_data, overlaps):
    name, change = EVEN_BONES[case]
    volume, labels = (volseg.load(real_data / "scans" / f"{name}{end}.nii.gz") for end in ("", ".labels"))
    scan, truth, spacing = change(volume.array, labels.array * (labels.array < 255), volume.grid.spacing)
    result = volseg.segment(scan, spacing=spacing)
    assert result.kind == "ct"
    assert overlaps(truth, result.labels).min() > 0.75


@pytest.mark.parametrize("axes", [(2, 0, 1), (1, 0, 2)], ids=["sagittal", "coronal"])
def test_a_scan_that_is_stored_in_another_plane_gives_the_same_bones(axes, simulated_knee, bones):
    scan, columns = simulated_knee.volume, 2 - np.array(axes[::-1])
    array = scan.array.transpose(axes)
    grid = volseg.Grid(array.shape, np.take(scan.grid.spacing, columns), direction=np.eye(3)[:, columns])
    labels = volseg.segment(volseg.Volume(array, grid)).labels
    assert (labels != bones.labels.transpose(axes)).sum() < 3e-3 * np.count_nonzero(labels)


@pytest.mark.parametrize("spacing", [(0.9, 0.9, 0.4), (0.7, 0.701, 0.7), (0.5, 0.5, 3)])
def test_axial_slices_are_read_as_such_however_thin(spacing):
    assert patient_axes(volseg.Grid((9, 9, 9), spacing)) == (0, 1, 2)


def test_an_implant_is_a_structure_of_its_own(simulated_knee, overlaps):
    scan, truth = simulated_knee.volume.array, simulated_knee.labels
    centre = np.unravel_index(ndimage.distance_transform_edt(truth == 2).argmax(), truth.shape)
    z, y, x = (axis - at for axis, at in zip(np.indices(scan.shape, sparse=True), centre, strict=True))
    streaks = 300 * np.sin(9 * np.arctan2(y, x)) * np.exp(-np.hypot(y, x) / 20) * (abs(z) < 6)
    implant = (np.hypot(y, x) < 4) & (abs(z) < 6)
    result = volseg.segment(np.where(implant, 3071, scan + streaks), spacing=simulated_knee.grid.spacing)
    assert [s.material for s in result.structures] == ["bone"] * 4 + ["metal"]
    assert overlaps(np.where(implant, 5, truth), result.labels).min() > 0.75


def test_a_displaced_fragment_is_a_structure_of_its_own(simulated_knee, overlaps):
    scan, truth = simulated_knee.volume.array.copy(), simulated_knee.labels.copy()
    shaft, end = truth[5].max(), 14
    outline = ndimage.binary_dilation(truth[:end] == shaft, iterations=2)
    moved = np.roll(outline, 4, axis=2)
    scan[:end] = np.where(moved, np.roll(scan[:end], 4, axis=2), np.where(outline, 45, scan[:end]))
    scan[end - 1][moved[-1]] = 45
    truth[:end] = np.where(np.roll(truth[:end], 4, axis=2) == shaft, 5, truth[:end] * ~outline)
    result = volseg.segment(scan, spacing=simulated_knee.grid.spacing)
    assert len(result) == 5
    assert overlaps(truth, result.labels).min() > 0.7


@settings(max_examples=8, deadline=None)
@given(gain=st.floats(1e-3, 1e3), offset=st.floats(-3000, 3000))
def test_the_hounsfield_scale_is_found_under_any_gain_and_offset(simulated_knee, gain, offset):
    volume = volseg.Volume((simulated_knee.volume.array + np.float32(offset)) * np.float32(gain), simulated_knee.grid)
    grey = calibrate(volume, take_subsample(volume, 0.6, Workspace()))
    assert grey.medium / gain - offset == pytest.approx(50, abs=70)
    assert grey.gain * gain == pytest.approx(1, rel=0.35)


@given(st.tuples(*[st.floats(0.2, 3.5)] * 3))
def test_resampling_gives_a_ramp_back_whatever_the_box(sizes):
    z, y, x = np.indices((20, 20, 20), dtype=np.float32)
    sizes, ramp = np.array(sizes), z + 2 * y - x
    inner = tuple(slice(int(4 / size) + 1, int(16 / size)) for size in sizes)
    k, j, i = ((axis + 0.5) * size - 0.5 for axis, size in zip(np.ogrid[inner], sizes, strict=True))
    np.testing.assert_allclose(resampled(ramp, inner, sizes), k + 2 * j - i, atol=0.4)
    everything = resampled(ramp, whole(np.ceil(20 / sizes).astype(int)), sizes)
    np.testing.assert_array_equal(resampled(ramp, inner, sizes), everything[inner])


@pytest.mark.parametrize("air, solid, noise", [(0, 600, 70), (200, 1060, 40), (-1000, 30, 15), (30, 1060, 40)])
def test_other_scans_with_the_values_of_flesh_are_not_taken_for_a_body(air, solid, noise, pack, scanned):
    ideal = np.where(pack[1] > 0, solid, air) + 1500 * (pack[1] == 1)
    assert volseg.segment(scanned(ideal, noise=noise), spacing=1).kind == "materials"


def test_the_brain_in_a_small_skull_is_no_marrow(scanned, ball):
    shape, centre = (100,) * 3, (50,) * 3
    layers = [ball(shape, centre, radius) for radius in (36, 40, 44, 47)]
    result = volseg.segment(scanned(np.select(layers, [35, 1200, -100, 50], -1000), 0.6, 8), spacing=(1, 1, 1))
    assert len(result) == 1
    assert not result.labels[ball(shape, centre, 33)].any()
