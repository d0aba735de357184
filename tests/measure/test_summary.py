import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

import volseg
from volseg import Grid, LabelMap, Volume


def summary(labels, scan=None):
    grid = Grid(labels.shape)
    return LabelMap(labels.astype(np.uint16), grid, None if scan is None else Volume(scan, grid)).summary()


def test_the_bore_of_a_part_is_no_pore_and_its_void_is_a_closed_one():
    labels = np.zeros((40, 60, 130))
    labels[5:35, 5:55, 5:125], labels[:, 20:40, 20:50], labels[15:25, 20:30, 90:100] = 1, 0, 0
    found, size = summary(labels), 30 * (50 * 120 - 20 * 30)
    assert (found["envelope_volume"], found["open_porosity"]) == approx((size, 0))
    assert found["porosity"] == found["closed_porosity"] == found["materials"]["pore"] == approx(1000 / size)


@pytest.mark.slow
@pytest.mark.parametrize("radius", [36, np.inf])
def test_a_porous_specimen_in_air_or_filling_the_scan(radius):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 100, 100)), 2.5)
    core = np.broadcast_to(np.hypot(*np.ogrid[-49.5:50, -49.5:50]) < radius, field.shape)
    found = summary((field > 0) & core)
    assert found["porosity"] == approx((field <= 0)[core].mean(), abs=0.02)
    assert found["closed_porosity"] < 0.01
    assert found["envelope_volume"] == approx(core.sum(), rel=0.04)


@pytest.mark.slow
def test_labelled_pores_give_the_same_porosity_as_the_labelled_solid():
    foam = volseg.load("sample:foam")
    solid, pores = (volseg.segment(foam, material=material) for material in ("bright", "dark"))
    assert summary(pores.labels, foam.array)["porosity"] == approx(solid.summary()["porosity"], abs=0.01)
    assert pores.summary()["porosity"] == approx(solid.summary()["porosity"])
    assert solid.summary()["porosity"] == approx(0.355, abs=0.01)  # as simulated


def test_small_pores_that_blur_shrinks_keep_their_volume():
    pores = np.linalg.norm(np.indices((60,) * 3) % 10 - 4.6, axis=0) < 2.8
    pores |= np.linalg.norm(np.indices((60,) * 3) - 29.6, axis=0) < 7  # one that shows the pores' own grey value
    scan = ndimage.gaussian_filter(1.0 - pores, 0.8) + np.random.default_rng(0).normal(0, 0.03, pores.shape)
    assert (scan < 0.5).mean() < 0.85 * pores.mean()
    assert summary(scan > 0.5, scan)["closed_porosity"] == approx(pores.mean(), rel=0.03)


def test_sizes_and_coordination_leave_out_what_is_cut():
    labels = np.zeros((12, 12, 40))
    for label, (start, side) in enumerate([(0, 3), (3, 2), (5, 4), (9, 4), (20, 10)], 1):
        labels[1 : 1 + side, 1 : 1 + side, start : start + side] = label
    found, ball = summary(labels), np.cbrt(6 / np.pi)
    assert (found["count"], found["whole"], found["mean_coordination"]) == (5, 4, 5 / 4)
    assert [found[f"d{percent}_by_number"] / ball for percent in (10, 50, 90)] == approx([2, 4, 10])
    assert [found[f"d{percent}_by_volume"] / ball for percent in (10, 50, 90)] == approx([4, 10, 10])


def test_a_box_or_a_mask_cuts_as_the_border_does(three_beads):
    mask = np.broadcast_to(np.arange(72) < 60, (40, 40, 72))
    for narrowed in ({"box": (0, 60, 0, 40, 0, 40)}, {"mask": mask}):
        assert volseg.segment(three_beads, **narrowed).table()["cut_by_border"].tolist() == [False, False, True]


def test_nothing_and_everything():
    assert np.isnan([summary(np.zeros((4, 5, 6)))[name] for name in ("porosity", "d50_by_volume")]).all()
    assert (summary(np.ones((4, 5, 6)))["porosity"], summary(np.ones((1, 1, 1)))["whole"]) == (0, 0)
