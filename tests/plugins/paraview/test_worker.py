import io
from dataclasses import asdict

import numpy as np
from volseg_plugins.paraview import panels
from volseg_plugins.paraview.messages import receive, send
from volseg_plugins.paraview.worker import Worker

import volseg
from volseg.evidence.kinds import KINDS
from volseg.measure.maps import MAPS


def test_a_scan_that_is_separated_on_disk_gives_the_same_answer(balls, tmp_path):
    volume = volseg.load(balls)
    grid = {name: value for name, value in asdict(volume.grid).items() if name != "shape"}
    scan, answers = {"array": volume.array[..., None], "grid": grid, "facts": {}}, []
    for scope in ({}, {"scratch": tmp_path}):
        stream = io.BytesIO()
        send(stream, Worker(lambda *_: None).segment(scan, scope, seeds=None, structures=3, level=0, display={}))
        answers.append(receive(io.BytesIO(stream.getvalue())))
    assert answers[0]["labels"].max() == 3
    np.testing.assert_equal(*answers)


def test_seeds_from_the_viewer_bring_their_paint_and_their_box(balls, tmp_path):
    volume, result = volseg.load(balls), volseg.segment(balls)
    middle = result.table()["centroid_x"][1]
    saved = result.with_options(box=(-9, middle, -9, 9, -9, 9)).paint(0, volume.grid.to_points((20, 20, 16)), 0.1)
    saved.seeds.save(seeds := tmp_path / "seeds.json")
    grid = {name: value for name, value in asdict(volume.grid).items() if name != "shape"}
    scan = {"array": volume.array[..., None], "grid": grid, "facts": {}}
    answer = Worker(lambda *_: None).segment(scan, {"kind": None}, seeds=seeds, structures=0, level=0, display={})
    np.testing.assert_array_equal(answer["labels"], saved.labels)


def test_the_panel_offers_every_kind_and_map():
    assert (panels.KINDS, panels.MAPS) == (KINDS, MAPS)
