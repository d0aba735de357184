import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SLOW_FIXTURES = {"real_data", "browser", "served", "window", "pvpython", "cluster"}
"""Real scans, and other programs that have to start."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which are not part of the project."""
    if "VOLSEG_DATA" not in os.environ:
        pytest.skip("set VOLSEG_DATA to the folder of real scans")
    return Path(os.environ["VOLSEG_DATA"])


@pytest.fixture(scope="session")
def need():
    """Skip a test for want of something that a machine may lack, but never in CI."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {what}")

    return check


@pytest.fixture(scope="session")
def opengl(need):
    from volseg.render.opengl import opengl

    need(opengl().works, "OpenGL")


@pytest.fixture(scope="session")
def painted():
    """Find the pixels that show a colour under any light: a share of it, plus a white highlight."""
    import numpy as np

    def find(pixels, colour, tolerance=5):
        pixels, tint = np.asarray(pixels, float)[..., :3], colour - np.mean(colour)
        chroma = pixels - pixels.mean(axis=-1, keepdims=True)
        share = chroma @ tint / (tint @ tint)
        return (share > 0.08) & (np.linalg.norm(chroma - share[..., None] * tint, axis=-1) < tolerance)

    return find


@pytest.fixture(scope="session")
def three_beads(tmp_path_factory):
    """A scan of three touching beads in a row along x, the largest first, at y = z = 20 and x = 16, 39 and 58."""
    import numpy as np
    import SimpleITK as sitk
    from scipy import ndimage

    z, y, x = np.ogrid[:40, :40, :72]
    solid = sum((x - at) ** 2 + (y - 20) ** 2 + (z - 20) ** 2 < r**2 for at, r in ((16, 13), (39, 11), (58, 9))) > 0
    scan = ndimage.gaussian_filter(160.0 * solid + 40, 0.8) + np.random.default_rng(0).normal(0, 3, solid.shape)
    path = tmp_path_factory.mktemp("scans") / "beads.nii"
    sitk.WriteImage(sitk.GetImageFromArray(scan.astype(np.uint8)), path)
    return path
