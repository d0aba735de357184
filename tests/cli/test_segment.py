import json
import os
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import tifffile
from click.testing import CliRunner

import volseg
from volseg import Grid, LabelMap
from volseg.cli.listing import listing
from volseg.cli.main import main

CENTRES, RADII = [(12, 16, 16), (30, 16, 16), (50, 16, 16)], [10, 9, 6]


def balls(count=3):
    points = np.moveaxis(np.indices((32, 32, 62)), 0, -1)[..., ::-1]
    depth = np.max([r - np.linalg.norm(points - c, axis=-1) for c, r in zip(CENTRES, RADII, strict=True)][:count], 0)
    return (100 + 500 * (depth + 0.5).clip(0, 1) + np.random.default_rng(0).normal(0, 8, depth.shape)).astype(np.int16)


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(sitk.GetImageFromArray(balls()), "scan.nii")


def run(*args, status=0):
    result = CliRunner().invoke(main, ["segment", *args], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def labels_at_centres(path):
    labels = np.asanyarray(nib.load(path).dataobj)
    return [labels[centre] for centre in CENTRES]


def test_several_outputs_agree_with_the_printed_table(tmp_path):
    outputs = ["labels.nii.gz", "table.csv", "parts.stl", "parts.seg.nrrd"]
    result = run("scan.nii", *(f"--output={name}" for name in outputs), "--save-scan", "copy.nrrd")
    assert labels_at_centres("labels.nii.gz") == [1, 2, 3]
    table, lines = pd.read_csv("table.csv"), result.stdout.splitlines()
    assert lines[0] == "3 structures"
    assert {"label", "voxels", "volume", "survival"} <= set(lines[1].split())
    assert all(f"{voxels:,}" in line for voxels, line in zip(table["voxels"], lines[2:5], strict=True))
    assert table["volume"].tolist() == pytest.approx([4 / 3 * np.pi * r**3 for r in RADII], rel=0.05)
    assert len(list((tmp_path / "parts.stl").iterdir())) == 3
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage("copy.nrrd")), balls())
    assert all(name in result.stderr for name in outputs)


def test_pictures(tmp_path):
    run("scan.nii", "-o", "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_quiet_and_without_outputs():
    assert run("scan.nii", "-q", "-o", "labels.nii").output == ""
    assert "Nothing was written" in run("scan.nii").stderr


def test_seeds_name_join_and_remove(tmp_path):
    points = [{"name": name, "at": at} for name, at in zip(["pair", "pair", "background"], CENTRES, strict=True)]
    (tmp_path / "seeds.json").write_text(json.dumps({"version": 1, "points": points}))
    assert "pair" in run("scan.nii", "--seeds", "seeds.json", "-o", "labels.nii").stdout
    assert labels_at_centres("labels.nii") == [1, 1, 0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--structures 2", [1, 1, 2]),
        ("--level 99", [1, 1, 2]),
        ("--smallest 2000", [1, 2, 0]),
        ("--box 42,70,-inf,inf,-5,40", [0, 0, 1]),
        ("--mask mask.nii", [0, 0, 1]),
        ("--by material", None),
        ("--material bright --weights 1,1,2 --threads 1", [1, 2, 3]),
        ("--intensity 350,inf", [1, 2, 3]),
        ("--intensity -1000:350 --structures 1", [0, 0, 0]),
    ],
)
def test_options_reach_the_method(options, expected):
    sitk.WriteImage(sitk.GetImageFromArray((np.indices((32, 32, 62))[2] > 42).astype(np.uint8)), "mask.nii")
    run("scan.nii", "-o", "labels.nii", *options.split())
    found = labels_at_centres("labels.nii")
    assert found == (expected or [max(found[0], 1)] * 3)


@pytest.mark.parametrize("options", ["--box 1,2,3", "--weights 1,nan,1", "--structures 0", "--seeds missing.json"])
def test_bad_options(options):
    assert options.split()[0] in run("scan.nii", *options.split(), status=2).stderr


def test_an_unknown_voxel_size_is_said_and_lengths_are_in_voxels():
    tifffile.imwrite("stack.tif", balls())
    result = run("stack.tif", "-o", "table.csv")
    assert "--spacing" in result.stderr
    assert "mm" not in result.stdout
    assert set(pd.read_csv("table.csv")["unit"]) == {"voxel"}
    assert "mm3" in run("stack.tif", "--spacing", "0.01").stdout


