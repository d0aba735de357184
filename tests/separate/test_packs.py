"""A pack comes apart into its grains, and a lattice stays in one piece."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import volseg

SHAPE = (72, 72, 72)
PLACES = np.moveaxis(np.indices(SHAPE), 0, -1)


def _body_centred(random):
    offsets = abs((PLACES + random.uniform(0, 20, 3)) % 20 - 10)
    return (offsets**2).sum(axis=-1) - offsets.sum(axis=-1) ** 2 / 3 < 2.6**2


def _balls_on_sticks(random):
    offsets = np.sort(abs((PLACES + random.uniform(0, 20, 3)) % 20 - 10))
    return (np.hypot(offsets[..., 0], offsets[..., 1]) < 2) | ((offsets**2).sum(axis=-1) < 25)


def _trabeculae(random):
    a, b = (ndimage.gaussian_filter(random.normal(size=SHAPE), (6, 4, 4)) for _ in range(2))
    return np.hypot(a / a.std(), 0.6 * b / b.std()) < 0.5


@pytest.mark.parametrize("seed", [21, 22])
@pytest.mark.parametrize("network", [_body_centred, _balls_on_sticks, _trabeculae])
def test_a_connected_network_is_one_structure(network, seed, scanned):
    pieces = ndimage.label(network(np.random.default_rng(seed)))[0]
    solid = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    result = volseg.segment(scanned(40 + 120 * solid), kind="materials")
    assert result.structures[0].voxels > 0.98 * np.count_nonzero(result.labels)


def _pressed_beads(seed, step, radius):
    random = np.random.default_rng(seed)
    centres = (np.argwhere(np.ones((72 // step - 1,) * 3)) + 1.0) * step
    distances, nearest = KDTree(centres + random.uniform(-0.1, 0.1, centres.shape) * step).query(PLACES)
    return (nearest + 1) * (distances < radius), random


def test_a_pack_in_heavy_noise_is_no_lump(scanned, overlaps):
    truth, _ = _pressed_beads(21, 12, 7)
    labels = volseg.segment(scanned(40 + 120 * (truth > 0), noise=45), kind="materials").labels
    assert (overlaps(truth, labels) > 0.6).mean() > 0.85


def test_small_grains_of_several_materials_are_one_pack(scanned, overlaps):
    truth, random = _pressed_beads(22, 10, 5.5)
    result = volseg.segment(scanned(np.r_[40, random.choice([110, 170, 250], truth.max())][truth]), kind="materials")
    assert (overlaps(truth, result.labels) > 0.6).mean() > 0.85
