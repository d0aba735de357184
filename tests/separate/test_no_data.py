"""Values that are no measurement steer nothing."""

import numpy as np
import pytest
from scipy import ndimage

import volseg


def outside(scan, radius):
    y, x = np.ogrid[-1 : 1 : scan.shape[1] * 1j, -1 : 1 : scan.shape[2] * 1j]
    return np.broadcast_to(np.hypot(y, x) > radius, scan.shape)


@pytest.fixture(scope="module")
def beads(pack):
    return pack[0][8:40], pack[1][8:40]


@pytest.mark.parametrize(
    "fill, radius", [(0, 1), (0, 1.15), (-9999, 1.2), (np.nan, 1), (np.finfo("f4").min, 1.1), (65535, 1), (100, 1)]
)
def test_a_fill_round_the_field_of_view_is_no_material(fill, radius, beads):
    scan, truth = beads
    filled = outside(scan, radius)
    result = volseg.segment(np.where(filled, np.float32(fill), scan))
    np.testing.assert_allclose(result.material_levels, [40, 160], atol=6)
    assert np.count_nonzero(result.labels) == pytest.approx(np.count_nonzero(truth[~filled]), rel=0.06)
    assert "no data" in result.notes[0]


def test_no_data_is_no_pore(beads):
    filled = outside(beads[0], 1)
    pores = volseg.segment(np.where(filled, 0, 200 - beads[0]), material="dark")
    assert len(pores) > 20
    assert not pores.labels[filled].any()


@pytest.fixture(scope="module")
def parts(scanned, ball):
    ideal = np.zeros((40, 40, 60), np.uint8)
    ideal[8:32, 8:32, 8:52] = 1
    ideal[ball(ideal.shape, (20, 20, 30), 7)] = 2
    return scanned(np.array([10, 110, 250])[ideal]), ideal


@pytest.mark.parametrize(
    "change",
    [
        lambda scan, ideal: (scan - 14).clip(0).round(),
        lambda scan, ideal: (scan - 30).clip(0),
        lambda scan, ideal: np.where(ideal > 0, scan, 0),
        lambda scan, ideal: np.where(ideal > 0, scan, -9999),
        lambda scan, ideal: np.where(ndimage.binary_dilation(ideal > 0, iterations=6), scan, -200),
        lambda scan, ideal: np.pad(scan, 6, constant_values=-200),
    ],
    ids=["mostly clipped", "clipped", "masked", "masked with a fill", "masked widely", "padded"],
)
def test_a_clipped_or_masked_background_loses_no_part(change, parts):
    result = volseg.segment(change(*parts))
    assert [s.voxels for s in result.structures] == pytest.approx(np.bincount(parts[1].ravel())[1:], rel=0.1)


def test_one_material_with_nothing_round_it_is_a_structure(ball):
    solid = ball((30,) * 3, (15,) * 3, 10)
    result = volseg.segment(solid * np.random.default_rng(0).normal(100, 3, solid.shape))
    assert [s.voxels for s in result.structures] == pytest.approx([solid.sum()], rel=0.1)


def test_saturated_and_dead_voxels_change_nothing_in_memory_or_on_disk(parts, tmp_path):
    scan = np.where(outside(parts[0], 1.3), -999, parts[0]).astype("i2")
    expected = volseg.segment(scan).labels
    scan[3, 20, 20], scan[20, 20, 14], scan[35:37, 18:20, 30:32], scan[14, 14, 44] = 32767, 9000, 32767, -32768
    result = volseg.segment(scan)
    assert "11 saturated" in result.notes[0]
    assert np.mean(result.labels != expected) < 1e-4
    assert np.array_equal(volseg.segment(scan, scratch=tmp_path).labels.compute(), result.labels)


def test_a_small_dense_part_is_no_fault(scanned):
    ideal = np.zeros((50,) * 3)
    ideal[5:9, 5:9, 5:9], ideal[25:45, 15:45, 15:45] = 3000, 100
    assert not any("saturated" in note for note in volseg.segment(scanned(ideal, blur=0)).notes)


@pytest.mark.parametrize("values", [(0, 1, 1), (0, 255, 255), (-5.5, 3, 3), (0, 1, 2)])
def test_a_thresholded_scan_is_taken_voxel_for_voxel(values):
    parts = np.zeros((30, 40, 70), np.uint8)
    parts[5:25, 5:25, 5:25] = parts[10:14, 30:34, 10:14] = 1
    parts[20, 30, 5:65] = parts[5:25, 5:25, 40] = parts[10:12, 10:12, 45:68] = 2
    result = volseg.segment(np.array(values)[parts])
    assert np.array_equal(result.labels > 0, parts > 0)
    assert len(result) == 5
    assert result.material_levels.tolist() == sorted(set(values))


def test_a_medium_stays_the_background_in_a_padded_scan(ball, scanned):
    shape = (48, 48, 48)
    scan = scanned(100 + 100 * ball(shape, (24, 24, 24), 14) - 170 * ball(shape, (24, 24, 24), 6))
    assert np.array_equal(volseg.segment(np.pad(scan, 6)).labels[6:-6, 6:-6, 6:-6], volseg.segment(scan).labels)
