import json
import shutil
from pathlib import Path

import nrrd
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from click.testing import CliRunner
from pytest import approx

import volseg
from volseg.cli.main import main


def run(*words, status=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def beads(three_beads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(three_beads, "a.nii")
    result = volseg.segment("a.nii").rename(1, "big")
    result.save("a.seg.nrrd")
    return result


@pytest.mark.parametrize("where", [(), ("--scratch", ".")])
def test_a_label_file_with_its_scan_measures_as_the_segmentation_did(beads, where):
    outputs = ("t.csv", "t.contacts.csv", "t.voids.json", "t.summary.json", "t.vtp")
    said = run("measure", "a.seg.nrrd", "--scan", "a.nii", *where, *(f"-o{name}" for name in outputs)).stdout
    table, summary = pd.read_csv("t.csv"), json.loads(Path("t.summary.json").read_text())
    assert list(table) == list(beads.table()) and table["name"][0] == "big"
    assert table["length"].tolist() == approx(beads.table()["length"])
    assert pd.read_csv("t.contacts.csv")[["label_a", "label_b"]].to_numpy().tolist() == [[1, 2], [2, 3]]
    assert json.loads(Path("t.voids.json").read_text()) == []
    assert summary["d50_by_number"] == approx(22, abs=0.2) and "mean coordination" in said
    mesh = pv.read("t.vtp")
    assert np.nanmedian(mesh["thickness"][mesh["labels"] == 1]) == approx(25.5, abs=0.5)
    assert np.nanmin(mesh["gap"]) < 0.1 and np.isnan(mesh["gap"][mesh.points[:, 0].argmin()])


@pytest.mark.parametrize("scan", [(), ("--scan", "a.nii")])
def test_spacing_scales_the_measures(scan):
    run("measure", "a.seg.nrrd", *scan, "--spacing", "2", "-o", "t.csv")
    assert pd.read_csv("t.csv")["thickness_median"].tolist() == approx([51, 43, 35], abs=1.5)  # flat where they touch


def test_options_for_surfaces():
    run("measure", "a.seg.nrrd", "--triangles", "300", "--smoothing", "0.5", "--cavities", "-o", "m.stl")
    assert [250 < pv.read(path).n_cells <= 300 for path in Path("m.stl").iterdir()] == [True] * 3
    assert "is for surfaces" in run("measure", "a.seg.nrrd", "--cavities", "-o", "t.csv", status=2).output


def test_the_files_colours_are_kept(beads):
    beads.colours = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    beads.save("b.seg.nrrd")
    run("measure", "b.seg.nrrd", "-o", "t.csv")
    assert pd.read_csv("t.csv")["colour"].tolist() == ["#ff0000", "#00ff00", "#0000ff"]


def test_overlapping_layers_are_named():
    layers, keys = np.ones((2, 122, 40, 40), np.uint8), {"Segment0_Name": "bone", "Segment1_Name": "lesion"}
    layers[1, 9:], keys["kinds"] = 0, ["list", "domain", "domain", "domain"]
    nrrd.write("b.seg.nrrd", layers, keys)
    assert "Where they overlap" in run("measure", "b.seg.nrrd", "--spacing", "1").output


def test_neither_input_is_replaced():
    for name in ("a.seg.nrrd", "a.nii"):
        assert "it is an input" in run("measure", "a.seg.nrrd", "--scan", "a.nii", "-o", name, status=1).output


def test_a_study_of_label_files_goes_on_past_one_with_no_scan():
    shutil.copy("a.seg.nrrd", "b.seg.nrrd")
    done = run("measure", "b.seg.nrrd", "a.seg.nrrd", "--scan", "{scan}.nii", "-o", "all.summary.json", status=1)
    assert "b.nii" in done.stderr
    assert [(row["scan"], row["count"]) for row in json.loads(Path("all.summary.json").read_text())] == [("a", 3)]


def test_each_scan_of_a_study_takes_its_own_corrections(beads):
    Path("scans").mkdir()
    scans = [shutil.copy("a.nii", f"scans/{name}.nii") for name in "wxyz"]
    beads.merge(1, 2, name="pair").seeds.save("w.seeds.json")
    Path("x.seeds.json").write_text("{")
    beads.remove(3).seeds.save("scans/y.seeds.json")
    done = run("segment", *scans, "--seeds", "{scan}.seeds.json", "-o", "all.csv", "-o", "all.contacts.csv", status=1)
    assert "1 of 4 scans failed" in done.stderr and "There is no z.seeds.json" in done.stderr
    table = pd.read_csv("all.csv")
    assert ("".join(table["scan"]), table["name"][0], table["name"][2]) == ("wwyyzzz", "pair", "big")
    assert "".join(pd.read_csv("all.contacts.csv")["scan"]) == "wyzz"
    assert "no scan has" in run("segment", *scans, "--seeds", "{scan}.typo.json", status=1).output
    assert "it is an input" in run("segment", *scans, "--seeds", "{scan}.seeds.json", "-ow.seeds.json", status=1).output
