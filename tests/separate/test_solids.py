"""Scans of even materials: parts, grains and pores."""

import numpy as np
import pytest
from scipy import ndimage

import volseg
from volseg.evidence.even.end_slices import even_ends
from volseg.features.subsample import take_subsample
from volseg.workspace.blocks import Workspace


def test_touching_beads_that_a_threshold_fuses_come_apart(pack, overlaps):
    scan, truth = pack
    assert ndimage.label(scan > 100)[1] < truth.max() / 4
    result = volseg.segment(scan)
    assert len(result) == truth.max()
    assert overlaps(truth, result.labels).min() > 0.85


def test_every_part_of_the_simulated_engine(simulated_engine, overlaps):
    result = volseg.segment(simulated_engine.volume)
    assert len(result) == len(simulated_engine)
    assert overlaps(simulated_engine.labels, result.labels).min() > 0.6


def _rings_and_streaks(scan):
    y, x = np.ogrid[: scan.shape[1], : scan.shape[2]]
    rings = 12 * (np.hypot(y - 55, x - 55).astype(int) % 13 == 0)
    return scan + rings + 8 * np.sin(30 * np.arctan2(y - 20, x - 30))


def _thicker(values):
    return values.reshape(-1, 2, *values.shape[1:])


CHANGES = {
    "flipped": lambda scan, truth: (scan[::-1, :, ::-1], truth[::-1, :, ::-1], None),
    "axes swapped": lambda scan, truth: (scan.transpose(2, 0, 1), truth.transpose(2, 0, 1), None),
    "cropped": lambda scan, truth: (scan[:, 20:, :80], truth[:, 20:, :80], None),
    "rescaled": lambda scan, truth: (scan * 1e-4 - 7, truth, None),
    "tiny voxels": lambda scan, truth: (scan, truth, (1e-3,) * 3),
    "noisy": lambda scan, truth: (scan + np.random.default_rng(1).normal(0, 30, scan.shape), truth, None),
    "rings and streaks": lambda scan, truth: (_rings_and_streaks(scan), truth, None),
    "thicker slices": lambda scan, truth: (_thicker(scan).mean(axis=1), _thicker(truth)[:, 0], (1, 1, 2)),
    "finer voxels": lambda scan, truth: (ndimage.zoom(scan, 1.7, order=1), ndimage.zoom(truth, 1.7, order=0), None),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_the_result_holds_under(change, pack, overlaps):
    scan, truth, spacing = CHANGES[change](*pack)
    result = volseg.segment(scan, spacing=spacing)
    sizes = np.unique(truth, return_counts=True)[1][1:]
    assert overlaps(truth, result.labels)[sizes > 200].min() > 0.7  # a crop leaves slivers
    assert (sizes > 200).sum() <= len(result) <= len(sizes)


def test_rings_that_touch_side_by_side_come_apart_though_their_contact_is_no_neck(scanned, overlaps):
    z, y, x = np.ogrid[:24, :48, :88]
    truth = sum(
        k * (abs(np.hypot(y - 24, x - at) - 16.5) < 2.5) * (abs(z - 12) < 6) for k, at in ((1, 24.4), (2, 62.6))
    )
    result = volseg.segment(scanned(200 * (truth > 0)))
    assert len(result) == 2
    assert overlaps(truth, result.labels).min() > 0.85


@pytest.fixture(scope="module")
def assembly(scanned, ball):
    """A steel ball in the air and one in an alloy block, and the ideal materials."""
    shape = (44, 50, 90)
    ideal = np.zeros(shape, np.uint8)
    ideal[6:38, 8:42, 6:50] = 1
    ideal[ball(shape, (22, 25, 28), 9) | ball(shape, (22, 25, 70), 11)] = 2
    return scanned(np.array([10, 110, 250])[ideal], blur=1.1), ideal


def test_partial_volume_makes_no_shell_of_the_middle_material(assembly):
    scan, ideal = assembly
    result = volseg.segment(scan)
    np.testing.assert_allclose(result.material_levels, [10, 110, 250], atol=5)
    assert [s.material for s in result.structures] == ["material 1", "material 2", "material 2"]
    assert set(np.unique(result.labels[:, :, 55:])) == {0, 2}
    assert (result.materials[:, :, 55:] == 1).sum() < 0.02 * (ideal[:, :, 55:] == 2).sum()
    assert result.structures[1].voxels == pytest.approx((ideal[:, :, 55:] == 2).sum(), rel=0.06)


def test_over_bright_end_slices_are_no_part(assembly):
    scan = assembly[0][:, :41].copy()
    scan[:, -3:] = 10 + (scan[:, -3:] - 10) * 2.2
    result = volseg.segment(scan)
    assert len(result) == 3
    assert result.labels[22, -1, 10] == 1


def test_padding_round_the_field_of_view_is_no_material(pack):
    y, x = np.ogrid[-1:1:110j, -1:1:110j]
    result = volseg.segment(np.where(np.hypot(y, x) > 1, -200, pack[0]))
    np.testing.assert_allclose(result.material_levels, [40, 160], atol=6)
    assert result.structures[0].voxels < 12_000


def test_a_medium_that_surrounds_the_specimen_is_background(scanned, ball):
    shape = (50,) * 3
    result = volseg.segment(scanned(100 + 100 * ball(shape, (25,) * 3, 18) - 200 * ball(shape, (25,) * 3, 8)))
    assert [s.material for s in result.structures] == ["material 2"]


def test_specks_too_small_for_a_level_of_their_own_are_found(scanned):
    ideal = np.zeros((40,) * 3)
    ideal[10:13, 10:13, 10:13], ideal[28:32, 20:23, 25:28] = 300, 400
    assert len(volseg.segment(scanned(ideal, blur=1.2, noise=1), smallest=5)) == 2


@pytest.mark.parametrize("scan", [np.full((9, 9, 9), 7), np.random.default_rng(0).normal(100, 9, (50, 50, 50))])
def test_a_blank_scan_has_no_structures_and_says_so(scan):
    result = volseg.segment(scan)
    assert len(result) == 0
    assert not result.labels.any()
    assert "blank" in result.notes[0]


def test_the_dark_phase_gives_pores(pack, overlaps):
    scan, truth = pack
    assert len(volseg.segment(200 - scan)) == 1
    pores = volseg.segment(200 - scan, material="dark")
    assert len(pores) == truth.max()
    assert overlaps(truth, pores.labels).min() > 0.85


def test_material_range_mask_box_and_smallest_choose_what_is_separated(assembly):
    scan, ideal = assembly
    steel = volseg.segment(scan, material="bright")
    assert len(steel) == 2
    assert np.array_equal(volseg.segment(scan, material=2).labels, steel.labels)
    assert len(ranged := volseg.segment(scan, intensity=(180, np.inf))) == 2
    assert scan[ranged.labels > 0].min() > 150
    assert len(volseg.segment(scan, intensity=(60, 180))) == 1
    assert len(volseg.segment(scan, intensity=(900, 1000))) == 0
    assert len(volseg.segment(scan, smallest=4000)) == 2

    right = np.indices(ideal.shape)[2] >= 55
    masked = volseg.segment(scan, mask=right)
    assert len(masked) == 1
    boxed = volseg.segment(scan, spacing=(2, 2, 2), box=(110, 999, -9, 999, -9, 999))
    assert np.array_equal(boxed.labels, masked.labels)


def test_labels_by_material(assembly):
    result = volseg.segment(assembly[0], by="material")
    assert [s.name for s in result.structures] == ["material 1", "material 2"]
    assert np.array_equal(result.labels, result.materials)


def test_granules_cover_the_solid_and_the_level_sets_their_size(assembly):
    result = volseg.segment(assembly[0], method="granular")
    assert np.array_equal(result.labels > 0, result.materials > 0)
    assert len(result.at(level=-1)) > len(result) > len(result.at(level=2))
    assert len(result.at(structures=12)) == pytest.approx(12, abs=2)


@pytest.mark.parametrize("weights", [(0, 1, 1), (1, 0, 1), (1, 1, 0)], ids=["intensity", "gradient", "position"])
def test_each_feature_changes_the_result(weights, pack):
    full, without = volseg.segment(pack[0]), volseg.segment(pack[0], weights=weights)
    count = len(full) // 2
    assert not np.array_equal(full.at(structures=count).labels, without.at(structures=count).labels)


def test_the_gradient_parts_what_position_cannot(scanned):
    bar = np.zeros((24, 24, 60))
    bar[5:19, 5:19, 5:55] = 200
    bar[5:19, 5:19, 30] = 120  # a crack too fine to reach the threshold
    assert len(volseg.segment(scanned(bar))) == 2
    assert len(volseg.segment(scanned(bar), weights=(0, 0, 1))) == 1


def test_the_real_engine(real_data, overlaps):
    truth = volseg.load(real_data / "scans/engine.labels.nii.gz").array
    result = volseg.segment(real_data / "scans/engine.nii.gz")
    assert len(result) == 7
    assert overlaps(truth * (truth != 255), result.labels * (truth != 255)).min() > 0.6


def _profiles():
    z, y, x = np.indices((56, 50, 50)) - np.reshape([28, 25, 25], (3, 1, 1, 1))
    bar, radius = (abs(z) < 24) & (abs(y) < 20) & (abs(x) < 17), np.hypot(y, x)
    return {
        "I": bar & ((abs(y) > 14) | (abs(x) < 4)),
        "H": bar & ((abs(x) > 12) | (abs(y) < 3)),
        "T": bar & ((y > 13) | (abs(x) < 3)),
        "L": bar & ((y > 12) | (x > 10)),
        "cross": bar & ((abs(y) < 3) | (abs(x) < 3)),
        "tube": bar & (abs(radius - 14) < 2.5),
        "box section": bar & ((abs(y) > 14) | (abs(x) > 11)),
        "three rods": bar & ((radius < 5) | (np.hypot(z, y) < 5) | (np.hypot(z, x) < 5)),
        "spool": bar & ((radius < 6) | (abs(z) > 17) & (radius < 16)),
    }


@pytest.mark.parametrize("name", _profiles())
def test_a_plain_solid_is_one_structure(name, scanned):
    solid = _profiles()[name]
    assert len(volseg.segment(scanned(20 + 180.0 * solid, 0.7))) == len(volseg.segment(solid.astype("u1"))) == 1


@pytest.mark.parametrize("apart", [12, 16, 19])
def test_a_distant_pack_does_not_change_a_cut(apart, pack, scanned, ball):
    shape = (48, 110, 50)
    pair = scanned(40 + 120 * (ball(shape, (24, 40, 25), 10) | ball(shape, (24, 40 + apart, 25), 10)), noise=6)
    beside = volseg.segment(np.concatenate([pair, pack[0][..., :60]], axis=2))
    assert len(np.unique(beside.labels[..., :48])) - 1 == len(volseg.segment(pair))


@pytest.mark.parametrize("gap", [1, 1.5, 2, 2.5, 3])
def test_a_ring_between_two_shoulders_does_not_cut_its_shaft(gap, scanned):
    z, y, x = np.ogrid[-30:30:0.5, -24:24:0.5, -24:24:0.5]
    radius, along = np.hypot(y + 0.1, x + 0.2), abs(z + 0.2)
    shaft = (radius < 8.5) & (along < 26) | (radius < 19) & (along > 8) & (along < 16)
    ring = (radius > 8.9) & (radius < 15.5) & (along < 8 - gap)
    share = (shaft | ring).reshape(60, 2, 48, 2, 48, 2).mean(axis=(1, 3, 5))
    assert len(set(volseg.segment(scanned(20 + 180 * share, 0.55)).labels[6:54, 24, 24])) == 1


@pytest.mark.parametrize(("flat", "thickness"), [(True, 1), (True, 1.5), (True, 3), (False, 2.5), (False, 4)])
def test_a_thin_plate_or_fibre_keeps_its_volume(flat, thickness, scanned):
    offsets, axis = np.moveaxis(np.indices((40, 40, 40)) - 19.7, 0, -1), np.array([0.5, 0.8, 0.33])
    along = abs(offsets @ axis) / np.linalg.norm(axis)
    aside = np.sqrt(((offsets**2).sum(axis=-1) - along**2).clip(0))
    across, extent = (along, aside) if flat else (aside, along)
    thin = (thickness / 2 + 0.5 - across).clip(0, 1) * (extent < 16)
    ideal = np.concatenate([thin, abs(offsets).max(axis=-1) < 12], axis=2)  # a block shows the material's level
    labels = volseg.segment(scanned(40 + 120 * ideal), kind="materials").labels[..., :40]
    assert len(np.unique(labels)) == 2
    assert np.count_nonzero(labels) == pytest.approx(thin.sum(), rel=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_cropping_away_the_far_side_of_a_pack_changes_no_cut(seed, pack):
    rng = np.random.default_rng(seed)
    scan = np.rot90(pack[0], seed, (1, 2))
    whole, cropped = (volseg.segment(each).labels[..., :35] for each in (scan, scan[..., : rng.integers(65, 90)]))
    pairs, counts = np.unique([whole.ravel(), cropped.ravel()], axis=1, return_counts=True)
    shared = pairs[:, (counts > 30) & pairs.all(axis=0)]
    assert len(set(shared[0])) == len(set(shared[1])) == shared.shape[1] > 10


@pytest.mark.parametrize("end", [np.s_[-3:], np.s_[:, :2], np.s_[..., -4:]])
def test_sampling_again_only_at_an_evened_end_gives_the_same_samples(end):
    scan = np.random.default_rng(0).normal(1000, 20, (99, 100, 101)).astype("f4")
    scan[end] *= 2
    volume, workspace = volseg.Volume(scan, volseg.Grid(scan.shape)), Workspace()
    evened = even_ends(volume, first := take_subsample(volume, 0.6, workspace), np.array([0, 1000]), workspace)
    again, anew = (take_subsample(evened, 0.6, workspace, before) for before in (first, None))
    assert again.intensity.max() < 1200 < first.intensity.max()
    np.testing.assert_equal(tuple(again), tuple(anew))
