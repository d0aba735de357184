import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from volseg import Grid, LabelMap
from volseg.measure.colours import ALL_DIFFER, CLEARLY_DIFFERENT, difference, palette


def colours_of(labels):
    return LabelMap(labels, Grid(labels.shape)).colours


def touching(labels):
    moved = [np.moveaxis(labels, axis, 0) for axis in range(3)]
    pairs = np.concatenate([np.c_[m[1:].ravel(), m[:-1].ravel()] for m in moved])
    return np.unique(pairs[(pairs[:, 0] != pairs[:, 1]) & pairs.all(axis=1)], axis=0).T


def cells(count, size):
    centres = np.random.default_rng(0).random((count, 3)) * size
    nearest = KDTree(centres).query(np.indices((size,) * 3).reshape(3, -1).T)[1]
    return (nearest + 1).astype(np.uint16).reshape((size,) * 3)


def test_thousands_of_packed_cells_all_differ_clearly_from_those_they_touch():
    labels = cells(3000, 72)
    colours, (a, b) = colours_of(labels), touching(labels)
    differences = difference(colours[a], colours[b])
    assert differences.min() > 0.5 * CLEARLY_DIFFERENT
    assert np.mean(differences > 0.8 * CLEARLY_DIFFERENT) > 0.97


@pytest.mark.parametrize("gap", [0, 3])
def test_neighbours_in_a_row_differ_clearly_also_across_a_gap(gap):
    order = np.random.default_rng(1).permutation(300) + 1
    row = np.c_[np.repeat(order[:, None], 8, axis=1), np.zeros((300, gap), int)].ravel()
    colours = colours_of(np.tile(row.astype(np.uint16), (8, 8, 1)))[order]
    assert difference(colours[1:], colours[:-1]).min() > 0.8 * CLEARLY_DIFFERENT


@given(st.integers(1, ALL_DIFFER))
def test_few_structures_all_have_a_colour_of_their_own(count):
    labels = cells(count, 16)
    present = np.unique(labels)
    assert len(np.unique(colours_of(labels)[present], axis=0)) == len(present)


def test_the_lookup_is_by_label_and_the_same_every_time():
    labels = np.array([[[0, 7, 7, 300]]], np.uint16)
    colours = colours_of(labels)
    assert (colours.shape, colours.dtype) == ((301, 3), np.uint8)
    assert np.flatnonzero(colours.any(axis=1)).tolist() == [7, 300]
    assert np.array_equal(colours[7], palette()[0])
    assert np.array_equal(colours, colours_of(np.asfortranarray(labels.astype(np.uint32))))


def test_no_structures():
    assert colours_of(np.zeros((2, 2, 2), np.uint8)).tolist() == [[0, 0, 0]]


def test_no_colour_is_grey():
    assert np.ptp(palette(), axis=1).min() > 50
