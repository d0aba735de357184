"""The views and their controls, drawn with no window."""

from contextlib import closing

import numpy as np
import pytest

import volseg
from volseg.render.framing import Framing
from volseg.viewer.canvas import Canvas
from volseg.viewer.controls import Controls
from volseg.viewer.session import Session
from volseg.viewer.tiles import Rect

AREA = Rect(0, 0, 420, 300)
VIEW_3D = (0, 0, 298, 300)
AXIAL = (360, 50)


@pytest.fixture
def controls(opengl, beads):
    with closing(Controls(Canvas(Session(beads), Framing(view="front", size=AREA.size), off_screen=True))) as controls:
        yield controls


@pytest.fixture
def display(controls, until):
    """Draw until the picture shows the session, and give it."""
    canvas = controls.canvas

    def step():
        if canvas.update(AREA):
            canvas.plotter.render_window.Render()
        return canvas.viewport.current

    return lambda: until(step) and canvas.picture()


def click(canvas, x, y):
    canvas.press(x, y, "left", False)
    canvas.release()


def test_a_click_selects_measures_and_brings_the_slices_there(controls, display, middle_of, beads, until):
    click(controls.canvas, *middle_of(display().crop(VIEW_3D), 2))
    assert controls.session.selected == (2,)
    assert beads.labels[tuple(controls.canvas.centre)] == 2
    until(lambda: display() and len(controls.measures()[1]) > 1)
    assert ("volume (mm³)", f"{beads.structures[1].voxels:,}") in controls.measures()[1]
    click(controls.canvas, AXIAL[0] + 35, AXIAL[1])
    assert controls.session.selected == (3,)


def test_hide_isolate_fade_explode_and_cut(controls, display, painted, beads):
    def areas():
        return np.array([painted(display().crop(VIEW_3D), colour).sum() for colour in beads.colours[1:]])

    whole, brightness = areas(), np.mean(display().crop(VIEW_3D))
    controls.choose(1, adding=False)
    controls.push("Hide")
    assert (areas() > 500).tolist() == [False, True, True]
    controls.push("Isolate")
    assert (areas() > 500).tolist() == [True, False, False]
    assert areas()[0] > 3 * whole[0]  # it now fills the view
    controls.push("Show all")
    controls.push("Fade")
    assert np.mean(display().crop(VIEW_3D)) < 0.9 * brightness
    controls.push("Show all")
    controls.slide("Cut away", 0.9)
    assert areas()[2] < 0.2 * whole[2]
    controls.slide("Cut away", 0)
    controls.slide("Explode", 0.5)
    np.testing.assert_allclose(areas() / whole, 0.4, atol=0.12)  # further apart, so each is drawn smaller


def test_the_grey_view_follows_the_window_and_stays_when_turned(controls, display):
    def grey():
        pixels = np.array(display().crop(VIEW_3D))[:200]
        return ((np.ptp(pixels, axis=-1) < 6) & (pixels.min(axis=-1) > 60)).sum()

    assert grey() < 100
    controls.push("Grey")
    beside = grey()
    controls.push("Grey")
    assert grey() > 3 * beside > 3000
    controls.canvas.viewport.turn(10, 0)
    assert grey() > 3 * beside
    controls.slide("Grey level", 1)
    assert grey() < 100


def test_paging_a_slice_leaves_the_3d_view_undrawn_and_intact(controls, display, until):
    canvas = controls.canvas
    until(lambda: display() and canvas.viewport.scene is canvas.viewport.fine)
    before, height = display(), canvas.centre[0]
    canvas.scroll(*AXIAL, 1, shift=False)
    after = display()
    assert canvas.centre[0] == height + 1
    assert not canvas.plotter.renderer.GetDraw()
    assert after != before
    assert after.crop(VIEW_3D) == before.crop(VIEW_3D)


def test_the_volume_and_its_surfaces_look_alike(controls, display, until):
    viewport, pictures = controls.canvas.viewport, []
    for _ in range(2):
        old = viewport.fine
        controls.push("Volume")
        until(lambda old=old: display() and viewport.scene is viewport.fine is not old)
        pictures.append((viewport.scene.actors[0].GetClassName(), np.array(display(), float)))
    (kind_a, a), (kind_b, b) = pictures
    assert (kind_a == "vtkVolume") != (kind_b == "vtkVolume")
    assert np.abs(a - b).mean() < 4


def test_every_control_works_on_a_blank_label_file(opengl):
    blank = volseg.LabelMap(np.zeros((1, 4, 4), np.uint8), volseg.Grid((1, 4, 4)))
    with closing(Controls(Canvas(Session(blank), Framing(size=AREA.size), off_screen=True))) as controls:
        for button in controls.buttons():
            controls.push(button.name)
            controls.canvas.update(AREA)
            click(controls.canvas, 100, 100)
        assert [slider.name for slider in controls.sliders()] == ["Explode", "Cut away"]
        assert controls.title() == "0 structures"
