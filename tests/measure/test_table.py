import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from volseg import Grid, LabelMap, VolsegError, Volume
from volseg.measure.gaps import _between_labels
from volseg.measure.table import combine

TURN = Rotation.from_euler("xyz", [20, 31, 47], degrees=True).as_matrix()
GRIDS = {
    "plain": ((1, 1, 1), np.eye(3)),
    "oblique and mirrored": ((0.8, 1, 1.1), Rotation.from_euler("z", 25, degrees=True).as_matrix() * (1, -1, 1)),
    "thick slices": ((1, 1, 3), np.eye(3)),
}


@pytest.fixture(params=GRIDS)
def space(request):
    """A grid 70 mm wide around the origin, and the point of each voxel."""
    spacing, direction = GRIDS[request.param]
    shape = tuple(round(70 / s) for s in spacing[::-1])
    grid = Grid(shape, spacing, direction @ np.full(3, -34.77), direction)
    return grid, grid.to_points(np.moveaxis(np.indices(shape), 0, -1))


def rows_of(labels, grid=None, scan=None):
    grid = grid or Grid(labels.shape)
    return LabelMap(labels.astype(np.uint8), grid, None if scan is None else Volume(scan, grid)).table().rows()


def xyz(row, name):
    return [row[f"{name}_{axis}"] for axis in "xyz"]


def ball(points, centre, radius):
    return np.linalg.norm(points - centre, axis=-1) < radius


def test_ball(space):
    grid, points = space
    (row,) = rows_of(ball(points, (3, -2, 5), 22), grid)
    assert row["volume"] == approx(4 / 3 * np.pi * 22**3, rel=0.005)
    assert row["surface_area"] == approx(4 * np.pi * 22**2, rel=0.035)
    assert row["sphericity"] == approx(1, abs=0.035)
    assert row["equivalent_diameter"] == approx(44, abs=0.1)
    assert xyz(row, "centroid") == approx([3, -2, 5], abs=0.05)
    assert xyz(row, "min") + xyz(row, "max") == approx([-19, -24, -17, 25, 20, 27], abs=0.75 * max(grid.spacing))
    assert (row["voids"], row["cut_by_border"], row["contacts"], row["nearest"], row["unit"]) == (0, False, 0, 0, "mm")
    assert np.isnan([row["nearest_gap"], row["intensity_mean"], row["survival"]]).all()


@pytest.mark.parametrize("turn", [np.eye(3), TURN])
def test_cube(space, turn):
    grid, points = space
    (row,) = rows_of((np.abs(points @ turn) < 18).all(axis=-1), grid)
    assert row["surface_area"] == approx(6 * 36**2, rel=0.035)
    assert row["sphericity"] == approx((np.pi / 6) ** (1 / 3), rel=0.035)


def test_principal_axes_of_an_ellipsoid(space):
    grid, points = space
    (row,) = rows_of(ball(points @ TURN / (30, 20, 10), 0, 1), grid)
    for name, length, direction in zip(("major", "middle", "minor"), (60, 40, 20), TURN.T, strict=True):
        assert row[f"{name}_length"] == approx(length, rel=0.02)
        assert abs(np.dot(xyz(row, name), direction)) == approx(1, abs=1e-3)


def test_contact_between_the_halves_of_a_ball(space):
    grid, points = space
    first, second = rows_of(ball(points, 0, 25) * (1 + 6 * (points @ TURN[0] > 0)), grid)
    assert first["contact_areas"] == {7: approx(np.pi * 25**2, rel=0.05)}
    assert second["contact_areas"] == {1: first["contact_area"]}
    assert (first["contacts"], first["nearest"], first["nearest_gap"], first["gaps"]) == (1, 7, 0, {7: 0})
    assert first["surface_area"] == approx(3 * np.pi * 25**2, rel=0.04)


def test_joint_space_between_balls(space):
    grid, points = space
    far = ball(points, 29 * TURN[1], 3)
    first, second, third = rows_of(ball(points, 15 * TURN[0], 12) + 2 * ball(points, -15 * TURN[0], 13) + 3 * far, grid)
    assert first["gaps"] == {2: approx(5, abs=max(grid.spacing))}
    assert (first["contacts"], second["gaps"]) == (0, {1: first["nearest_gap"]})
    assert (third["gaps"], third["nearest_gap"]) == ({}, approx(np.hypot(15, 29) - 16, abs=max(grid.spacing)))


@pytest.mark.parametrize("axis", range(3))
def test_a_gap_between_flat_faces_is_exact(axis):
    labels = np.moveaxis(np.repeat([1, 0, 2], [6, 2, 6])[:, None, None] * np.ones((14, 9, 9)), 0, axis)
    grid = Grid(labels.shape, (0.5, 0.7, 1.1))
    assert rows_of(labels, grid)[0]["nearest_gap"] == approx(2 * grid.steps[axis], abs=0.03)


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 14)] * 3), st.tuples(*[st.sampled_from([0.5, 1.0, 3.0])] * 3))
def test_gaps_are_within_a_voxel_of_those_found_by_trying_every_pair(seed, shape, steps):
    rng = np.random.default_rng(seed)
    labels = (rng.integers(1, 3, shape) * (rng.random(shape) < 0.01)).astype(np.uint8)
    a, b = (np.argwhere(labels == label) * steps for label in (1, 2))
    gaps = _between_labels(labels.astype(np.int32), np.array(steps)).values
    if len(a) and len(b):
        assert cdist(a, b).min() - max(steps) - 1e-9 <= gaps.item() < cdist(a, b).min()
    else:
        assert len(gaps) == 0


