import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage

import volseg
from volseg.cli.main import main

PATIENCE_SECONDS = 120


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def beads(three_beads):
    return volseg.segment(three_beads)


@pytest.fixture(scope="session")
def until():
    """Wait until a function gives something true, and give that."""

    def wait(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.2)
        return result

    return wait


@pytest.fixture(scope="session")
def middle_of(painted, beads):
    """Find the middle, x and y, of what has a label's colour on a screenshot, or None."""

    def find(image, label):
        mask = ndimage.binary_opening(painted(image, beads.colours[label]), iterations=3)
        return tuple(round(v) for v in ndimage.center_of_mass(mask)[::-1]) if mask.sum() > 400 else None

    return find


@pytest.fixture
def replayed(three_beads):
    """Check that the saved seeds give the saved labels on the command line, and give those."""

    def check(stem="volseg"):
        arguments = ["segment", str(three_beads), "--seeds", f"{stem}.seeds.json", "-o", "again.seg.nrrd"]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        again = volseg.load_labels("again.seg.nrrd")
        np.testing.assert_array_equal(again.labels, volseg.load_labels(f"{stem}.labels.nii.gz").labels)
        return again

    return check


@pytest.fixture(scope="session")
def render_command(three_beads):
    """`volseg render` of the beads from the front. It heeds Ctrl-C even if the tests run as a background job."""
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import volseg.__main__"
    return [sys.executable, "-c", heed, "render", three_beads, "--view", "front", "--quiet"]
