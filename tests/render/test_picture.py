"""The files that pictures are written to."""

import re

import numpy as np
import pytest
from PIL import Image, ImageSequence
from scipy import ndimage

from volseg import Grid, LabelMap, VolsegError, Volume
from volseg.render.display_options import DisplayOptions
from volseg.render.slices import Slices

PAIR = ((14, 20, 18, 9), (34, 20, 18, 6))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.pdf", {}, "extension"),
        ("a.gif", {"kind": "slices"}, "extension"),
        ("none/a.png", {}, "no folder"),
        ("a.png", {"view": "sideways"}, "front, back"),
        ("a.png", {"clip": (0, 0, 0)}, "no side"),
        ("a.png", {"size": (0, 100)}, "width and height"),
        ("a.png", {"background": "blurple"}, "no colour"),
        ("a.png", {"explode": float("nan")}, "explode"),
        ("a.png", {"show": "femur"}, "no structure 'femur'"),
        ("a.png", {"kind": "diagnostic"}, "label file"),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(balls, tmp_path, name, options, cause):
    with pytest.raises(VolsegError, match=cause):
        balls(*PAIR).plot(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_picture_never_replaces_a_slice_of_the_scan(balls, tmp_path):
    (source := tmp_path / "slice1.png").write_bytes(b"pixels")
    pair = balls(*PAIR)
    with pytest.raises(VolsegError, match="input"):
        LabelMap(pair.labels, pair.grid, Volume(pair.volume.array, pair.grid, files=(source,))).plot(source)
    assert source.read_bytes() == b"pixels"


def test_size_background_and_legend(balls, picture, painted):
    labelmap = balls(*PAIR, names={1: "$\\nonsense$ | <b>", 2: "x" * 5000})
    pixels = picture(labelmap, size=(301, 150), background="#ffffff", legend=True, axes=True)
    assert pixels.shape == (150, 301, 3)
    assert (pixels[0, 0] == 255).all()
    for colour in labelmap.colours[1:]:
        assert (pixels[:, 200:] == colour).all(axis=-1).sum() > 50
    alpha = picture(labelmap, background="transparent")[..., 3]
    assert (alpha.min(), alpha.max()) == (0, 255)


def test_nothing_to_show_gives_an_empty_picture(picture):
    blank = LabelMap(np.zeros((1, 5, 5), np.uint8), Grid((1, 5, 5)))
    assert picture(blank).max() == 0
    assert picture(blank, kind="slices", legend=True).shape == (160, 160, 3)


@pytest.mark.slow
def test_a_turntable_goes_round(balls, painted, tmp_path):
    labelmap = balls(*PAIR)
    with Image.open(
        labelmap.plot(tmp_path / "a.gif", frames=4, view="front", size=(120, 80), background="black")
    ) as gif:
        masks = [painted(frame.convert("RGB"), labelmap.colours[2], 12) for frame in ImageSequence.Iterator(gif)]
    assert len(masks) == 4
    assert ndimage.center_of_mass(masks[0])[1] > 75 > 45 > ndimage.center_of_mass(masks[2])[1]


@pytest.mark.slow
def test_an_mp4_can_be_played(balls, tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    about, *frames = ffmpeg.read_frames(str(balls(*PAIR).plot(tmp_path / "a.mp4", frames=6, size=(120, 80))))
    assert about["size"] == (120, 80)
    assert len(set(frames)) == 6


def test_the_report_stands_alone_and_keeps_names_as_text(balls, tmp_path):
    pair = balls(*PAIR)
    scan = Volume(pair.volume.array, pair.grid, notes=("Series of Jane Doe",), files=(tmp_path / "Jane Doe.nii",))
    LabelMap(pair.labels, pair.grid, scan, {1: "<script>alert(1)</script>", 2: "{rotule} é"}).plot(
        tmp_path / "a.html", size=(200, 150)
    )
    page = (tmp_path / "a.html").read_text("utf-8")
    assert page.count('src="data:image/') == page.count("src=") == 5
    words = re.sub(r'(src|data-picture)="[^"]*"|sha256-[^"]*|<script>\nconst table', "", page)
    assert "&lt;script&gt;alert(1)" in words
    assert "{rotule} é" in words
    assert f"{pair.structures[0].voxels:,}" in words
    assert not re.search("<script|https?:|Jane", words)


@pytest.mark.parametrize("direction", [np.eye(3), np.eye(3)[:, [2, 0, 1]] * (1, -1, 1)])
def test_slices_are_shown_as_radiologists_read_them(balls, painted, direction):
    """The ball is on the patient's left, at the front and high up."""
    spacing = np.array((1, 2, 0.5))
    grid = Grid((80, 20, 40), spacing, -direction @ (20, 20, 20), direction)
    labelmap = balls((10, -10, 10, 5), grid=grid)
    slices = Slices(labelmap, DisplayOptions())
    for axis, quadrant in enumerate([(50, 150), (50, 150), (50, 50)]):
        section = slices.section(axis, slices.grid.to_indices((10, -10, 10)), (200, 200))
        ball = painted(slices.draw(section, (0, 255)), labelmap.colours[1])
        np.testing.assert_allclose(ndimage.center_of_mass(ball), quadrant, atol=6)
        np.testing.assert_allclose(slices.grid.to_points(section.index_at(*quadrant[::-1])), (10, -10, 10), atol=1.2)


def test_the_sheet_of_slices_leaves_out_what_is_hidden(balls, picture, painted):
    labelmap = balls(*PAIR)
    pixels = picture(labelmap, kind="slices", hide=1, size=(500, 300))
    assert painted(pixels, labelmap.colours[2]).sum() > 1000
    assert painted(pixels, labelmap.colours[1]).sum() == 0
