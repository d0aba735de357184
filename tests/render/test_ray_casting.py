"""The short cuts of the ray caster change nothing that can be seen, and it draws what VTK does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from volseg import Grid, LabelMap
from volseg.render import ray_casting
from volseg.render.boxes import boxes_of
from volseg.render.camera import rotation_matrix


def blobs(seed, shape=(30, 41, 50)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return LabelMap(ndimage.label(field > np.quantile(field, 0.85))[0].astype(np.uint8), Grid(shape))


@pytest.mark.slow
@pytest.mark.parametrize("view", ["front", "top", (1, -2, 0.7), (-1, 1, -1)])
def test_leaps_and_sparse_rays_lose_nothing(picture, monkeypatch, view):
    options = {"labelmap": blobs(0), "view": view, "size": (301, 250), "translucent": [1, 3]}
    quick = picture(**options).astype(int)
    for name, value in {"LONGEST_LEAP": 0, "BEND": -1, "EDGE": -1}.items():
        monkeypatch.setattr(ray_casting, name, value)
    errors = np.abs(quick - picture(**options)).max(axis=-1)
    assert (quick.max(axis=-1) > 20).mean() > 0.15
    assert errors.mean() < 0.7
    assert not ndimage.binary_erosion(errors > 12, np.ones((2, 2))).any()


def test_a_picture_looks_like_the_scene_in_the_viewer(opengl, balls, picture):
    from volseg.render.scene import Scene, new_plotter

    labelmap = balls((12, 20, 18, 11), (36, 20, 18, 9))
    plotter = new_plotter((200, 120), (0, 0, 0), off_screen=True)
    Scene(labelmap, surfaces=True, translucent=[2]).add_to(plotter).aim(plotter, "front")
    theirs = plotter.screenshot().astype(int)
    plotter.close()
    assert theirs.mean() > 20
    assert np.abs(picture(labelmap, translucent=[2], view="front", size=(200, 120)) - theirs).mean() < 2


def test_a_map_paints_the_surface(balls, picture):
    pixels = picture(balls((14, 20, 18, 12), (38, 20, 18, 5)), colour_by="thickness", legend=False, view="front")
    _, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    assert (green > blue + 30)[:, :80].sum() > 3000 and (blue > green + 20)[:, 110:].sum() > 300


@given(st.integers(0, 1000), st.tuples(*[st.integers(1, 9)] * 3))
def test_boxes_are_those_of_scipy(seed, shape):
    rng = np.random.default_rng(seed)
    ranks = (rng.integers(6, size=shape) * (rng.random(shape) < 0.2)).astype(np.uint8)[::-1]
    for ours, theirs in zip(boxes_of(ranks), ndimage.find_objects(ranks), strict=True):
        assert ours == theirs if theirs else not ranks[ours].size


@given(st.tuples(*[st.floats(-4, 4)] * 3))
def test_rotations_are_those_of_scipy(vector):
    np.testing.assert_allclose(rotation_matrix(np.array(vector)), Rotation.from_rotvec(vector).as_matrix(), atol=1e-12)
