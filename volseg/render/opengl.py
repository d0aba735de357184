"""What this machine can draw.

With no OpenGL library VTK does not raise but crashes, so a child process is sent to try first.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from typing import NamedTuple

MISSING = (
    "there is no working OpenGL here. Install libegl1 and libgl1-mesa-dri (Debian, Ubuntu), "
    "mesa-libEGL and mesa-dri-drivers (Fedora), or your graphics card's driver"
)
TRIAL_SECONDS = 120
"""A driver that hangs for longer is taken to be broken."""
SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")

_TRIAL = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.SetSize(8, 8)
window.Render()
if window.SupportsOpenGL():
    print(window.GetClassName(), *(l for l in window.ReportCapabilities().splitlines() if "renderer string" in l))
"""


class OpenGL(NamedTuple):
    works: bool
    has_display: bool = False
    in_software: bool = False


@cache
def opengl() -> OpenGL:
    """Try once to draw."""
    try:
        # Not in the user's folder, where a crash might leave a core file.
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL],
            cwd=tempfile.gettempdir(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TRIAL_SECONDS,
            check=True,
        )
        window, _, renderer = trial.stdout.splitlines()[-1].partition(" ")
    except (subprocess.SubprocessError, IndexError):
        return OpenGL(works=False)
    headless = window in ("vtkEGLRenderWindow", "vtkOSOpenGLRenderWindow")
    if headless:
        os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", window)  # or VTK warns at each window that X is missing
    return OpenGL(True, not headless, any(name in renderer.lower() for name in SOFTWARE_RENDERERS))