def test_a_blank_scan_gives_no_structures():
    sitk.WriteImage(sitk.Image(9, 9, 9, sitk.sitkInt16), "blank.nii")
    assert run("blank.nii", "-o", "labels.nii", "-o", "table.csv").stdout == "0 structures\n"
    assert pd.read_csv("table.csv").empty


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("scan.nii -o labels.nii -o labels.xyz", "extension"),
        ("scan.nii -o missing/labels.nii", "no folder"),
        ("scan.nii -o ./scan.nii", "it is an input"),
        ("scan.nii --save-scan scan.nii", "it is an input"),
        ("scan.nii --save-scan scan.stl", "extension"),
        ("scan.nii --seeds seeds.json -o seeds.json", "it is an input"),
        ("scan.nii -o a.nii -o ./a.nii", "twice"),
        ("scan.nii -o seg.dcm", "must be DICOM"),
        ("scan.nii stack -o labels.nii", "{scan}"),
        ("scan.nii stack -o {scan}.nii", "it is an input"),
        ("stack -o stack/3.tif", "it is an input"),
        ("stack/3.tif stack -o stack/{scan}.tif", "it is an input"),
    ],
)
def test_bad_outputs_are_refused_before_the_work(tmp_path, monkeypatch, args, cause):
    (tmp_path / "seeds.json").write_text('{"points": []}')
    (tmp_path / "stack").mkdir()
    for number, plane in enumerate(balls()[:6]):
        tifffile.imwrite(f"stack/{number}.tif", plane)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    monkeypatch.setattr(volseg, "segment", lambda *_, **__: pytest.fail("the work began"))
    assert cause in run(*args.split(), status=1).stderr.splitlines()[-1]
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def test_one_bad_scan_does_not_stop_the_rest(tmp_path):
    (tmp_path / "cut.nii").write_bytes((tmp_path / "scan.nii").read_bytes()[:1000])
    sitk.WriteImage(sitk.GetImageFromArray(balls(1)), "one.nii.gz")
    result = run("scan.nii", "cut.nii", "one.nii.gz", "-q", "-o", "{scan}.labels.nii", "-o", "all.csv", status=1)
    assert [line.split(":")[1].strip() for line in result.stderr.splitlines()] == ["cut.nii", "1 of 3 scans failed"]
    assert pd.read_csv("all.csv")["scan"].tolist() == ["scan"] * 3 + ["one"]
    assert sorted(file.name for file in tmp_path.glob("*.labels.nii")) == ["one.labels.nii", "scan.labels.nii"]


def test_one_output_that_fails_does_not_cost_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("volseg.io.write_images.NIFTI_LONGEST_AXIS", 10)
    assert "cannot write a.nii" in run("scan.nii", "-o", "a.nii", "-o", "a.nrrd", status=1).stderr
    assert [file.name for file in tmp_path.glob("a.*")] == ["a.nrrd"]


def test_scans_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        sitk.WriteImage(sitk.GetImageFromArray(balls(1)), f"{folder}/ct.nii")
    run("a/ct.nii", "b/ct.nii", "-o", "{scan}.json")
    assert sorted(file.name for file in tmp_path.glob("*.json")) == ["a_ct.json", "b_ct.json"]


def test_the_summary_is_short_and_cannot_drive_the_terminal():
    labels = np.arange(1, 1001, dtype=np.uint16).reshape(10, 10, 10)
    text = listing(LabelMap(labels, Grid(labels.shape), names={1: "\x1b[2Jfemur\n"}))
    assert len(text.splitlines()) == 23
    assert "\x1b" not in text
    assert "980 more" in text


@pytest.mark.parametrize(
    ("args", "heavy"),
    [
        (["--help"], {"numpy"}),
        (
            ["scan.nii", "-o", "labels.nii"],
            {"vtkmodules", "pyvista", "matplotlib", "sklearn", "skimage", "pandas", "volseg.measure"},
        ),
    ],
)
def test_heavy_packages_stay_unloaded(args, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "volseg", "segment", *args]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in loaded
    assert not loaded & heavy


@pytest.mark.slow
def test_progress_shows_on_a_terminal_only():
    pty = pytest.importorskip("pty")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "volseg", "segment", "scan.nii"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=300)
    shown = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)
    assert b"100%" in shown
    assert "%" not in run("scan.nii").stderr
