"""Artefacts are no materials, and the air round a specimen is no pore."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import volseg

SHAPE = (40, 128, 128)
Z, Y, X = np.indices(SHAPE, sparse=True)
RADIUS = np.hypot(Y - 63.5, X - 63.5) + 0 * Z


@pytest.fixture(scope="module")
def insert(scanned):
    """A light block with dense inserts at its middle and its edge."""
    truth = np.zeros(SHAPE, np.uint8)
    truth[4:-4, 14:114, 20:108] = 1
    truth[10:-10, 54:70, 50:66], truth[10:-10, 20:34, 26:42] = 2, 3
    return scanned(np.array([20, 120, 175, 175])[truth], noise=2), truth


def _rings(radius, seed):
    rng = np.random.default_rng(seed)
    depths = rng.normal(0, 18, 100) * (rng.random(100) < 0.3)
    return np.interp(radius, np.arange(100), depths)


def _segment(scan, **options):
    return volseg.segment(scan, kind="materials", **options)


def _said(result, word):
    return any(word in note for note in result.notes)


@pytest.mark.parametrize(("axis", "middle"), [(0, 63.5), (1, 64), (2, 63)])
def test_rings_round_any_axis_are_taken_out(axis, middle, insert, overlaps):
    scan, truth = insert
    result = _segment(np.moveaxis(scan + _rings(np.hypot(Y - middle, X - middle), axis), 0, axis))
    assert _said(result, "Ring") and len(result) == 3
    assert overlaps(np.moveaxis(truth, 0, axis), result.labels).min() > 0.9


@pytest.mark.parametrize("centre", [(58.3, 70.6), (30, 95), (5, 10), (-20, 64)])
def test_rings_off_the_middle_of_a_crop_are_taken_out(centre, insert, overlaps):
    scan, truth = insert
    result = _segment(scan + _rings(np.hypot(Y - centre[0], X - centre[1]) % 100, 3))
    assert _said(result, "Ring") and len(result) == 3
    assert overlaps(truth, result.labels).min() > 0.9


def _pack_in_a_tube(wall, thickness, lean, beads=True):
    """Beads on a grid that lie against a tube, which is off centre. Also the space inside the tube."""
    radius = np.hypot(Y - 60 - lean * Z, X - 66.2)
    solid = beads & (radius < 48) & ((Z % 13 - 6) ** 2 + (Y % 13 - 6) ** 2 + (X % 13 - 6) ** 2 < 6.6**2)
    return 20 + 100 * solid + wall * ((radius >= 48) & (radius < 48 + thickness)), radius < 48


@pytest.mark.parametrize(("wall", "thickness", "lean"), [(40, 6, 0), (100, 4, 0.1), (60, 1.5, 0), (30, 8, -0.1)])
def test_a_tube_is_no_structure_and_holds_the_only_pores(wall, thickness, lean, scanned):
    ideal, inside = _pack_in_a_tube(wall, thickness, lean)
    result = _segment(scan := scanned(ideal))
    beyond = ~ndimage.binary_dilation(inside, iterations=2)
    assert _said(result, "tube") and not result.labels[beyond].any()
    assert (result.labels[ideal * inside > 100] > 0).mean() > 0.93
    assert result.summary()["porosity"] == pytest.approx((ideal[inside] == 20).mean(), abs=0.04)
    assert not _segment(scan, material="dark").labels[beyond].any()
    assert _segment(scan, intensity=(35, 200)).labels[beyond].any()


SQUARE = np.maximum(abs(0.8 * Y + 0.6 * X - 89), abs(0.8 * X - 0.6 * Y - 12)) - 36 + 0 * Z
WRAPPING = RADIUS - 50 - 3 * np.sin(5 * np.arctan2(Y - 63.5, X - 63.5) + Z / 30)


@pytest.mark.parametrize("beyond", [SQUARE, WRAPPING], ids=["cell", "wrapping"])
def test_a_holder_that_is_not_round_is_left_out_round_a_pack_and_a_housing_is_kept(beyond, scanned):
    beads = (beyond < 0) & ((Z % 13 - 6) ** 2 + (Y % 13 - 6) ** 2 + (X % 13 - 6) ** 2 < 6.6**2)
    wall = 20 + 45 * ((beyond >= 0) & (beyond < 4))
    result = _segment(scanned(wall + 100 * beads))
    assert (result.labels[beyond > 2] > 0).mean() < 0.001 and (result.labels[beads] > 0).mean() > 0.9
    assert result.summary()["porosity"] == pytest.approx(1 - beads[beyond < 0].mean(), abs=0.04)
    assert not _said(_segment(scanned(wall + 100 * (RADIUS < 12))), "tube")


def test_a_tube_that_is_the_specimen_or_a_can_is_kept(scanned):
    empty, can = _pack_in_a_tube(100, 4, 0, beads=False)[0], _pack_in_a_tube(250, 3, 0)[0]
    ribbed = np.maximum(empty, 120 * ((abs(X - 66) < 2) & (abs(Y - 60) < 49)))
    short = np.where((Z > 5) & (Z < 34), _pack_in_a_tube(40, 6, 0)[0], 20)
    assert not any(_said(_segment(scanned(ideal)), "tube") for ideal in (empty, can, ribbed, short))


@pytest.mark.parametrize("gain", [0.6 + 0.4 * (RADIUS / 64) ** 2, 0.6 + 0.5 * X / 128], ids=["cupping", "ramp"])
def test_shading_is_evened(gain, insert, overlaps):
    scan, truth = insert
    result = _segment(20 + (scan - 20) * gain)
    assert _said(result, "Shading") and len(result) == 3
    assert overlaps(truth, result.labels).min() > 0.9


def test_a_clean_scan_is_left_alone(insert):
    assert not _said(_segment(insert[0]), "before materials")


def test_thin_tubes_round_the_axis_are_no_rings(scanned):
    result = _segment(scanned(20 + 100 * ((RADIUS % 7 < 3) & (RADIUS > 12) & (RADIUS < 60))))
    assert not _said(result, "Ring") and len(result) == 7


def test_two_materials_side_by_side_are_no_shading(scanned):
    result = _segment(scanned(20 + (RADIUS < 55) * np.where(X < 64, 100, 135), noise=2))
    assert not _said(result, "Shading") and len(result) == 2


def test_dark_fringes_do_not_make_the_air_a_material(scanned):
    rods = np.hypot(Y % 40 - 20, X % 40 - 20) + 0 * Z < 5
    contrast = rods - ndimage.gaussian_filter(1.0 * rods, 3)
    scan = scanned(60 + 30 * rods + 350 * contrast, noise=2).clip(0, 200)
    result = _segment(scan)
    assert _said(result, "fringes") and len(result) == 9
    assert (result.labels > 0).mean() == pytest.approx(rods.mean(), rel=0.25)


def test_a_pin_with_clearance_in_its_bore_has_no_fringe(scanned):
    ideal = np.select([RADIUS < 14, RADIUS < 18, RADIUS < 50], [220, 20, 90], 20)
    result = _segment(scanned(ideal))
    assert not _said(result, "fringes") and len(result) == 2


def test_a_porous_matrix_is_no_medium_round_its_specks(scanned, ball):
    ideal = np.full(SHAPE, 100)
    for y, x in np.ndindex(4, 4):
        ideal[ball(SHAPE, (20, 16 + 32 * y, 16 + 32 * x), 9 if y else 5)] = 20 if y else 180
    assert (_segment(scanned(ideal)).labels > 0).mean() > 0.9


def test_the_pores_of_a_core_are_without_the_air_round_it(scanned):
    solid = (Z % 12 - 5.5) ** 2 + (Y % 12 - 5.5) ** 2 + (X % 12 - 5.5) ** 2 < 6.4**2
    labelled = _segment(scanned(20 + 100 * (solid & (RADIUS < 50))), material="dark").labels > 0
    assert not labelled[RADIUS > 52].any()
    assert labelled[RADIUS < 44].mean() == pytest.approx(1 - solid[RADIUS < 44].mean(), abs=0.04)


def test_an_open_foam_has_one_pore_a_cell(scanned):
    centres = np.indices((5, 5, 5)).reshape(3, -1).T * 24 + np.random.default_rng(5).uniform(-5, 5, (125, 3))
    gaps = KDTree(centres).query(np.indices((96,) * 3).reshape(3, -1).T, 3)[0]
    struts = (gaps[:, 2] - gaps[:, 0] < 4.5).reshape((96,) * 3)
    labels = _segment(scanned(20 + 100 * struts), material="dark").labels
    whole = centres[((centres > 12) & (centres < 84)).all(axis=1)].astype(int)
    assert (labels > 0).mean() == pytest.approx(1 - struts.mean(), abs=0.04)
    assert len(set(labels[tuple(whole.T)])) == len(whole)
    assert int(labels.max()) == pytest.approx(len(centres), rel=0.15)


def test_the_voids_of_a_part_are_found_up_to_its_skin_and_the_border(scanned, ball):
    centres = [(20, 64, 64), (20, 64, 119), (0, 40, 40)]
    voids = np.any([ball(SHAPE, centre, 5) for centre in centres], axis=0)
    result = _segment(scanned(20 + 100 * ((RADIUS < 65) & ~voids)), material="dark")
    assert len(result) == 3 and all(result.labels[centre] for centre in centres)


@pytest.mark.slow
def test_corrections_on_disk_equal_those_in_memory(insert, tmp_path):
    scan = (insert[0] * (0.6 + 0.4 * (RADIUS / 64) ** 2) + _rings(RADIUS, 0)).astype(np.float32)
    in_memory, on_disk = _segment(scan), _segment(scan, scratch=tmp_path)
    assert _said(on_disk, "Ring") and _said(on_disk, "Shading")
    assert np.array_equal(in_memory.labels, np.asarray(on_disk.labels))
