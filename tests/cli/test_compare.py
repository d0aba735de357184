import json

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from volseg import Grid
from volseg.cli.main import main

LABELS = np.broadcast_to(np.array([0, 0, 1, 1, 2, 2], np.uint8), (4, 5, 6))


@pytest.fixture
def run(tmp_path):
    def run(first, second, *options, **grid):
        paths = [str(tmp_path / "a.nii.gz"), str(tmp_path / "b.nrrd")]
        sitk.WriteImage(Grid(first.shape).to_sitk(first), paths[0])
        sitk.WriteImage(Grid(second.shape, **grid).to_sitk(second), paths[1])
        return CliRunner().invoke(main, ["compare", *paths, *options])

    return run


def test_renumbered_maps_agree_in_every_measure(run):
    report = json.loads(run(LABELS, LABELS * 2 % 3, "--json").stdout)
    assert report == {"gce": 0, "vi": 0, "nvi": 0, "rand": 1, "adjusted_rand": 1, "nmi": 1, "dice": {"1": 1, "2": 1}}


def test_the_table_shows_each_structures_match(run):
    rows = [line.split() for line in run(LABELS, LABELS.clip(0, 1) * 9).stdout.splitlines()]
    assert rows[0][:2] == ["gce", "0.0000"] and rows[-2:] == [["1", "9", "0.6667"], ["2", "9", "0.6667"]]


def test_an_undefined_measure_is_null(run):
    assert json.loads(run(LABELS.clip(0, 1), LABELS, "--json", "--no-background").stdout)["nvi"] is None


@pytest.mark.parametrize(
    ("second", "grid", "cause"),
    [(LABELS[1:], {}, "size"), (LABELS, {"spacing": (1, 1, 2)}, "spacing"), (LABELS, {"origin": (0, 3, 0)}, "origin")],
)
def test_different_grids_are_refused_by_name(run, second, grid, cause):
    result = run(LABELS, second, **grid)
    assert result.exit_code == 1 and f"different grids: {cause}" in result.stderr
