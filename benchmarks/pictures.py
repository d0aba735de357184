"""Time a first picture, the viewer's frame rate, and how soon its slider and clicks give new labels.

    python benchmarks/pictures.py [SCAN ...]

The default scans are the real engine and knee if VOLSEG_DATA is set, and else the samples. Everything is drawn off
screen, at the default sizes. Wall times mean something only on a quiet machine, so CPU times stand beside them.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import numpy as np

import volseg
from volseg.render.framing import Framing
from volseg.render.opengl import opengl
from volseg.viewer import canvas, panel
from volseg.viewer.controls import Controls
from volseg.viewer.session import Session
from volseg.viewer.tiles import Rect

AREA = Rect(0, 0, canvas.SIZE[0] - panel.WIDTH, canvas.SIZE[1] - panel.STATUS_HEIGHT)
FRAMES = 20


def timed(action: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    action()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def row(what: str, *times: tuple[float, float]) -> None:
    wall, cpu = np.median(times, axis=0)
    rate = f"  {1 / wall:.1f} a second" if "frame" in what else ""
    print(f"  {what:<52}{wall:7.2f} s{cpu:7.2f} CPU-s{rate}", flush=True)


def plain_pyvista(result: volseg.Segmentation, size: tuple[int, int]) -> None:
    """What a user would write without volseg's renderer."""
    import pyvista as pv

    with closing(pv.Plotter(off_screen=True, window_size=size)) as plotter:
        plotter.add_volume(result.grid.to_pyvista(labels=result.labels), cmap="tab20", shade=True)
        plotter.screenshot("plain.png")


def first_picture(scan: str, result: volseg.Segmentation) -> None:
    from PIL import Image

    command = [sys.executable, "-m", "volseg", "render", scan, "-q", "-o", "whole.png"]
    row("volseg render -o, as a whole process", timed(lambda: subprocess.run(command, check=True)))
    result.plot("small.png", size=(64, 64))  # imports and kernels
    row("the picture alone", timed(lambda: result.plot("picture.png")))
    row(
        "PyVista's add_volume of the labels, same size",
        timed(lambda: plain_pyvista(result, Image.open("picture.png").size)),
    )


def viewer(result: volseg.Segmentation) -> None:
    session = Session(result)
    view = canvas.Canvas(session, Framing(size=AREA.size), off_screen=True)

    def draw(until: Callable[[], bool] = lambda: True) -> None:
        while True:
            if view.update(AREA):
                view.plotter.render_window.Render()
                view.picture()  # waits for the drawing to end
            if until():
                return
            time.sleep(0.005)

    def rest() -> None:
        draw(lambda: view.viewport.current and view.viewport.scene is view.viewport.fine)

    def latency(what: str, *actions: Callable[[], object]) -> None:
        times = []
        for action in actions:
            rest()
            labels = timed(lambda action=action: (action(), draw()))
            times.append((labels, np.add(labels, timed(partial(draw, lambda: view.viewport.current)))))
        row(f"{what}, to new labels on the slices", *(pair[0] for pair in times))
        row(f"{what}, to the new 3-D view", *(pair[1] for pair in times))

    def turn() -> None:
        view.viewport.turn(15, 0)
        draw()

    def split() -> None:
        voxels = np.argwhere(session.labelmap.labels == 1)
        session.use("split")
        for voxel in voxels[[len(voxels) // 4, -len(voxels) // 4]]:
            session.click(1, result.grid.to_points(voxel))

    def merge() -> None:
        session.selected = (1, 2)
        session.merge()

    with closing(Controls(view)):
        rest()
        row("a frame while turning", *(timed(turn) for _ in range(FRAMES)))
        rest()
        row(
            "a frame while paging through slices",
            *(timed(lambda: (view.scroll(AREA.width - 9, 9, 1, False), draw())) for _ in range(FRAMES)),
        )
        latency("slider", *(partial(session.set_level, level) for level in (-1.0, 1.0, -0.5, 0.5, 0.0)))
        latency("split", split, split, split)
        latency("merge", merge, merge, merge)


def main() -> None:
    data = os.environ.get("VOLSEG_DATA")
    defaults = (
        [f"{data}/scans/{name}.nii.gz" for name in ("engine", "knee_a")] if data else ["sample:engine", "sample:knee"]
    )
    scans = [scan if scan.startswith("sample:") else str(Path(scan).resolve()) for scan in sys.argv[1:] or defaults]
    print("OpenGL in software" if opengl().in_software else "OpenGL on a GPU")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for scan in scans:
            result = volseg.segment(scan)
            print(f"{Path(scan).name}: {result.labels.size:,} voxels, {len(result):,} structures")
            first_picture(scan, result)
            viewer(result)


if __name__ == "__main__":
    main()
