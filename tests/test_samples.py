from functools import cache
from importlib import import_module

import numpy as np
import pytest
from scipy import ndimage
from volseg_samples import FILES

import volseg


@cache
def simulated(name):
    return import_module(f"volseg_samples.{name}").simulate()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_the_file_is_what_the_code_makes(name):
    made, shipped = simulated(name).volume, volseg.load(f"sample:{name}")
    assert not shipped.grid.difference(made.grid)
    assert np.mean(shipped.array != made.array) < 1e-3  # rounding differs between machines
    assert FILES[name].stat().st_size < 1.3e6


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_each_part_is_one_piece(name):
    labelmap = simulated(name)
    assert {ndimage.label(labelmap.labels == s.label)[1] for s in labelmap.structures} == {1}


@pytest.mark.parametrize(
    ("name", "threshold", "parts"),
    [
        ("engine", 178, {"crankshaft", "bush", "connecting rod 1"}),
        ("knee", 200, {"femur", "tibia", "patella", "fibula"}),
    ],
)
def test_a_threshold_fuses_parts(name, threshold, parts):
    labelmap = simulated(name)
    islands, _ = ndimage.label(labelmap.volume.array > threshold)
    largest = islands == np.bincount(islands[islands > 0]).argmax()
    assert set(labelmap.select(parts)) <= set(labelmap.labels[largest])


def test_the_knee_is_an_upright_right_knee():
    knee = simulated("knee")
    centre = {s.name: knee.grid.to_points(ndimage.center_of_mass(knee.labels == s.label)) for s in knee.structures}
    assert centre["femur"][2] > centre["tibia"][2]
    assert centre["patella"][1] < centre["femur"][1]
    assert centre["fibula"][0] < centre["tibia"][0]
