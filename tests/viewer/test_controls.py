"""What the page asks for, with no browser: the pointer on the views, the table, and downloads."""

import io
import json
import zipfile
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import volseg
from volseg.render.display_options import DisplayOptions
from volseg.render.framing import Framing
from volseg.viewer import exporting
from volseg.viewer.controls import Controls
from volseg.viewer.session import Session
from volseg.workspace.parallel import in_background

SIZE = (360, 200)
"""At which the axial slice of the beads has five pixels to a voxel."""


@pytest.fixture
def controls_of():
    made = []

    def make(labelmap, opening=None):
        made.append(Controls(Session(labelmap), Framing(view="front"), opening))
        return made[-1]

    yield make
    for controls in made:
        controls.close()


@pytest.fixture
def controls(beads, controls_of):
    controls = controls_of(beads)
    controls.act("page", 0, 20)
    return controls


@pytest.fixture
def settled(opengl, until):
    def wait(controls, condition=lambda: True):
        until(
            lambda: controls.update() or (controls.views.viewport and controls.views.viewport.current and condition())
        )
        json.dumps([controls.state(), controls.description(), controls.stamps()], allow_nan=False)

    return wait


def pixel(x, y):
    return 5 * x + 2.5, 5 * y + 2.5


def picture(controls, view, size=SIZE):
    return Image.open(io.BytesIO(controls.frame(view, size, None)["picture"]))


def test_the_pointer_reads_selects_and_measures_on_a_slice(controls, beads):
    grey = str(beads.volume.array[20, 21, 39])
    assert controls.views.probe(0, SIZE, *pixel(39, 21)) == {
        "place": "39, 21, 20 mm",
        "grey": grey,
        "name": "structure 2",
    }
    controls.act("click", 0, SIZE, *pixel(39, 21), False)
    controls.act("click", 0, SIZE, *pixel(58, 20), True)
    assert controls.session.selected == (2, 3)
    controls.act("use", "ruler")
    controls.act("draw", 0, SIZE, [pixel(10, 10), pixel(13, 14)])
    marks = controls.frame(0, (720, 400), None)["marks"]
    assert marks["length"] == "5 mm"
    np.testing.assert_allclose([*marks["points"], marks["cross"]], [(105, 105), (135, 145), (585, 205)])


def test_a_slice_is_drawn_again_only_when_it_has_changed(controls):
    held = [controls.frame(axis, SIZE, None)["edition"] for axis in range(3)]
    controls.act("scroll", 1, SIZE, 0, 0, 1, False)
    assert [controls.frame(axis, SIZE, held[axis])["picture"] is not None for axis in range(3)] == [False, True, False]


@pytest.mark.parametrize("axis", range(3))
def test_a_stroke_lands_under_the_pointer_of_a_turned_and_zoomed_scan(beads, controls_of, axis):
    scan = sitk.GetImageFromArray(beads.volume.array)
    scan.SetSpacing((1, 1.5, 2))
    scan.SetDirection((0, 0.8, -0.6, 1, 0, 0, 0, 0.6, 0.8))
    controls = controls_of(volseg.segment(scan))
    controls.act("scroll", axis, SIZE, 170, 90, 5, True)
    controls.act("use", "paint")
    controls.act("draw", axis, SIZE, [(150, 60), (200, 60)])
    names = [controls.views.probe(axis, SIZE, *at)["name"] for at in ((150, 60), (175, 60), (175, 120))]
    assert [name == "part 1" for name in names] == [True, True, False]
    assert min(controls.session.labelmap.seeds.painted[0].shape) == 1


def test_the_3d_view_fits_any_size_and_takes_clicks_and_cuts(controls, settled, middle_of):
    settled(controls)
    for size in (SIZE, (300, 500)):
        image = picture(controls, "colour", size)
        assert image.size == size and all(middle_of(image, label) for label in (1, 2, 3))
    x, y = middle_of(image, 1)
    controls.act("click", "colour", size, x, y, False)
    assert controls.session.selected == (1,)
    controls.act("use", "cut")
    controls.act("draw", "colour", size, [(x - 30, y - 20), (x + 30, y - 20)])
    controls.act("accept")
    cap = np.argwhere(controls.session.labelmap.labels == controls.session.selected[0])
    assert 23 <= cap[:, 0].min() <= 27 and cap[:, 0].max() > 30
    assert np.ptp(np.asarray(picture(controls, "grey"))) > 100


def test_the_grey_scan_comes_first_and_the_labels_follow(beads, controls_of, settled, until):
    def opening(progress):
        progress("Climbing", 1, 4)
        go.wait()
        return beads, DisplayOptions(hide=3)

    go = Event()
    controls = controls_of(volseg.LabelMap(np.zeros_like(beads.labels), beads.grid, beads.volume), opening)
    until(lambda: controls.update() or controls.state()["progress"] == ("Climbing", 0.25))
    assert np.asarray(picture(controls, 0)).max() > 200
    go.set()
    settled(controls)
    assert (controls.state()["progress"], controls.state()["hidden"], controls.description()["count"]) == (None, 1, 3)


