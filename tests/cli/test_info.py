import json

import numpy as np
import pydicom
import pytest
from click.testing import CliRunner

from volseg.cli.main import main


def info(*arguments):
    return CliRunner().invoke(main, ["info", *map(str, arguments)])


def test_text_and_json():
    assert "1 x 1 x 1.25 mm" in info("sample:knee").stdout
    facts = json.loads(info("sample:knee", "--json").stdout)
    assert (facts["spacing"], facts["orientation"], facts["dtype"]) == ([1, 1, 1.25], "LPS", "int16")
    assert "simulated" in facts["notes"][0]


def test_options_reach_the_loader(tmp_path):
    np.zeros(24, "u2").tofile(tmp_path / "a.raw")
    options = tmp_path / "a.raw", "--shape", "4x3x2", "--dtype", "uint16"
    assert "4 x 3 x 2 voxels of uint16" in info(*options).stdout
    assert "blank" in info(*options).stdout
    assert json.loads(info(*options, "--json").stdout)["unit"] == "voxels"
    assert json.loads(info(*options, "--json", "--spacing", "0.02").stdout)["spacing"] == [0.02] * 3


@pytest.mark.parametrize("spacing", ["1,2", "0", "1,2,nan", "wide"])
def test_a_bad_spacing(spacing):
    result = info("sample:knee", "--spacing", spacing)
    assert result.exit_code == 2
    assert "expected X,Y,Z" in result.stderr


def test_a_fault_is_one_line(tmp_path):
    result = info(tmp_path / "a.nii")
    assert (result.exit_code, result.stderr) == (1, f"Error: {tmp_path / 'a.nii'}: no such file or folder\n")


def test_no_patient_details(tmp_path):
    (folder := tmp_path / "Doe Jane").mkdir()
    for series, count in ((1, 2), (2, 5)):
        for number in range(count):
            dataset = pydicom.examples.ct
            dataset.PatientName = dataset.PatientID = dataset.SeriesDescription = "Doe"
            dataset.SeriesNumber, dataset.SeriesInstanceUID = series, f"1.2.{series}"
            dataset.ImagePositionPatient = [0, 0, number]
            dataset.save_as(folder / f"Doe {series} {number}.dcm")
    for result in (info(folder), info(folder, "--json")):
        assert "Took series 2" in result.stdout
        assert "Doe" not in result.output
