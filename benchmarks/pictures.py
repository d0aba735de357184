"""Time a first picture, beside PyVista's own volume rendering.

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
from pathlib import Path

import numpy as np

import volseg
from volseg.render.opengl import opengl


def timed(action: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    action()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def row(what: str, *times: tuple[float, float]) -> None:
    wall, cpu = np.median(times, axis=0)
    print(f"  {what:<52}{wall:7.2f} s{cpu:7.2f} CPU-s", flush=True)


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


def main() -> None:
    data = os.environ.get("VOLSEG_DATA")
    defaults = (
        [f"{data}/scans/{name}.nii.gz" for name in ("engine", "knee_a")] if data else ["sample:engine", "sample:knee"]
    )
    scans = [scan if scan.startswith("sample:") else str(Path(scan).resolve()) for scan in sys.argv[1:] or defaults]
    print("PyVista draws with", "OpenGL in software" if opengl().in_software else "a GPU")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for scan in scans:
            result = volseg.segment(scan)
            print(f"{Path(scan).name}: {result.labels.size:,} voxels, {len(result):,} structures")
            first_picture(scan, result)


if __name__ == "__main__":
    main()
