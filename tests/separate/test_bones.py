"""Calibrated CT of a body."""

import numpy as np
import pytest
from scipy import ndimage

import volseg
from volseg.evidence.ct.bones import water_level
from volseg.features.subsample import take_subsample
from volseg.workspace.blocks import Workspace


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


def _with_implant(scan, truth, spacing):
    centre = np.unravel_index(ndimage.distance_transform_edt(truth == 2).argmax(), truth.shape)
    z, y, x = (axis - at for axis, at in zip(np.indices(scan.shape, sparse=True), centre, strict=True))
    streaks = 300 * np.sin(9 * np.arctan2(y, x)) * np.exp(-np.hypot(y, x) / 20) * (abs(z) < 6)
    return np.where((np.hypot(y, x) < 4) & (abs(z) < 6), 3071, scan + streaks), truth, spacing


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
    "a metal implant": _with_implant,
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_bones_hold_under(change, simulated_knee, overlaps):
    knee = simulated_knee
    scan, truth, spacing = CHANGES[change](knee.volume.array, knee.labels, np.array(knee.grid.spacing))
    result = volseg.segment(scan, spacing=spacing)
    assert len(result) == 4
    assert overlaps(truth, result.labels).min() > 0.75


@pytest.mark.parametrize("air, solid, noise", [(0, 600, 70), (200, 1060, 40), (-1000, 30, 15), (30, 1060, 40)])
def test_other_scans_with_the_values_of_flesh_are_not_taken_for_a_body(air, solid, noise, pack, scanned):
    ideal = np.where(pack[1] > 0, solid, air) + 1500 * (pack[1] == 1)
    volume = volseg.Volume(scanned(ideal, noise=noise), volseg.Grid(ideal.shape))
    assert water_level(take_subsample(volume, 0.6, Workspace()), None) is None


@pytest.mark.parametrize("name", ["knee_a", "knee_b", "hip"])
def test_real_joints(name, real_data, overlaps):
    truth = volseg.load(real_data / f"scans/{name}.labels.nii.gz").array
    labels = volseg.segment(real_data / f"scans/{name}.nii.gz").labels
    assert overlaps(truth * (truth != 255), labels * (truth != 255)).min() > 0.8


def test_the_brain_in_a_small_skull_is_no_marrow(scanned, ball):
    shape, centre = (100,) * 3, (50,) * 3
    layers = [ball(shape, centre, radius) for radius in (36, 40, 44, 47)]
    result = volseg.segment(scanned(np.select(layers, [35, 1200, -100, 50], -1000), 0.6, 8), spacing=(1, 1, 1))
    assert len(result) == 1
    assert not result.labels[ball(shape, centre, 33)].any()
