import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

import volseg
from volseg.cli.main import main
from volseg.cli.segment_options import COMPILING

SMALL = ("--size", "160x120")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def colours(three_beads):
    return volseg.segment(three_beads).colours[1:]


def render(*arguments):
    return CliRunner().invoke(main, ["render", *map(str, arguments)])


def render_headless(*arguments, **environment):
    kept = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "VTK_DEFAULT_OPENGL_WINDOW")}
    command = [sys.executable, "-m", "volseg", "render", *map(str, arguments)]
    return subprocess.run(command, env=kept | environment, capture_output=True, text=True, timeout=600, check=True)


@pytest.fixture
def seen(painted, colours):
    def find(path):
        with Image.open(path) as image:
            return [label for label, colour in enumerate(colours, 1) if painted(image, colour).sum() > 300]

    return find


def test_several_pictures_from_one_run(three_beads, seen):
    result = render(
        three_beads, "-o", "a.png", "--hide", "2", "--slices", "b.png", "--diagnostic", "c.png", "--size", "480x240"
    )
    assert result.exit_code == 0, result.output
    assert "3 structures" in result.output
    assert seen("a.png") == seen("b.png") == [1, 3]
    assert Image.open("c.png").size == (480, 240)


def test_a_label_file_is_drawn_with_no_scan_and_picked_by_name(three_beads, seen):
    volseg.segment(three_beads).rename(3, "small, round").save("labels.seg.nrrd")
    result = render("--labels", "labels.seg.nrrd", "--show", "small, round", "--show", "2", "-o", "a.png", *SMALL)
    assert result.exit_code == 0, result.output
    assert seen("a.png") == [2, 3]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_a_new_png_is_written_and_named(opengl, three_beads, tmp_path, seen):
    (tmp_path / "volseg.png").write_text("mine")
    result = render_headless(three_beads, *SMALL)
    assert result.stderr.removeprefix(f"{COMPILING}\n").splitlines()[1:] == [f"Wrote {tmp_path / 'volseg-2.png'}"]
    assert seen("volseg-2.png") == [1, 2, 3]
    assert (tmp_path / "volseg.png").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's OpenGL drivers")
def test_with_no_opengl_the_picture_is_drawn_and_the_viewer_says_what_it_lacks(three_beads, seen):
    hidden = {"VTK_DEFAULT_OPENGL_WINDOW": "vtkEGLRenderWindow", "__EGL_VENDOR_LIBRARY_FILENAMES": "none"}
    assert "libegl1" in render_headless(three_beads, "--web", *SMALL, **hidden).stderr
    assert seen("volseg.png") == [1, 2, 3]
    imports = render_headless(three_beads, "-o", "a.png", *SMALL, PYTHONPROFILEIMPORTTIME="1", **hidden).stderr
    assert "volseg.render.ray_casting" in imports and "vtk" not in imports and "numba" not in imports
    assert Path("a.png").read_bytes() == Path("volseg.png").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "a.tiff"], "extension"),
        (["-o", "a.png", "--slices", "a.png"], "one file"),
        (["-o", "a.png", "--web"], "--web"),
        (["--size", "big"], "WIDTHxHEIGHT"),
        (["--view", "1,2"], "no side"),
        (["--save-to", "labels.doc"], "extension"),
        (["--save-to", "sizes.csv"], "extension"),
        (["--labels", __file__, "--level", "1"], "--level"),
    ],
)
def test_a_bad_request_is_refused_before_the_scan_is_read(arguments, cause):
    result = render("missing.nii", *arguments)
    assert result.exit_code != 0
    assert cause in result.output
