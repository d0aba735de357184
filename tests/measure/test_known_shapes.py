"""The measures from grey values, on the scanned shapes of benchmarks/measure_errors.py."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

from volseg import Grid, LabelMap, Volume

SHAPES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/measure_errors.py"))
scanned, norm, both, SHARP, TURN = *map(SHAPES.get, ("scanned", "norm", "both")), (1, 0.8, 0.03), SHAPES["TURNS"][0]


@pytest.mark.parametrize(
    ("shape", "scanner", "most"),
    [
        ("ball", "sharp", {"%": 2, "mm": 0.6}),
        ("plate", "sharp", {"mm": 0.4}),
        ("tube", "3 mm slices", {"mm": 0.5}),
        ("rod", "labels", {"mm": 0.6}),
        ("lattice", "3 mm slices", {"points": 1}),
        ("fibre", "sharp", {"%": 4, "mm": 0.3}),
        ("fibre", "labels", {"%": 4, "mm": 0.4}),
        ("joint", "sharp", {"mm": 0.1}),
        ("joint", "soft, noisy", {"mm": 0.2}),
        ("joint", "3 mm slices", {"mm": 0.2}),
        ("contact", "sharp", {"%": 15, "mm2": 0, "mm": 0.6}),
        ("void", "sharp", {"%": 6, "mm": 0.3}),
        ("lattice", "sharp", {"points": 3}),
    ],
)
def test_errors_stay_small(shape, scanner, most):
    found = list(SHAPES["SHAPES"][shape](partial(scanned, scanner=SHAPES["SCANNERS"][scanner], turn=TURN)))
    for what, value, truth, unit in found:
        assert value == approx(truth, abs=most[unit] * (truth / 100 if unit == "%" else 1)), what


def test_a_contact_has_its_place_and_its_normal_on_a_turned_grid():
    pair = scanned(lambda u, v, w: [norm(u + s * 11, v, w) - 12 for s in (1, -1)], 54, SHARP, TURN)
    grid = Grid(pair.grid.shape, (0.5,) * 3, (4, 5, 6), (0, -1, 0, 1, 0, 0, 0, 0, 1))
    pair = LabelMap(pair.labels * 3, grid, Volume(pair.volume.array, grid))
    (contact,), (a, b) = pair.contacts().rows(), pair.table().rows()
    a, b, place = (np.array([row[f"centroid_{axis}"] for axis in "xyz"]) for row in (a, b, contact))
    assert (contact["label_a"], contact["label_b"], contact["area"]) == (3, 6, pair.table()["contact_area"][0])
    assert place == approx((a + b) / 2, abs=0.2)
    assert [contact[f"normal_{axis}"] for axis in "xyz"] == approx((b - a) / np.linalg.norm(b - a), abs=0.08)


@pytest.mark.parametrize("radius", [4, 10])
@pytest.mark.parametrize(("gap", "contacts"), [(0, 1), (0.5, 0)])
def test_hard_balls_touch_at_a_point(radius, gap, contacts):
    pair = scanned(lambda u, v, w: [norm(u + s * (radius + gap / 2), v, w) - radius for s in (1, -1)], 48, SHARP, TURN)
    assert len(areas := pair.contacts()["area"]) == contacts and (areas < 4).all()


def test_a_flanged_part_is_narrowest_along_its_axis():
    def part(u, v, w):
        return [np.minimum(both(norm(v, w) - 14, abs(u) - 21), both(norm(v, w) - 23, abs(u + 14) - 5))]

    assert scanned(part, 66, SHARP, TURN).table()["width"][0] == approx(42, abs=0.8)


def test_a_lesion_drawn_in_the_marrow_touches_its_bone_all_round():
    radii = norm(*np.indices((56,) * 3) - 27.3)
    scan = ndimage.gaussian_filter(np.digitize(radii, [21.5, 24]).choose([190.0, 1040, 40]), 0.7)
    scan += np.random.default_rng(0).normal(0, 25, scan.shape)
    table = LabelMap(
        np.digitize(radii, [8, 24]).choose([2, 1, 0]), grid := Grid(scan.shape), Volume(scan, grid)
    ).table()
    assert table["contact_area"] == approx(4 * np.pi * 64, rel=0.15) and table["joint_space"][0] == {2: 0}


def test_an_insert_of_another_material_touches_all_round():
    radii = norm(*np.indices((50,) * 3) - 24.3)
    labels = np.digitize(radii, [10, 20]).choose([2, 1, 0]).astype(np.uint8)
    scan = ndimage.gaussian_filter(labels.choose([0, 1000.0, 2500]), 0.9)
    scan += np.random.default_rng(0).normal(0, 30, scan.shape)
    table = LabelMap(labels, Grid(labels.shape), Volume(scan, Grid(labels.shape))).table()
    assert table["contact_area"] == approx(4 * np.pi * 100, rel=0.05)
    assert (table["joint_space"][0], table["voids"][0]) == ({2: 0}, 0)


def test_marrow_is_no_void_and_does_not_move_the_joint_surface():
    u, v, w = np.tensordot(TURN, np.indices((64,) * 3) - 31.6, 1)
    depth = -both(norm(u, v, w) - 28, 1.5 - abs(u))
    scan = 50 + 900 * np.clip(depth + 0.5, 0, 1) - 1000 * np.clip(depth - 2.5, 0, 1)
    scan = ndimage.gaussian_filter(scan, 0.6) + np.random.default_rng(0).normal(0, 15, scan.shape)
    labels, grid = ((depth > 0) * (1 + (u > 0))).astype(np.uint8), Grid(scan.shape)
    table = LabelMap(labels, grid, Volume(scan, grid)).table()
    assert table["joint_space"][0] == {2: approx(3, abs=0.25)}
    assert not table["voids"].any()


def test_dark_structures_are_measured_like_bright_ones():
    bright = scanned(lambda u, v, w: [both(norm(u, v, w) - 16, 1 + s * u) for s in (-1, 1)], 44, SHARP, TURN)
    dark = LabelMap(bright.labels, bright.grid, Volume(7 - 3 * bright.volume.array, bright.grid))
    for name in ("length", "width", "thickness_median", "nearest_gap"):
        assert dark.table()[name] == approx(bright.table()[name], abs=0.02)


def test_many_small_grains_of_three_materials_keep_their_sizes():
    rng, cells = np.random.default_rng(0), np.indices((84,) * 3) // 14
    grain, radii = np.ravel_multi_index(cells, (6,) * 3), rng.uniform(2.5, 5.5, 216)
    levels = np.r_[1.6, rng.choice([1, 0.75], 215)]
    outside = norm(*np.indices(grain.shape) - 14 * cells - rng.uniform(6, 7, (3, 216))[:, grain]) - radii[grain]
    scan = ndimage.gaussian_filter(np.clip(0.5 - outside, 0, 1) * levels[grain], 0.8) + rng.normal(0, 0.03, grain.shape)
    grains = LabelMap((scan > 0.4) * (outside < 1.5) * (grain + 1), Grid(scan.shape), Volume(scan, Grid(scan.shape)))
    assert len(np.unique(found := grains.measures.levels.sides[1:, 0])) < 80 and found == approx(levels, rel=0.12)
    for name, bias in (("thickness_median", 0.1), ("length", 0.5), ("width", 0.55)):
        errors = grains.table()[name] - 2 * radii
        assert abs(errors.mean()) < bias and errors.std() < 0.3, name


def test_thickness_percentiles_span_a_thin_and_a_thick_wall():
    step = lambda u, v, w: [both(abs(u) - np.where(v > -8, 2.5, 5), abs(v) - 24, abs(w) - 22)]  # noqa: E731
    (row,) = scanned(step, 72, SHARP, TURN).table().rows()
    assert (row["thickness_p5"], row["thickness_p95"]) == approx((5, 10), abs=0.5)
    assert np.isnan(row["fibre_length"])


@pytest.mark.parametrize("thickness", [2.5, 3, 4])
@pytest.mark.parametrize("beside", [0, 1])
def test_a_wall_that_never_reaches_its_grey_value_does_not_read_thick(thickness, beside):
    def solids(u, v, w):
        return [both(abs(u + 12) - thickness / 2, norm(v, w) - 19), *[norm(u - 10, v, w) - 12] * beside]

    assert scanned(solids, 54, SHARP, TURN).table()["thickness_median"][0] == approx(thickness, abs=0.3)


@pytest.mark.parametrize(("gap", "slices", "touch"), [(2, 4, False), (0, 4, True), (0, 1, True)])
def test_bones_touch_unless_thick_slices_merely_hide_their_joint(gap, slices, touch):
    """A head in a socket, with their labels grown until they meet where the slices are thick."""
    z, y, x = np.indices((64,) * 3) - 31.6
    depths = 16 - norm(z, y, x), -both(abs(norm(z, y, x) - 21 - gap) - 5, -z - 4)
    bone = sum(400 * np.clip(depth + 0.5, 0, 1) - 250 * np.clip(depth - 3.5, 0, 1) for depth in depths)
    scan, *depths = (a.reshape(-1, slices, 64, 64).mean(1) for a in (ndimage.gaussian_filter(bone, 0.6), *depths))
    scan += np.random.default_rng(0).normal(0, 8, scan.shape)
    labels = ((np.max(depths, 0) > 0) | (scan > 200)) * (np.argmax(depths, 0) + 1)
    grid = Grid(scan.shape, (1, 1, slices))
    bones = LabelMap(labels.astype(np.uint8), grid, Volume(scan, grid))
    assert len(bones.measures._undipped.keys) == 1
    assert bones.table()["contacts"].tolist() == [touch] * 2
    assert (bones.table()["nearest_gap"] == 0).all() == touch
