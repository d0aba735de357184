import numpy as np
import pytest
from sklearn.datasets import make_blobs

from volseg.cluster import GranularClustering, Granule
from volseg.cluster.granules import NORMS
from volseg.metrics import compare

SAMPLES, TRUTH = make_blobs(300, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)


@pytest.mark.parametrize("shape", NORMS)
@pytest.mark.parametrize("setting", [{"granularity": 6}, {"n_clusters": 3}])
def test_compact_clusters_are_found_and_predicted(shape, setting):
    model = GranularClustering(shape=shape, **setting).fit(SAMPLES)
    assert compare(model.labels_, TRUTH).rand == 1
    assert np.array_equal(model.predict(SAMPLES + 0.1), model.labels_)


@pytest.mark.parametrize("shape", NORMS)
def test_each_sample_lies_in_its_granule(shape):
    model = GranularClustering(0.7, shape=shape).fit(SAMPLES)
    assert all(model.granules_[k].holds(Granule(x, 0, shape)) for x, k in zip(SAMPLES, model.labels_, strict=True))
    assert set(model.labels_) == set(range(len(model.granules_)))


@pytest.mark.parametrize("samples", [[[1.0, 2.0]], np.ones((9, 2))])
def test_equal_samples_are_one_granule(samples):
    assert GranularClustering().fit(samples).granules_.radii.tolist() == [0]


def test_two_settings_for_the_size_are_refused():
    with pytest.raises(ValueError, match="not both"):
        GranularClustering(1, n_clusters=2).fit(SAMPLES)
