import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, f1_score, normalized_mutual_info_score, rand_score

from volseg import VolsegError, metrics
from volseg.metrics import Contingency, Match, compare

partitions = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=60).map(np.transpose)


@given(partitions)
def test_measures_agree_with_scikit_learn_and_scikit_image(pair):
    a, b = pair
    table = compare(a, b)
    assert table.rand == pytest.approx(rand_score(a, b))
    assert table.adjusted_rand == pytest.approx(adjusted_rand_score(a, b))
    assert table.nmi == pytest.approx(normalized_mutual_info_score(a, b), abs=1e-9)
    variation_of_information = pytest.importorskip("skimage.metrics").variation_of_information
    assert table.vi == pytest.approx(variation_of_information(a, b).sum() * math.log10(2), abs=1e-9)


@given(partitions)
def test_gce_is_the_papers_sum_over_samples(pair):
    def refinement_error(a, b):
        return np.mean([np.sum((a == i) & (b != j)) / np.sum(a == i) for i, j in zip(a, b, strict=True)])

    a, b = pair
    assert compare(a, b).gce == pytest.approx(min(refinement_error(a, b), refinement_error(b, a)))


@given(partitions)
def test_property_1_a_refinement_has_no_gce(pair):
    coarse, fine = pair[0], pair[0] * 10 + pair[1]
    assert compare(fine, coarse).gce == compare(coarse, fine).gce == 0


@given(partitions)
def test_properties_2_and_3_equal_partitions_have_nvi_0_and_rand_1(pair):
    table = compare(pair[0], 7 - pair[0])
    assert (table.nvi, table.rand) == (0, 1)


def test_nvi_divides_by_the_first_partitions_classes():
    assert compare([1, 1, 2, 2], [1, 2, 3, 4]).nvi == pytest.approx(1)
    assert compare([1, 2, 3, 4], [1, 1, 2, 2]).nvi == pytest.approx(0.5)
    assert compare([1, 1], [1, 2]).nvi == math.inf


@given(partitions)
def test_dice_is_that_of_the_best_match(pair):
    a, b = pair
    best = {i: max((f1_score(a == i, b == j) for j in set(b) - {0}), default=0) for i in set(a) - {0}}
    assert {label: match.dice for label, match in compare(a, b).dice.items()} == pytest.approx(best)


def test_background_matches_nothing_and_can_be_left_out():
    table = compare([0, 0, 0, 1, 1, 2], [0, 0, 0, 9, 9, 0])
    assert table.dice == {1: Match(9, 1.0), 2: Match(None, 0.0)}
    assert table.rand < table.without_background().rand == 1


@pytest.mark.slow
def test_a_billion_voxels_do_not_overflow():
    first, second = np.array([[0], [0], [1], [1]], np.uint8), np.array([[0], [1], [2], [2]], np.uint8)
    table = compare(np.broadcast_to(first, (4, 250_000_000)), np.broadcast_to(second, (4, 250_000_000)))
    assert table.total == 10**9
    assert (table.rand, table.adjusted_rand, table.nmi) == pytest.approx((7 / 8, 3 / 4, 4 / 5))


def test_counts_whose_pairs_pass_64_bits():
    assert Contingency([0, 0, 1], [0, 1, 2], [10**12, 10**12, 2 * 10**12]).adjusted_rand == pytest.approx(3 / 4)


def test_chunks_memory_order_and_label_type_change_nothing(monkeypatch):
    a, b = np.random.default_rng(0).integers(0, 4, (2, 9, 8, 7))
    expected = compare(a, b).vi
    monkeypatch.setattr(metrics, "CHUNK", 50)
    assert compare(np.asfortranarray(a - 2), b.astype(np.uint64) + np.uint64(2**63)).vi == pytest.approx(expected)
    assert compare(a.astype(str), b / 2).vi == pytest.approx(expected)


@pytest.mark.parametrize(("a", "b", "cause"), [([1], [1, 2], "shape"), ([], [], "empty"), ([np.nan], [1], "NaN")])
def test_bad_input_names_its_cause(a, b, cause):
    with pytest.raises(VolsegError, match=cause):
        compare(a, b)
