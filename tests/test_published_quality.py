"""The table in docs/quality.md is what volseg scores, or less."""

import re
from importlib import import_module
from pathlib import Path

import pytest

import volseg

PAGE = (Path(__file__).parents[1] / "docs/quality.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `([\w:]+)`.*\*\*([\d.]+)\*\*.*\| *([\d.]*) *\|$", PAGE, re.MULTILINE)
ROUNDING = 0.003
"""Processors round differently, which moves a few voxels."""


def test_every_score_is_read():
    assert len(ROWS) == len(re.findall(r"\*\*[\d.]+\*\*", PAGE)) > 0


@pytest.mark.parametrize("case, plain, seeded", ROWS)
def test_a_published_score_holds(case, plain, seeded, real_data, monkeypatch):
    monkeypatch.syspath_prepend(real_data / "judge")
    judge = import_module("separation")
    scan, reference = judge.files(case, real_data / "scans")
    truth, result = volseg.load(reference).array, volseg.segment(scan)

    def quality(labels):
        return judge.score(truth, labels.astype("i4"), not case.startswith(judge.PARTLY_LABELLED)).quality

    assert quality(result.labels) >= float(plain) - ROUNDING
    if seeded:
        points = tuple(volseg.Seed(point["name"], point["at"]) for point in judge.seeds(reference)["points"])
        assert quality(result.with_seeds(volseg.Seeds(points)).labels) >= float(seeded) - ROUNDING
