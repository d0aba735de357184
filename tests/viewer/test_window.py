"""`volseg render` in a real window, with real clicks."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import ImageGrab

from volseg.viewer import panel

SIZE = (860, 640)
VIEW_3D = (panel.WIDTH, 0, 690, 500)


@pytest.fixture(scope="module")
def display(need):
    need(shutil.which("Xvfb") and shutil.which("xdotool"), "Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "{}x{}x24".format(*SIZE)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield ":" + server.stdout.readline().strip()
        server.terminate()


@pytest.fixture
def window(opengl, display, render_command, middle_of, until):
    environment = {**os.environ, "DISPLAY": display}
    environment.pop("VTK_DEFAULT_OPENGL_WINDOW", None)

    def do(*words):
        subprocess.run(["xdotool", *map(str, words)], env=environment, check=True)

    def find(label):
        assert process.poll() is None, process.stderr.read()
        place = middle_of(ImageGrab.grab(VIEW_3D, xdisplay=display), label)
        return place and (place[0] + panel.WIDTH, place[1])

    def click(place):
        do("mousemove", *place, "click", 1)

    command = [*render_command, "--size", "{}x{}".format(*SIZE)]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            until(lambda: find(3))
            yield SimpleNamespace(do=do, find=find, click=click, process=process)
        finally:
            process.kill()


def test_correct_by_clicking_and_save(window, until, replayed):
    first, second, third = map(window.find, (1, 2, 3))
    assert first[0] < second[0] < third[0]
    window.click((panel.WIDTH - panel.MARGIN - 6, panel.MARGIN + 21))  # the level slider's coarse end
    until(lambda: not window.find(3))
    window.do("key", "z")
    until(lambda: window.find(3))
    window.do("key", "m")
    window.click(first)
    window.click(second)
    until(lambda: not window.find(2))
    window.do("key", "n", "type", "quite big\r")
    window.do("key", "s")
    until(Path("volseg.labels.nii.gz").exists)
    window.do("mousemove", 450, 100, "mousedown", 1, "mousemove", 500, 100, "mousemove", 930, 100, "mouseup", 1)
    until(lambda: (small := window.find(3)) and small[0] < first[0] + 60)  # turned half round
    window.do("key", "q")
    assert window.process.wait(60) == 0
    assert window.process.stderr.read() == ""
    assert [structure.name for structure in replayed().structures] == ["quite big", "structure 2"]


def test_ctrl_c_keeps_unsaved_corrections(window, until):
    window.click(window.find(3))
    window.do("key", "x")
    until(lambda: not window.find(3))
    window.process.send_signal(signal.SIGINT)
    assert window.process.wait(60) == 0
    assert "volseg.unsaved.seeds.json" in window.process.stderr.read()
    assert "background" in Path("volseg.unsaved.seeds.json").read_text()


def test_it_ends_when_the_interactor_is_only_told_to_terminate(opengl, display, three_beads):
    """That is all that the close button does on macOS."""
    script = f"""
import volseg
from volseg.viewer.window import Window

step = Window.step
Window.step = lambda window: window._interactor.SetDone(True) or step(window)
print(len(volseg.segment({str(three_beads)!r}).plot()))
"""
    environment = {**os.environ, "DISPLAY": display}
    environment.pop("VTK_DEFAULT_OPENGL_WINDOW", None)
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=300).strip() == b"3"
