import numpy as np
import pytest
from click.testing import CliRunner
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import volseg
from volseg.cli.main import main
from volseg.io.outputs import save_scan

BALLS = ((20, 20, 16, 12), (20, 20, 37, 10), (20, 20, 54, 8), (20, 44, 30, 7))
"""z, y, x and radius. The first three touch."""


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    """A file of four balls on an oblique, left-handed grid of small, uneven voxels."""
    z, y, x = np.ogrid[:40, :56, :68]
    solid = np.any([(z - k) ** 2 + (y - j) ** 2 + (x - i) ** 2 < r * r for k, j, i, r in BALLS], axis=0)
    array = 100 + gaussian_filter(800.0 * solid, 0.7) + np.random.default_rng(0).normal(0, 15, solid.shape)
    direction = Rotation.from_euler("xz", (10, 20), degrees=True).as_matrix() * (1, -1, 1)
    grid = volseg.Grid(solid.shape, (0.02, 0.02, 0.025), (3, -2, 1), direction)
    path = tmp_path_factory.mktemp("scan") / "it's <four> & $balls é.nrrd"
    save_scan(volseg.Volume(array.astype(np.int16), grid), path)
    return path


@pytest.fixture
def command_line(tmp_path):
    """The labels that `volseg segment` writes."""

    def run(scan, *options):
        output = tmp_path / "labels.nrrd"
        result = CliRunner().invoke(main, ["segment", str(scan), "-o", str(output), *map(str, options)])
        assert result.exit_code == 0, result.output
        return volseg.load_labels(output).labels

    return run
