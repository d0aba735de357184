"""The brush, hints and cuts, and the seeds files that replay them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import volseg
from volseg import VolsegError
from volseg.core.paint import Paint

Z, Y, X = np.ogrid[:40, :40, :72]
RELEASED = """{"version": 1, "level": -0.5, "scan": {"size": [72, 40, 40], "spacing": [1.0, 1.0, 1.0]}, "points": [
  {"name": "pair é", "at": [16.0, 20.0, 20.0]},
  {"name": "pair é", "at": [39.0, 20.0, 20.0]},
  {"name": "background", "at": [58.0, 20.0, 20.0]}
]}
"""
"""As volseg 0.1.0 wrote it."""


@pytest.fixture(scope="module")
def beads(three_beads):
    return volseg.segment(three_beads)


def mask_of(result, name):
    return result.labels == result.select(name)[0]


def ball(x, y, z, radius):
    return (X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2 <= radius**2


@given(st.integers(0, 10**6))
def test_runs_hold_any_voxels(seed):
    random = np.random.default_rng(seed)
    voxels = np.unique(random.integers(0, random.integers(1, 6, 3), (random.integers(1, 60), 3)), axis=0) + 7
    np.testing.assert_array_equal(Paint.of("a", voxels).voxels(), voxels)


def test_paint_stays_exactly_as_painted_at_every_level(beads):
    result = beads.paint(3, (27, 20, 20), 6).paint(0, (16, 20, 20), 3).paint("dot", (4, 4, 4), 2)
    for level in (*beads.level_range, 0):
        other = result.at(level=level)
        assert mask_of(other, "part 1")[ball(27, 20, 20, 6)].all()
        assert not other.labels[ball(16, 20, 20, 3)].any()
        np.testing.assert_array_equal(mask_of(other, "dot"), ball(4, 4, 4, 2))
        sizes = [structure.voxels for structure in other.structures]
        assert sizes == np.bincount(other.labels.ravel())[1:].tolist() == sorted(sizes, reverse=True)


def test_the_brush_is_round_in_millimetres_and_keeps_to_its_slice(beads):
    scan = sitk.GetImageFromArray(beads.volume.array)
    scan.SetSpacing((0.5, 1, 2))
    scan.SetDirection((0, 0, 1, -1, 0, 0, 0, 1, 0))
    result = volseg.segment(scan)
    ends = result.grid.to_points([(3, 20, 20), (3, 20, 50)])
    voxels = np.argwhere(mask_of(result.paint("line", ends, 4, normal=(1, 0, 0)), "line"))
    assert (voxels.min(axis=0).tolist(), voxels.max(axis=0).tolist()) == ([3, 16, 12], [3, 24, 58])


def test_a_cut_follows_its_plane_and_each_part_is_a_structure_of_its_own(beads):
    result = beads.rename(1, "big").cut("big", (0, 0, 24.5), (0, 0, 1), "cap")
    cap = (beads.labels == 1) & (Z > 24)
    for other in (result, result.at(level=-2), result.remove("big"), result.merge("big", 2)):
        np.testing.assert_array_equal(mask_of(other, "cap"), cap)
    np.testing.assert_array_equal(result.merge("big", "cap").labels, beads.labels)
    with pytest.raises(VolsegError, match="does not cross"):
        beads.cut(1, (50, 0, 0), (1, 0, 0))


@pytest.mark.parametrize("all_paint", [False, True])
def test_a_painted_structure_splits_at_its_neck(beads, all_paint):
    fused = beads.merge(1, 2, name="both").paint("both", (39, 20, 32), 3)
    if all_paint:
        fused = fused.cut("both", (0, 20.5, 0), (0, 1, 0), "half").merge("both", "half", name="both")
    parts = fused.split((16, 20, 31), (31, 20, 20), names=("a", "b"))
    assert mask_of(parts, "b")[ball(39, 20, 32, 3)].all()
    assert (mask_of(parts, "a") ^ (beads.labels == 1)).sum() < 150
    np.testing.assert_array_equal(parts.labels > 0, fused.labels > 0)


def test_a_hint_fills_a_missing_corner_and_takes_off_a_leak(beads):
    whole = beads.rename(1, "big")
    mended = whole.paint(0, (8, 20, 20), 7).paint("big", (8, 20, 20), 2, normal=(0, 0, 1), hint=True)
    assert (mask_of(mended, "big") ^ mask_of(whole, "big")).sum() < 0.15 * (
        ball(8, 20, 20, 7) & (beads.labels > 0)
    ).sum()

    leak = ball(6, 8, 8, 9) & (beads.labels == 0)
    leaking = whole._painted(Paint.of("big", np.argwhere(leak)))
    mended = leaking.paint(0, (5, 7, 7), 2, normal=(0, 0, 1), hint=True)
    assert (mask_of(mended, "big") ^ mask_of(whole, "big")).sum() < 0.05 * leak.sum()


def test_a_hint_takes_a_body_that_was_missed_and_stops_at_its_edge():
    body, faint = ball(20, 20, 20, 12), ball(45, 20, 20, 7)
    scan = ndimage.gaussian_filter(200.0 * body + 60 * faint, 0.8) + np.random.default_rng(0).normal(0, 4, body.shape)
    result = volseg.segment(scan, intensity=(130, np.inf)).paint("faint", (44, 21, 20), 2, (0, 0, 1), hint=True)
    assert (mask_of(result, "faint") ^ faint).sum() < 0.2 * faint.sum()


@pytest.fixture(scope="module")
def edited(beads):
    return beads.paint(2, [(30, 8, 20), (44, 8, 20)], 3).cut(1, (16, 20, 20), (1, 1, 0)).paint(0, (58, 20, 20), 4)


def test_version_2_replays_in_memory_on_disk_and_on_a_flipped_scan(edited, three_beads, tmp_path):
    edited.seeds.save(path := tmp_path / "seeds.json")
    assert json.loads(path.read_text())["version"] == 2
    again = volseg.segment(three_beads, seeds=path)
    assert (again.seeds, again.structures) == (edited.seeds, edited.structures)
    np.testing.assert_array_equal(again.labels, edited.labels)
    flipped = volseg.segment(sitk.ReadImage(three_beads)[::-1], seeds=path)
    assert (flipped.labels[..., ::-1] != edited.labels).sum() < 30
    with pytest.raises(VolsegError, match="voxels that this scan lacks"):
        volseg.segment(sitk.ReadImage(three_beads)[:60], seeds=path)
    pytest.importorskip("zarr")
    np.testing.assert_array_equal(volseg.segment(three_beads, seeds=path, scratch=tmp_path).labels, edited.labels)


def test_a_file_of_the_first_release_opens_and_points_alone_stay_version_1(three_beads, tmp_path):
    (path := tmp_path / "seeds.json").write_text(RELEASED)
    result = volseg.segment(three_beads, seeds=path)
    assert (result.level, [structure.name for structure in result.structures]) == (-0.5, ["pair é"])
    result.seeds.save(path)
    assert path.read_text() == RELEASED


def test_saved_colours_hold_for_just_that_result(beads, three_beads, tmp_path):
    colours = tuple((structure.voxels, f"#0{k}0000") for k, structure in enumerate(beads.structures))
    replace(beads.seeds, colours=colours).save(path := tmp_path / "seeds.json")
    result = volseg.segment(three_beads, seeds=path)
    assert result.colours[1:, 0].tolist() == [0, 1, 2]
    assert result.remove(3).colours[1:].max(axis=1).min() > 100


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"name": " "}, "needs a name"),
        ({"corner": [1, -1, 1]}, "whole numbers"),
        ({"size": [10**9] * 3}, "outside the scan"),
        ({"runs": [0, 10**12]}, "fit its size"),
        ({"runs": "x"}, "runs"),
    ],
)
def test_bad_paint_is_named(edited, tmp_path, fault, words):
    edited.seeds.save(path := tmp_path / "seeds.json")
    document = json.loads(path.read_text())
    document["painted"][0] |= fault
    path.write_text(json.dumps(document))
    with pytest.raises(VolsegError, match=f"paint 1.*{words}"):
        edited.with_seeds(path)


@pytest.mark.parametrize(
    "arguments", [((500, 0, 0), 2), ((1, 2), 2), ((np.nan, 1, 1), 2), ((9, 9, 9), 0), ((9, 9, 9), 2, (0, 0, 0))]
)
def test_bad_strokes_are_refused(beads, arguments):
    with pytest.raises(VolsegError):
        beads.paint(1, *arguments)


def test_options_that_were_changed_are_replayed(beads, three_beads, tmp_path):
    boxed = beads.rename(2, "kept").with_options(kind="materials", material=("bright",), box=(28, 99, 0, 99, 0, 99))
    boxed.rename(2, "too").seeds.save(path := tmp_path / "seeds.json")
    again = volseg.segment(three_beads, seeds=path)
    assert ([structure.name for structure in again.structures], again.options) == (["kept", "too"], boxed.options)
    np.testing.assert_array_equal(again.labels, boxed.labels)
    assert len(again.with_options()) == 3
