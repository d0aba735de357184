"""Seeds in no structure, under evidence that knows only bone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import volseg
from volseg import Seed, Seeds
from volseg.evidence import Cues, Material, Prior

Z, Y, X = np.ogrid[:44, :44, :80]


def ball(x, radius):
    return (X - x) ** 2 + (Y - 22) ** 2 + (Z - 22) ** 2 < radius**2


def separated(picture, bone, noise=4):
    class Bone:
        materials, prior = (Material("other", -1000, structure=False), Material("bone", 20)), Prior(contrast=np.inf)

        def __init__(self, volume, workspace):
            self.volume = volume

        def cues(self, box, wanted):
            return Cues(bone[box].view(np.uint8))

    scan = ndimage.gaussian_filter(picture.astype(float), 0.6) + np.random.default_rng(0).normal(0, noise, bone.shape)
    return volseg.segment(scan, evidence=Bone)


def taken(result, *xs):
    seeded = result.with_seeds(Seeds(tuple(Seed("mine", (x, 22, 22)) for x in xs)))
    return seeded.labels == seeded.select("mine")[0]


def likeness(a, b):
    return (a & b).sum() / (a | b).sum()


@settings(max_examples=6)
@given(st.sampled_from([20, 160, 250]), st.integers(46, 58), st.sampled_from([0, 4]))
def test_a_seed_takes_its_tissue_whether_darker_or_brighter(level, x, noise):
    bone, body = ball(24, 16), ball(52, 13) & ~ball(24, 16)
    assert likeness(taken(separated(np.select([bone, body], [300, level], 100), bone, noise), x), body) > 0.85


@pytest.mark.parametrize("x", [40, 41])
def test_a_seed_in_a_thin_layer_leaves_the_bone_under_it_alone(x):
    bone, layer = ball(24, 16), ball(24, 19.5) & ~ball(24, 16) & (X > 30)
    mine = taken(separated(np.select([bone, layer], [20, 200], 60), bone), x)
    assert not (mine & bone).any()
    assert likeness(mine, layer) > 0.6


def test_a_seed_in_the_blur_of_a_bone_names_it():
    bone = ball(24, 16)
    assert taken(separated(np.where(bone, 300, 100), bone), 40)[bone].all()


@pytest.mark.parametrize("xs", [(6, 50, 55), (50, 6, 55), (50, 55, 6)])
def test_a_click_that_slips_does_not_decide_the_tissue(xs):
    body = ball(52, 13)
    assert likeness(taken(separated(np.where(body, 200, 100), np.zeros_like(body)), *xs), body) > 0.85


def test_a_claim_stops_at_a_neck():
    first, second = ball(24, 13), ball(48, 13)
    mine = taken(separated(np.where(first | second, 200, 100), np.zeros_like(first)), 24)
    assert likeness(mine, first) > 0.85


@pytest.mark.parametrize(("level", "grows"), [(300, True), (200, False), (100, False)])
def test_a_further_seed_adds_only_the_same_tissue(level, grows):
    bone, missed = ball(20, 12), ball(56, 10)
    mine = taken(separated(np.select([bone, missed], [300, level], 100), bone), 20, 56)
    assert likeness(mine, bone | missed & grows) > 0.9
