"""Fibres, tows and plates are followed along their direction, and parts that only look like them are left whole."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from volseg_samples import fibres

import volseg


@pytest.fixture(scope="module")
def felt():
    return fibres.simulate(21, side=100)


def _turned(seed, side):
    """Coordinates from the middle of a cube, in a frame that no face of a voxel lines up with."""
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    return np.tensordot(turn, np.indices((side,) * 3) - side / 2, 1)


def test_fibres_are_followed_through_their_crossings(felt, overlaps):
    result = volseg.segment(felt.volume)
    assert ndimage.label(felt.labels)[1] < len(felt) / 4
    assert (overlaps(felt.labels, result.labels) > 0.6).mean() > 0.85
    assert len(result) == pytest.approx(len(felt), rel=0.12)
    assert len(volseg.segment(felt.volume, weights=(1, 0, 1))) < 0.7 * len(felt)


def test_fibres_on_thick_slices(felt, overlaps):
    scan = felt.volume.array.reshape(50, 2, 100, 100).mean(axis=1)
    assert (overlaps(felt.labels[::2], volseg.segment(scan, spacing=(1, 1, 2)).labels) > 0.5).mean() > 0.7


@pytest.mark.slow
def test_fibres_on_disk_equal_those_in_memory(felt, tmp_path):
    on_disk = volseg.segment(felt.volume, scratch=tmp_path)
    assert np.array_equal(volseg.segment(felt.volume).labels, np.asarray(on_disk.labels))


def test_a_fibre_is_split_and_merged_without_a_change_to_the_others(felt):
    result = volseg.segment(felt.volume)
    inside = np.argwhere(ndimage.binary_erosion(result.labels == 3))
    split = result.split(*result.grid.to_points(inside[[len(inside) // 5, -len(inside) // 5]]))
    assert len(split) == len(result) + 1
    assert len(result.merge(1, 2)) == len(result) - 1


def test_tows_part_by_the_grain_of_their_texture(scanned, overlaps):
    rng, (z, y, x) = np.random.default_rng(0), np.indices((56, 70, 70))
    truth = np.where((z >= 4) & (z < 52), 1 + (z - 4) // 16, 0)
    grain = ndimage.gaussian_filter(rng.normal(size=(56, 70)), 0.7)
    texture = np.where(truth == 2, grain[z, y], grain[z, x]) / grain.std()
    result = volseg.segment(scanned(np.where(truth > 0, 170 + 25 * texture, 50), 0.6), kind="materials")
    assert overlaps(truth, result.labels).min() > 0.7


def test_plates_that_lean_on_one_another_come_apart(scanned, overlaps):
    rng, truth = np.random.default_rng(2), np.zeros((72,) * 3, np.uint8)
    ball = np.argwhere(np.ones((35,) * 3)) - 17
    for _ in range(40):
        normal = rng.normal([2, 0, 0])
        plate = ball[(abs(ball @ normal) < 2 * np.linalg.norm(normal)) & ((ball**2).sum(axis=1) < 17**2)]
        spots = rng.integers(-plate.min(axis=0), 72 - plate.max(axis=0), (400, 3))
        shared = (truth[tuple((spots[:, None] + plate[::13]).T)] > 0).mean(axis=0)
        if shared.min() < 0.03:
            voxels = plate + spots[np.where(shared < 0.03, shared, -1).argmax()]
            truth[tuple(voxels[truth[tuple(voxels.T)] == 0].T)] = truth.max() + 1
    assert ndimage.label(truth)[1] < truth.max() / 3
    assert (overlaps(truth, volseg.segment(scanned(40 + 120 * (truth > 0))).labels) > 0.7).mean() > 0.8


def _lattice(z, y, x):
    return np.hypot(*np.sort(abs(np.array([z, y, x]) % 22 - 11), axis=0)[:2]) < 2.6


def _foam(z, y, x):
    centres = np.indices((5, 5, 5)).reshape(3, -1).T * 26 + np.random.default_rng(0).uniform(-58, -46, (125, 3))
    gaps = KDTree(centres).query(np.stack([z, y, x], axis=-1), 3)[0]
    return gaps[..., 2] - gaps[..., 0] < 4.5


def _honeycomb(z, y, x):
    centres = np.indices((7, 7)).reshape(2, -1).T * 15 + np.random.default_rng(0).uniform(-49, -41, (49, 2))
    return np.diff(KDTree(centres).query(np.stack([y, x], axis=-1), 2)[0])[..., 0] < 3.5


PARTS = {
    "honeycomb": _honeycomb,
    "lattice": _lattice,
    "foam": _foam,
    "fins": lambda z, y, x: (x % 8 < 3.5) | (z < -17),
    "discs on a shaft": lambda z, y, x: np.hypot(y, x) < np.where(z % 11 < 4, 20, 7),
    "ribs": lambda z, y, x: (x % 19 < 3) | (y % 23 < 3) | (abs(z) < 1.5),
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", PARTS)
def test_the_struts_and_walls_of_one_part_stay_together(name, seed, scanned):
    axes = _turned(seed, 72)
    solid = PARTS[name](*axes) & (abs(axes).max(axis=0) < 23)
    result = volseg.segment(scanned(40 + 120 * solid, 0.7), kind="materials")
    assert result.structures[0].voxels > 0.9 * np.count_nonzero(result.labels)


def test_the_real_weave_has_its_tows_apart(real_data):
    voxels = np.array([structure.voxels for structure in volseg.segment(real_data / "scans/weave.nii.gz").structures])
    assert 10 <= len(voxels) <= 20 and voxels[0] < 0.2 * voxels.sum()


def test_a_distant_block_changes_no_fibre(felt, scanned):
    block = scanned(np.pad(np.full((80, 80, 20), 152), 10, constant_values=40), noise=5)
    alone, beside = (
        volseg.segment(scan).labels[..., :85]
        for scan in (felt.volume.array, np.concatenate([felt.volume.array, block], 2))
    )
    pairs, counts = np.unique([alone.ravel(), beside.ravel()], axis=1, return_counts=True)
    shared = pairs[:, (counts > 200) & pairs.all(axis=0)]
    assert min(map(len, map(set, shared))) >= 0.93 * shared.shape[1]