def test_another_box_keeps_the_corrections_and_can_be_undone(controls, settled):
    controls.act("rename", "kept", 2)
    controls.act("separate", "materials", [], [28, *[None] * 5])
    settled(controls, lambda: not controls.state()["progress"])
    assert [structure.name for structure in controls.session.labelmap.structures] == ["kept", "structure 2"]
    controls.act("separate", None, [], [900, 999, *[None] * 4])
    settled(controls, lambda: not controls.state()["progress"])
    assert "outside the scan" in controls.state()["message"]
    controls.act("undo")
    assert controls.description()["count"] == 3


@pytest.mark.parametrize(("colouring", "least"), [("volume", 3), ("thickness", 1000)])
def test_colours_by_a_measure_come_with_their_histogram(controls, settled, colouring, least):
    controls.act("colour_by", colouring)
    settled(controls, lambda: controls.state()["legend"])
    assert sum(count for _, count in controls.state()["legend"]["bars"]) >= least


def test_a_table_of_20_000_sorts_filters_and_selects(controls_of):
    sizes = np.arange(20_000) % 4 + 1
    labels = ((np.arange(20_000) + 1)[:, None] * (np.arange(4) < sizes[:, None])).reshape(40, 50, 40).astype(np.uint16)
    controls = controls_of(volseg.LabelMap(labels, volseg.Grid(labels.shape), names={7: "Côte 10", 9: "côte 2"}))

    def listed(first=0, count=3):
        return [row["label"] for row in controls.listing.rows(first, count, controls.colour_of)]

    controls.act("query", {"sort": "voxels", "descending": True})
    assert (listed(), listed(19_999)) == ([4, 8, 12], [19_997])
    controls.act("choose", 8)
    controls.act("step", 2, True)
    assert controls.session.selected == (8, 12, 16)
    controls.act("choose", 4, False, True)
    assert controls.session.selected == (8, 4)
    controls.act("query", {"high": 1})
    controls.act("choose_all")
    assert controls.session.selected == tuple(range(1, 20_000, 4))
    controls.act("query", {"high": None, "text": "CÔTE", "sort": "name", "descending": False})
    assert listed() == [9, 7]
    controls.act("remove")
    assert "not corrected" in controls.state()["message"]


def test_a_filter_passes_nothing_until_its_measure_is_known(controls, until):
    controls.act("query", {"measure": "volume", "high": 7000})
    assert controls.state()["listed"] == 0
    until(lambda: controls.listing.measure(start=True) or controls.state()["listed"])
    controls.act("choose_all")
    controls.act("remove")
    assert len(controls.session.labelmap) == 1


def test_every_download_is_written_and_leaves_nothing(beads):
    pytest.importorskip("zarr")
    offered = {extension for group in exporting.offered(beads).values() for extension in group}
    for extension in sorted(offered.difference(exporting.PICTURES)):
        name, content = exporting.export(beads, extension)
        assert name.startswith("volseg" + extension) and content
        assert zipfile.is_zipfile(io.BytesIO(content)) == (extension in (".zarr", ".stl"))
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("extension", exporting.PICTURES)
def test_a_picture_is_drawn_beside_the_page_and_not_on_its_thread(beads, extension, middle_of, tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    name, content = in_background(lambda: exporting.export(beads, extension, size=(200, 100), frames=3)).result()
    if extension == ".html":
        assert b"<table" in content
    elif extension == ".mp4":
        (tmp_path / name).write_bytes(content)
        assert ffmpeg.count_frames_and_secs(tmp_path / name)[0] == 3
    else:
        image = Image.open(io.BytesIO(content))
        assert image.format == Image.registered_extensions()[extension]
        assert getattr(image, "n_frames", 1) == (3 if extension == ".gif" else 1)
        assert middle_of(image.convert("RGB"), 1)


def test_no_writer_is_missing_from_the_downloads():
    from volseg.io.outputs import FORMATS

    offered = {FORMATS[e].writer for group in exporting.GROUPS.values() for e in group if e in FORMATS}
    assert offered == {kind.writer for kind in FORMATS.values()}


def test_the_3d_view_outlives_the_download_of_a_picture(controls, settled, middle_of):
    settled(controls)
    assert middle_of(picture(controls, "colour"), 1)
    _, content = exporting.export(controls.session.result, ".png", size=(200, 100), **vars(controls.session.display))
    assert middle_of(Image.open(io.BytesIO(content)), 1)
    assert middle_of(picture(controls, "colour", (300, 200)), 1)
