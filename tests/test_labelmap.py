import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as hnp

from volseg import Grid, LabelMap, VolsegError


@pytest.fixture
def bones():
    labels = np.array([[[0, 1, 2, 5, 9, 12]]], np.uint8)
    return LabelMap(labels, Grid(labels.shape), names={1: "Femur", 2: "rib", 5: "rib", 12: "9"})


@given(hnp.arrays(np.uint16, hnp.array_shapes(min_dims=3, max_dims=3)))
def test_structures_are_counted_and_renumbered_without_gaps(labels):
    labelmap = LabelMap(labels.T, Grid(labels.T.shape))
    values, counts = np.unique(labels[labels > 0], return_counts=True)
    assert [(s.label, s.voxels) for s in labelmap.structures] == list(zip(values, counts, strict=True))
    assert np.array_equal(np.r_[0, values][labelmap.consecutive], labels.T)


@pytest.mark.parametrize(
    ("wanted", "labels"),
    [
        ("femur", [1]),
        ("rib", [2, 5]),
        (9, [9]),
        ("9", [12]),
        (" 5", [5]),
        ("2-9", [2, 5, 9]),
        (["structure 9", np.uint8(1), "Femur"], [1, 9]),
        ([], []),
    ],
)
def test_select(bones, wanted, labels):
    assert bones.select(wanted) == labels


@pytest.mark.parametrize("wanted", ["tibia", 3, 0, "20-30", ""])
def test_selecting_what_is_not_there_lists_what_is(bones, wanted):
    with pytest.raises(VolsegError, match=r"no structure .*1 \('Femur'\)"):
        bones.select(wanted)
