from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from volseg.cluster import solvers
from volseg.cluster.neighbourhood import build_graph
from volseg.cluster.priors import Priors
from volseg.cluster.similarity import similarity

NO_PAIRS = np.empty((0, 2), int)
graphs = st.builds(
    lambda seed, count: build_graph(np.random.default_rng(seed).standard_t(2, (count, 2)), 8, 0.05, False)[0],
    st.integers(0, 999),
    st.integers(2, 60),
)


def test_similarity_falls_with_distance_and_density_difference():
    assert similarity(0.0, 1.0, 4.0, 3.0, 3.0) == 1
    assert similarity(2.0, 1.0, 4.0, 1.0, 5.0) == pytest.approx(np.exp(-1) / 5)


def test_a_significant_density_difference_cuts_the_links_of_an_outlier():
    samples = np.r_[np.arange(30.0), 500][:, None]
    for significance, linked in [(0.05, False), (0, True)]:
        graph, nodes = build_graph(samples, 4, significance, False)
        assert (graph.weights[[nodes[-1]]].sum() > 0) == linked
        assert np.flatnonzero(graph.outliers[nodes]).tolist() == ([] if linked else [30])


@given(graphs)
def test_rows_sum_to_1_and_eigenvalues_lie_between_0_and_1(graph):
    transition = solvers.transition_matrix(graph).toarray()
    eigenvalues = np.linalg.eigvals(transition)
    assert transition.min() >= 0 and transition.sum(axis=1) == pytest.approx(1)
    assert abs(eigenvalues.imag).max() < 1e-7 and -1e-9 < eigenvalues.real.min() <= eigenvalues.real.max() < 1 + 1e-9


@given(graphs)
def test_the_updates_are_equations_14_and_15(graph):
    transition, start = solvers.transition_matrix(graph).toarray(), graph.points
    assert list(islice(solvers.centroids(graph), 3))[-1] == pytest.approx(transition @ transition @ transition @ start)
    assert next(solvers.centroids(graph, 0.25)) == pytest.approx(start + 0.25 * (transition @ start - start))


@given(graphs, st.sampled_from([1.0, 0.5]))
def test_the_cluster_count_never_rises(graph, step):
    priors = Priors.from_pairs(np.arange(len(graph.points)), NO_PAIRS, NO_PAIRS)

    def partition_after(steps):
        tree = solvers.iterate(graph, priors, step, 0.3, steps).tree
        return tree.cut(tree.joins_at(np.log((steps + 0.75) * step))).tolist()

    partitions = [partition_after(steps) for steps in (1, 10, 40)]
    for earlier, later in pairwise(partitions):
        assert len(set(later)) <= len(set(earlier)) == len(set(zip(earlier, later, strict=True)))


@given(graphs)
def test_the_multilevel_tree_is_whole_and_its_contacts_rebuild_it(graph):
    tree, leaves, contacts, _ = solvers.multilevel(
        graph, Priors.from_pairs(np.arange(len(graph.points)), NO_PAIRS, NO_PAIRS), 4
    )
    assert len(tree.heights) == leaves.max() and (np.diff(tree.heights) >= 0).all()
    rebuilt = tree.from_links(tree.leaves, contacts, tree.heights)
    assert np.array_equal(np.sort(rebuilt.children), np.sort(tree.children))
