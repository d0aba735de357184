import numpy as np
import pytest
from sklearn.datasets import load_iris, make_moons

from volseg.cluster import CentroidLearning
from volseg.cluster.modes import are_two_modes
from volseg.metrics import compare


def halves(samples):
    return samples[samples[:, 0] < 0], samples[samples[:, 0] >= 0]


@pytest.mark.parametrize("features", [1, 2, 10])
def test_two_gaussians_are_two_modes_and_the_halves_of_one_cloud_are_not(features):
    random = np.random.default_rng(0)
    cloud = random.normal(size=(300, features))
    assert not are_two_modes(*halves(cloud))
    assert not are_two_modes(*halves(random.uniform(-1, 1, cloud.shape)))
    cloud[:, 0] += random.choice([-2.2, 2.2], len(cloud))
    assert are_two_modes(*halves(cloud))


def test_the_halves_of_a_ring_are_not_two_modes():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 500)
    assert not are_two_modes(*halves(np.c_[np.cos(angles), np.sin(angles)]))


def test_overlapping_clusters_are_found_beside_a_distant_one():
    samples, species = load_iris(return_X_y=True)
    model = CentroidLearning().fit(samples)
    assert model.n_clusters_ == model.partitions_[0].n_clusters == 3
    assert compare(species + 1, model.labels_ + 1).nmi > 0.85
    assert model.labels_at(2)[50:].std() == 0
    assert model.correct(same=[(0, 1)]).n_clusters_ == 3
    assert model.correct(same=[(99, 104)]).n_clusters_ == 2


@pytest.mark.parametrize("seed", range(5))
def test_curved_clusters_stay_whole(seed):
    assert CentroidLearning().fit(make_moons(300, noise=0.06, random_state=seed)[0]).n_clusters_ == 2
