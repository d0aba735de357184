"""The merge tree, the joining and the survival rule, on graphs small enough to solve on paper."""

import numpy as np
import pytest

from volseg.cluster.joining import join
from volseg.cluster.linkage import MEETING_TIME
from volseg.cluster.survival import longest_survivals

CHAIN = np.array([[0, 1], [1, 2], [2, 3]])


def chain(**priors):
    """Four nodes of mass 8, with a weak link in the middle."""
    return join(CHAIN, np.array([[4.0], [0.5], [2.0]]), np.full((4, 1), 8.0), MEETING_TIME, **priors)


def groups(tree, joins):
    tops = tree.cut(joins)
    return sorted(np.flatnonzero(tops == top).tolist() for top in set(tops))


def test_groups_join_at_their_meeting_times():
    tree = chain()
    assert np.exp(tree.heights) == pytest.approx([1, 2, 16])
    assert groups(tree, tree.joins_at(1.0)) == [[0, 1], [2, 3]]
    assert tree.totals(np.array([1, 2, 3, 4])).tolist() == [1, 2, 3, 4, 3, 7, 10]
    assert tree.contacts(np.array([[1, 2], [0, 3], [3, 2], [1, 0]])).tolist() == [[1, 0], [3, 2], [1, 2]]


def test_parallel_links_add_up():
    tree = join(np.array([[0, 1], [0, 2], [1, 2]]), np.array([[4.0], [1], [1]]), np.full((3, 1), 6.0), MEETING_TIME)
    assert np.exp(tree.heights) == pytest.approx([0.75, 2])


def test_one_name_joins_at_every_level_and_two_names_at_none():
    assert groups(chain(names=np.array([7, -1, -1, 7])), 1) == [[0, 3], [1], [2]]
    assert groups(chain(names=np.array([7, 3, -1, -1])), 9) == [[0], [1, 2, 3]]


def test_a_pair_of_names_stays_apart_through_other_names():
    assert groups(chain(names=np.array([5, 6, 7, 8]), apart=np.array([[8, 5]])), 9) == [[0, 1], [2, 3]]


def test_each_tree_has_its_own_longest_survival():
    heights, groups = np.array([1.0, 3, 5, 8, 7]), np.array([0, 0, 0, 0, 2])
    assert longest_survivals(groups, heights, 3, 0, 9).tolist() == [[5, 8], [0, 9], [0, 7]]
    assert longest_survivals(groups, heights, 3, 0, 9, tolerance=0.26)[0].tolist() == [1, 5]
