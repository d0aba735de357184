import io
from dataclasses import asdict

import numpy as np
from volseg_plugins.paraview.messages import receive, send
from volseg_plugins.paraview.worker import Worker

import volseg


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
