import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from volseg.cluster import CentroidLearning, GranularClustering
from volseg.metrics import compare

SOLVERS = ["multilevel", "adaptive", "step"]
MOONS = make_moons(400, noise=0.06, random_state=0)
BLOBS = make_blobs([80] * 4, centers=[[0, 0], [8, 0], [30, 0], [38, 0]], shuffle=False, random_state=0)
SHAPES = {
    "moons": MOONS,
    "rings": make_circles(600, noise=0.04, factor=0.5, random_state=0),
    "blobs": BLOBS,
    "densities": make_blobs([300, 100, 60], centers=[[0, 0], [6, 0], [20, 0]], cluster_std=[0.2, 1, 3], random_state=0),
}


def agreement(a, b):
    return compare(a, b).adjusted_rand


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [CentroidLearning(), CentroidLearning(solver="adaptive"), GranularClustering()])
@pytest.mark.slow
def test_scikit_learns_checks_pass(estimator):
    assert {check["status"] for check in check_estimator(estimator)} <= {"passed", "skipped"}


@pytest.mark.slow
def test_it_works_in_a_pipeline_with_priors():
    pipeline = make_pipeline(StandardScaler(), CentroidLearning())
    assert agreement(pipeline.fit_predict(MOONS[0]), MOONS[1]) == 1
    assert len(set(pipeline.fit_predict(BLOBS[0], centroidlearning__same=[(0, 319)])[[0, 319]])) == 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_and_their_number_are_found(shape, solver):
    samples, truth = SHAPES[shape]
    model = CentroidLearning(solver=solver).fit(samples)
    assert model.n_clusters_ == truth.max() + 1
    assert agreement(model.labels_, truth) > 0.97


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 60])
def test_a_given_count_is_met_largest_cluster_first(count):
    sizes = np.bincount(CentroidLearning(count, significance=0).fit_predict(BLOBS[0]))
    assert len(sizes) == count and (np.diff(sizes) <= 0).all()