def test_the_nearest_structure_is_found_however_far():
    labels = np.zeros((1, 2, 1500))
    labels[0, 0, [0, 600, 1499]], labels[0, 1, 1499] = (1, 2, 3), 3
    assert [row["nearest_gap"] for row in rows_of(labels)] == [599, 599, 898]
    labels[0, 0, 600] = 0
    assert [row["nearest"] for row in rows_of(labels)] == [3, 1]


def test_voids():
    labels = np.ones((20, 20, 30))
    labels[:, :, 20:] = 2
    labels[2:4, 2:4, 2:4] = 0  # a pore
    labels[8:14, 8:14, 8:14], labels[8:10, 9:11, 9:11] = 0, 3  # a cavity with a grain on its floor
    labels[0:5, 15, 15] = 0  # a hole from outside
    labels[5, 5, 18:22] = 0  # a pocket between two structures
    rows = rows_of(labels, Grid(labels.shape, (1, 1, 2)))
    assert [(row["voids"], row["void_volume"]) for row in rows] == [(2, 2 * (8 + 216 - 8)), (0, 0), (0, 0)]
    assert [row["cut_by_border"] for row in rows] == [True, True, False]


def test_a_small_spread_on_a_large_offset():
    scan = 1e9 + np.array([[[-0.01, 0.01, 7.0]]])
    (row,) = rows_of(np.array([[[1, 1, 0]]]), scan=scan)
    assert (row["intensity_mean"], row["intensity_std"]) == (approx(1e9, abs=1e-4), approx(0.01, rel=1e-3))


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 20)] * 3))
def test_agrees_with_scikit_image_on_any_labels(seed, shape):
    rng = np.random.default_rng(seed)
    labels, scan = rng.choice([0, 2, 3, 200], shape), rng.integers(-1000, 1000, shape, np.int16)
    regionprops = pytest.importorskip("skimage.measure").regionprops
    rows, regions = rows_of(labels), regionprops(labels, scan)
    for row, grey, region in zip(rows, rows_of(labels, scan=scan), regions, strict=True):
        assert (row["label"], row["voxels"]) == (region.label, region.area)
        assert xyz(row, "centroid")[::-1] == approx(region.centroid)
        assert np.add(xyz(row, "min")[::-1] + xyz(row, "max")[::-1], 0.5) == approx(region.bbox)
        values = scan[labels == region.label]
        assert (grey["intensity_mean"], grey["intensity_std"]) == approx((values.mean(), values.std()))
        around = set(labels[ndimage.binary_dilation(labels == region.label)]) - {0, region.label}
        assert set(row["contact_areas"]) == around <= {other for other, gap in row["gaps"].items() if gap == 0}
        assert 0 <= row["contact_area"] <= row["surface_area"] + 1e-9


def test_measures_do_not_depend_on_how_the_array_is_laid_out():
    labels = ndimage.zoom(np.random.default_rng(0).integers(0, 4, (9, 5, 4)), 4, order=0)
    grid = Grid(labels.shape, (1, 2, 3))
    turned = Grid(labels.T.shape, (3, 2, 1), grid.to_points([0, 0, 15]), [0, 0, -1, 0, 1, 0, 1, 0, 0])
    for ours, theirs in zip(rows_of(labels, grid), rows_of(labels.T[::-1], turned), strict=True):
        for name in ("surface_area", "contact_areas", "centroid_x", "min_x", "max_z", "major_length", "major_z"):
            assert ours[name] == approx(theirs[name])


def test_lengths_are_in_voxels_when_the_spacing_is_unknown():
    (row,) = rows_of(np.ones((2, 3, 4)), Grid((2, 3, 4), spacing_known=False))
    assert (row["unit"], row["volume"]) == ("voxel", 24)


def test_data_frames_of_one_scan_and_of_several(monkeypatch):
    full, blank = (LabelMap(np.full((2, 2, 2), value, np.uint8), Grid((2, 2, 2))).table() for value in (4, 0))
    assert list(blank.to_pandas().columns) == list(full)
    frame = combine({"a": full, "b": blank, "c": full}).to_pandas()
    assert frame[["scan", "label", "volume"]].to_numpy().tolist() == [["a", 4, 8.0], ["c", 4, 8.0]]
    frame = full.to_pandas()
    frame.loc[0, "volume"] = 0
    assert full["volume"][0] == 8
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(VolsegError, match=r'the table extra: .*pip install .*"pandas>=[\d.]+"`$'):
        full.to_pandas()
