"""Check the volseg that this Python has installed, away from the checkout: the sample renders and both plugins load."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from importlib.metadata import files
from pathlib import Path

import numpy as np
import pyvista as pv
from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[1]
COMMAND = shutil.which("volseg", path=Path(sys.executable).parent) or sys.exit("the volseg command is not installed")

IN_PARAVIEW = """
import inspect; inspect.getargspec = inspect.getfullargspec  # or Debian 12's ParaView loads no Python plugin
from paraview.simple import *
LoadPlugin("volseg_paraview.py", ns=globals())
SaveData("paraview.vti", Volseg(Input=VolsegReader(FileName="sample:engine")))
"""


def check_files():
    """The packages are listed by hand in pyproject.toml, so a new one can be forgotten."""
    installed = {file.as_posix() for file in files("volseg")}
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    for package, folder in settings["tool"]["setuptools"]["package-dir"].items():
        for file in (CHECKOUT / folder).rglob("*.*"):
            if "__pycache__" not in file.parts:
                assert f"{package}/{file.relative_to(CHECKOUT / folder).as_posix()}" in installed, f"{file} is left out"


def check_picture():
    command = [COMMAND, "render", "sample:engine", "-o", "engine.png"]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": "cache"})
    assert not Path("cache").exists(), "the build left kernels for the first run to compile"
    hue, saturation, _ = np.moveaxis(np.asarray(Image.open("engine.png").convert("HSV")), -1, 0)
    shares = np.bincount(hue[saturation > 64] // 16) / hue.size
    assert np.count_nonzero(shares > 0.001) >= 4, "the picture does not show several colours"


def check_knee():
    """The network's weights and the mean knee are data, which a build can leave out."""
    subprocess.run([COMMAND, "segment", "sample:knee", "-o", "bones.stl"], check=True)
    assert Path("bones.stl/1_femur.stl").exists(), "the femur was not found, or not named"


def check_plugins():
    labels = pv.ImageData().volseg.load("sample:engine").volseg.segment()["labels"]
    assert labels.max() > 1, "PyVista's plugin separated nothing"

    subprocess.run([COMMAND, "plugin", "paraview"], check=True)
    Path("script.py").write_text(IN_PARAVIEW)
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-noreset"] if sys.platform == "linux" else []
    subprocess.run([*screen, os.environ.get("PVPYTHON", "pvpython"), "--disable-registry", "script.py"], check=True)
    np.testing.assert_array_equal(pv.read("paraview.vti")["labels"], labels)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        for check in (check_files, check_picture, check_knee, check_plugins):
            check()
            print(f"{check.__name__}: ok", flush=True)