def test_unconnected_clusters_join_their_nearest_first():
    samples, truth = make_blobs([50] * 4, centers=[[0, 0], [30, 0], [300, 0], [330, 0]], random_state=0)
    assert agreement(CentroidLearning().fit(samples).labels_at(2), truth // 2) == 1


def test_a_count_out_of_reach_warns():
    with pytest.warns(ConvergenceWarning, match="giving 2"):
        CentroidLearning(3).fit([[0], [0], [1]])


def test_the_longest_lived_partition_is_chosen_and_drawn():
    model = CentroidLearning().fit(BLOBS[0])
    periods = [partition.survival for partition in model.partitions_]
    assert model.partitions_[0].n_clusters == model.n_clusters_ and periods == sorted(periods, reverse=True)
    (marked,) = model.plot_survival(Figure().subplots()).lines
    assert list(marked.get_ydata()) == [4, 4] and np.ptp(marked.get_xdata()) == pytest.approx(periods[0])


def test_one_cloud_is_one_cluster_if_that_is_allowed():
    assert (
        CentroidLearning(allow_single_cluster=True).fit(np.random.default_rng(0).normal(size=(1000, 2))).n_clusters_
        == 1
    )


@pytest.mark.parametrize("allowed", [False, True])
def test_the_first_partition_is_the_chosen_one(allowed):
    model = CentroidLearning(allow_single_cluster=allowed).fit(np.random.default_rng(0).uniform(size=(1000, 2)))
    assert model.partitions_[0].n_clusters == model.n_clusters_


def test_the_order_scale_and_rotation_of_samples_do_not_matter():
    samples, order = SHAPES["densities"][0], np.random.default_rng(0).permutation(460)
    labels = CentroidLearning().fit_predict(samples)
    assert np.array_equal(CentroidLearning().fit_predict(samples[order]), labels[order])
    for factor in (1e-200, 1e200):
        assert np.array_equal(CentroidLearning().fit_predict(samples @ [[0.6, 0.8], [-0.8, 0.6]] * factor), labels)


def test_the_learned_metric_parts_flat_clusters_that_euclid_cannot():
    random, truth = np.random.default_rng(0), np.arange(300) % 2
    samples = random.normal(size=(300, 4)) * [5, 5, 5, 0.3] + np.outer(truth, [0, 0, 0, 3])
    assert agreement(CentroidLearning(2).fit_predict(samples), truth) > 0.9
    assert agreement(CentroidLearning(2, metric="euclidean").fit_predict(samples), truth) < 0.5


def test_a_background_is_noise_unless_the_significance_is_0():
    moons = make_moons(2000, noise=0.04, random_state=0)[0]
    samples = np.r_[moons, np.random.default_rng(0).uniform(-3, 4, (200, 2))]
    noise = CentroidLearning(2).fit_predict(samples) == -1
    assert noise[2000:].mean() > 0.8 and noise[:2000].mean() < 0.01
    assert CentroidLearning(significance=0).fit_predict(samples).min() == 0


def test_a_far_outlier_is_noise_and_gaussian_tails_are_not():
    labels = CentroidLearning().fit_predict(np.r_[BLOBS[0], [[20, 40]]])
    assert np.flatnonzero(labels == -1).tolist() == [320]


def test_a_small_far_group_is_a_cluster_unless_too_small():
    samples = np.r_[BLOBS[0], np.random.default_rng(0).normal(60, 0.3, (6, 2))]
    assert CentroidLearning().fit_predict(samples)[-6:].tolist() == [4] * 6
    assert CentroidLearning(min_cluster_size=10).fit_predict(samples)[-6:].tolist() == [-1] * 6


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_corrections_join_and_divide_only_what_they_name(solver):
    samples, truth = BLOBS
    model = CentroidLearning(solver=solver).fit(samples)
    assert agreement(model.correct(same=[(0, 319)]).labels_, truth % 3) == 1
    ends = 80 + np.argsort(samples[80:160, 1])[[5, -5]]
    labels = model.correct(different=[ends]).labels_
    assert labels[ends[0]] != labels[ends[1]] and model.n_clusters_ == 4
    assert agreement(labels[truth != 1], truth[truth != 1] % 3) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(st.lists(st.tuples(st.integers(0, 399), st.integers(0, 399)), max_size=30), st.sampled_from([None, 2, 5]))
def test_any_consistent_priors_hold(pairs, count):
    same, different = [p for p in pairs if p[0] % 3 == p[1] % 3], [p for p in pairs if p[0] % 3 != p[1] % 3]
    labels = CentroidLearning(count).fit_predict(MOONS[0], same=same, different=different)
    assert all(labels[a] == labels[b] != -1 for a, b in same)
    assert all(labels[a] != labels[b] for a, b in different)


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"same": [(0, 1), (1, 2)], "different": [(2, 0)]}, "samples 2 and 0"),
        ({"same": [(0, 400)]}, "row 400"),
        ({"different": [0, 1]}, "pairs of row numbers"),
    ],
)
def test_bad_priors_name_their_cause(priors, cause):
    with pytest.raises(ValueError, match=cause):
        CentroidLearning().fit(MOONS[0], **priors)


AWKWARD = {
    "one sample": ([[1.0, 2.0]], [0]),
    "all equal": (np.ones((50, 3)), [0] * 50),
    "three values": (np.repeat([[0, 0], [5, 0], [0, 5]], 50, axis=0), np.repeat([0, 1, 2], 50)),
    "duplicates": (np.tile(MOONS[0], (3, 1)), np.tile(MOONS[1], 3)),
    "rounded": (BLOBS[0].round(), BLOBS[1]),
    "constant column": (np.c_[np.full(400, 7), MOONS[0]], MOONS[1]),
    "fewer than neighbours": ([[0], [1], [2], [3], [50], [51], [52], [53]], [0] * 4 + [1] * 4),
    "two pairs": ([[0, 0], [0, 1], [9, 9], [9, 10]], [0, 0, 1, 1]),
    "more features than samples": make_blobs(60, 500, centers=3, random_state=0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", SOLVERS[:2])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_samples(case, solver):
    samples, truth = AWKWARD[case]
    assert agreement(CentroidLearning(solver=solver).fit_predict(samples), truth) > 0.98


@pytest.mark.parametrize("estimator", [CentroidLearning, GranularClustering])
def test_nan_is_refused(estimator):
    with pytest.raises(ValueError, match="contains NaN"):
        estimator().fit([[0, 1], [np.nan, 2]])


def test_the_shared_modules_import_neither_scikit_learn_nor_scipy():
    imports = "from volseg.cluster import granules, joining, similarity, survival, tree"
    code = (
        f"import sys; {imports}; print([m for m in ('sklearn', 'scipy.sparse', 'scipy.spatial') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
