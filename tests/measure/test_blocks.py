"""Measures are put together from blocks: no result may depend on where their faces lie, or on where they run."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

import volseg
from volseg import Grid, LabelMap, Volume
from volseg.measure import distance


@pytest.fixture(scope="module")
def scan():
    """Two balls pressed together, one with voids, and a third at a gap, beside a bent rod."""
    z, y, x = np.ogrid[:44, :48, :80]
    far = lambda *at: np.sqrt((z - at[0]) ** 2 + (y - at[1]) ** 2 + (x - at[2]) ** 2)  # noqa: E731
    solids = [np.maximum(far(20, 18, 20) - 13, 3 - far(21, 18, 19)), far(21, 19, 43) - 11, far(22, 18, 65) - 8]
    solids.append(np.maximum(np.hypot(y - 39, z - 12 - (x - 40) ** 2 / 70) - 3, abs(x - 40) - 32))
    share = ndimage.gaussian_filter(np.clip(0.5 - np.min(solids, axis=0), 0, 1), 0.8)
    grey = 500 + 1000 * share + np.random.default_rng(0).normal(0, 10, share.shape)
    return grey.astype(np.uint16), ((share > 0.5) * (np.argmin(solids, axis=0) + 1)).astype(np.uint8)


def everything(labelmap):
    tables = {"table": labelmap.table(), "contacts": labelmap.contacts(), "voids": labelmap.voids()}
    found = {f"{title} {name}": list(column) for title, table in tables.items() for name, column in table.items()}
    return found | {name: [value] for name, value in labelmap.summary().items()}


def assert_alike(ours, theirs, **tolerance):
    assert list(ours) == list(theirs)
    for name in ours:
        expected = [v if v is None or isinstance(v, str) else approx(v, nan_ok=True, **tolerance) for v in theirs[name]]
        assert ours[name] == expected, name


@pytest.mark.parametrize("before", [(0, 0, 77), (75, 78, 0)])
def test_the_faces_of_blocks_do_not_show(scan, before):
    def measured(before):
        padding = [(n, 0) for n in before]
        grey, labels = np.pad(scan[0], padding, constant_values=500), np.pad(scan[1], padding)
        grid = Grid(labels.shape, origin=-np.array(before[::-1]))
        found = everything(LabelMap(labels, grid, Volume(grey, grid)))
        assert (found["table voids"], found["table contacts"]) == ([1, 0, 0, 0], [1, 1, 0, 0])
        # A ball has no axes to speak of.
        return {name: values for name, values in found.items() if not re.search("(or|dle)_[xyz]|azimuth|inclin", name)}

    assert_alike(measured(before), measured((0, 0, 0)), rel=0.02, abs=0.35)


def test_on_disk_every_value_is_the_same(scan, tmp_path):
    pytest.importorskip("zarr")
    grey = np.pad(scan[0], [(0, 0), (0, 0), (60, 0)], "reflect")
    held, on_disk = (volseg.segment(grey, spacing=(1, 1, 1.2), scratch=folder) for folder in (None, tmp_path))
    assert_alike(everything(on_disk), everything(held), rel=1e-9)


def test_only_what_is_read_is_measured(scan):
    stages, labelmap = set(), LabelMap(scan[1], Grid(scan[1].shape))
    labelmap.workspace.progress = lambda stage, *_: stages.add(stage)
    assert labelmap.table()["centroid_x"][0] == approx(20, abs=0.5)
    assert stages == {"Measuring"}
    assert all(isinstance(column, np.ndarray) for column in dict(labelmap.table()).values())
    assert "Measuring thickness" in stages


@given(st.integers(0, 999), st.tuples(*[st.integers(2, 12)] * 3), st.sampled_from([1.0, 2.5]))
def test_depth_is_scipys_for_each_label(seed, shape, step):
    labels = ndimage.zoom(np.random.default_rng(seed).integers(0, 3, shape, np.int32), 2, order=0)
    squares = np.full(labels.shape, np.inf, np.float32)
    for axis, size in ((2, 1.0), (1, 1.0), (0, step)):
        distance.sweep(labels, squares, axis, size)
    expected = sum(ndimage.distance_transform_edt(labels == label, (step, 1, 1)) for label in (1, 2))
    assert np.sqrt(squares) == approx(expected, abs=1e-4)
    shallow = distance.shallow_squares(np.pad(labels, 3, "edge"), np.array([step, 1, 1]), 3.5)[3:-3, 3:-3, 3:-3]
    assert np.sqrt(shallow).clip(max=3.5) == approx(np.sqrt(squares).clip(max=3.5), abs=1e-4)
