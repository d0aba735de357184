import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import volseg

pytest.importorskip("zarr")


@pytest.fixture(scope="session")
def scan():
    """Touching beads, and a rod that passes through six blocks. It is thin, to have many blocks and few voxels."""
    z, y, x = np.ogrid[:100, :30, :410]
    solid = (z - 15 - x / 5.5) ** 2 + (y - 15) ** 2 < 7**2
    for k in range(7):
        solid |= (z - 80) ** 2 + (y - 15) ** 2 + (x - 20 - 21 * k) ** 2 < 11**2
        solid |= (z - 14) ** 2 + (y - 15) ** 2 + (x - 250 - 21 * k) ** 2 < 11**2
    noise = np.random.default_rng(0).normal(0, 30, solid.shape)
    return (200 + 1000 * ndimage.gaussian_filter(solid.astype(float), 0.7) + noise).astype(np.uint16)


@pytest.fixture(scope="session")
def expected(scan):
    result = volseg.segment(scan)
    assert len(result) == 15
    return result


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def command():
    """Start `volseg` as a process of its own, after some Python."""

    def start(*arguments, before=""):
        code = f"{before}\nfrom volseg.cli.main import main; main()"
        return subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, text=True)

    return start
