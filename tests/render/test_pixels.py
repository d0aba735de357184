"""What the renderer puts on the screen."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from volseg import Grid, LabelMap

OBLIQUE = Rotation.from_euler("zyx", (25, -18, 140), degrees=True).as_matrix()
# A corner with arms of three lengths, to the left, the back and the top: no turn makes it its mirror image.
CORNER = ((-6, -4, -3, 4), (12, -4, -3, 4), (-6, 10, -3, 4), (-6, -4, 8, 4))
# What runs to the right of the picture and up it, as a person standing on that side would see.
SCREEN = {
    "front": ((1, 0, 0), (0, 0, 1)),
    "left": ((0, 1, 0), (0, 0, 1)),
    "top": ((-1, 0, 0), (0, -1, 0)),
}


def centred(direction, scale=1.0):
    shape, spacing = np.array((30, 44, 56)), np.array((0.9, 1.1, 1.6)) * scale
    return Grid(shape, spacing, -direction @ (spacing * shape[::-1] / 2), direction)


@pytest.mark.parametrize(
    ("direction", "view"),
    [
        (OBLIQUE, "front"),
        (OBLIQUE * (1, -1, 1), "front"),
        (OBLIQUE * (1, 1, -1), "left"),
        (np.eye(3)[:, [1, 0, 2]], "top"),
    ],
)
def test_a_chiral_oblique_scan_is_drawn_the_right_way_round(balls, picture, painted, direction, view):
    labelmap = balls(*CORNER, grid=centred(direction))
    pixels = picture(labelmap, view=view)
    expected = np.array(CORNER)[:, :3] @ np.transpose(SCREEN[view])
    masks = [painted(pixels, labelmap.colours[label]) for label in range(1, 5)]
    areas = np.array([mask.sum() for mask in masks])
    whole = areas > 0.7 * areas.max()  # one ball is behind another
    assert whole.sum() == 3
    seen = np.array([ndimage.center_of_mass(masks[k]) for k in np.flatnonzero(whole)])[:, ::-1] * (1, -1)
    seen, expected = seen - seen.mean(axis=0), expected[whole] - expected[whole].mean(axis=0)
    np.testing.assert_allclose(seen * np.linalg.norm(expected) / np.linalg.norm(seen), expected, atol=0.7)


def test_the_nearer_structure_hides_the_farther(balls, picture, painted):
    labelmap = balls((24, 10, 18, 8), (24, 30, 18, 6))
    assert painted(picture(labelmap, view="front"), labelmap.colours[2]).sum() == 0
    assert painted(picture(labelmap, view="back"), labelmap.colours[2]).sum() > 1000


@pytest.mark.parametrize("direction", [np.eye(3), OBLIQUE * (1, -1, 1)])
def test_light_falls_from_the_upper_left_however_the_scan_lies(balls, picture, direction):
    light = picture(balls((0, 0, 0, 14), grid=centred(direction))).sum(axis=-1).astype(float)
    row, column = np.unravel_index(ndimage.gaussian_filter(light, 4).argmax(), light.shape)
    assert 45 < row < 72
    assert 45 < column < 75


def test_a_render_holds_no_colour_that_belongs_to_no_label(balls, picture, painted):
    """Labels 1 and 5 touch, so interpolating numbers would paint 2, 3 and 4, and blending would paint a mixture."""
    labelmap = balls((17, 20, 18, 12), (4, 4, 4, 2), (44, 4, 4, 2), (4, 36, 4, 2), (31, 20, 18, 12))
    pixels = picture(labelmap, show=[1, 5], view="front", size=(320, 240))
    coloured = (np.ptp(pixels, axis=-1) > 15) & (pixels.max(axis=-1) < 255)  # a highlight's hue is cut off at white
    own = [painted(pixels, labelmap.colours[label]) for label in (1, 5)]
    assert min(mask.sum() for mask in own) > 15_000
    strange = coloured & ~own[0] & ~own[1]
    # Only the line where one is seen against the other may be smoothed, and it is nowhere three pixels wide.
    assert strange.sum() < 0.004 * coloured.sum()
    assert not ndimage.binary_erosion(strange, np.ones((3, 3))).any()


def test_a_housing_shows_what_is_inside_in_its_own_colour(balls, picture, painted):
    labelmap = balls((24, 20, 18, 16), (24, 20, 18, 6))
    pixels = picture(labelmap)
    assert painted(pixels, labelmap.colours[2]).sum() > 1500
    assert painted(pixels, labelmap.colours[1]).sum() > 8000
    assert painted(picture(labelmap, translucent=[]), labelmap.colours[2]).sum() == 0
    assert painted(picture(labelmap, translucent=[], clip="front", view="front"), labelmap.colours[2]).sum() > 1500


def test_flesh_is_faint_and_goes_when_structures_are_picked(balls, picture):
    class Limb(LabelMap):
        context = balls((24, 20, 18, 17)).labels > 0

    bone = balls((24, 20, 18, 6))
    limb = Limb(bone.labels, bone.grid, bone.volume)
    assert 4 < picture(limb)[80, 25].max() < 60
    np.testing.assert_array_equal(picture(limb, show=1, view="front"), picture(bone, view="front"))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-4, 1, 300])
def test_the_structures_fill_the_frame_at_any_voxel_size(balls, picture, scale):
    pixels = picture(balls((8 * scale, 0, 0, 9 * scale), grid=centred(np.eye(3), scale)), size=(200, 120))
    rows, columns = ndimage.find_objects((pixels.max(axis=-1) > 20).astype(int))[0]
    assert 0 < rows.start < 15
    assert 105 < rows.stop < 120
    assert abs(columns.start + columns.stop - 200) < 6


def test_thick_slices_leave_no_terraces(balls, picture, monkeypatch):
    """On a smooth ball the light falls steadily from its highlight; each terrace would be a rise."""
    ball = balls((32, 32, 33, 28), grid=Grid((21, 64, 64), (1, 1, 3.3)))

    def rises():
        line = picture(ball, view=(0, -1, 0.6)).sum(axis=-1)[16:144, 76:84].mean(axis=1)
        return (np.diff(line) * np.sign(np.arange(len(line) - 1) - line.argmax())).clip(0).sum() / line.max()

    smooth = rises()
    monkeypatch.setattr("volseg.render.layers.blur_for", lambda steps, _: np.full(3, 1.2 * steps.min()))
    assert smooth < 0.08 < 0.4 < rises()


def test_a_single_voxel_and_a_thin_sheet_are_seen(picture, painted):
    labels = np.zeros((30, 30, 30), np.uint8)
    labels[2:14, 15, 2:28], labels[24, 15, 15] = 1, 2
    labelmap = LabelMap(labels, Grid(labels.shape))
    pixels = picture(labelmap, view="front")
    assert painted(pixels, labelmap.colours[1]).sum() > 5000
    assert painted(pixels, labelmap.colours[2]).sum() > 20


def test_exploding_parts_what_touches(balls, picture):
    labelmap = balls((17, 20, 18, 10), (31, 20, 18, 10))
    assert ndimage.label(picture(labelmap, view="front", explode=0.6).max(axis=-1) > 20)[1] == 2


def test_the_scale_bar_has_the_length_that_it_says(balls, picture):
    """The ball is 25 mm across, and the longest round bar that fits is 10 mm."""
    pixels = picture(balls((24, 20, 18, 12.5)), scale_bar=True, size=(400, 200))
    ball = (np.ptp(pixels, axis=-1) > 20).sum(axis=1).max()
    bar = (pixels.min(axis=-1) > 220).sum(axis=1).max()
    assert bar / ball == pytest.approx(10 / 25, rel=0.04)


def test_a_scene_lies_among_the_users_own_meshes(opengl, balls, painted):
    import pyvista as pv

    from volseg.render.scene import Scene

    labelmap = balls((0, 0, 0, 8), grid=centred(OBLIQUE * (1, -1, 1)))
    plotter = pv.Plotter(off_screen=True, window_size=(120, 120))
    plotter.add_mesh(pv.Box((0, 12, -12, -10, -12, 12)), color="white")  # in front of the ball's left half
    scene = Scene(labelmap).add_to(plotter)
    plotter.view_xz()
    ball = painted(plotter.screenshot(), labelmap.colours[1], tolerance=12)
    assert ball.sum() > 200
    assert ball[:, 60:].sum() == 0
    scene.remove_from(plotter)
    assert len(plotter.actors) == 1
    plotter.close()
