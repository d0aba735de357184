import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from volseg.cluster.granules import NORMS, Granule, fit_granules, granularity_for

shapes = st.sampled_from(list(NORMS))
lengths = st.integers(0, 50).map(lambda tenths: tenths / 10)
balls = st.tuples(st.tuples(lengths, lengths, lengths), lengths)


def distances(granules, samples):
    return np.linalg.norm(samples[:, None] - granules.centres, NORMS[granules.shape], axis=2) - granules.radii


def test_the_papers_worked_join():
    joined = Granule([0.2, 0.15], 0.1, "hyperdiamond").join(Granule([0.1, 0.2], 0.1, "hyperdiamond"))
    assert [*joined.centre, joined.radius] == pytest.approx([0.15, 0.175, 0.175])


@pytest.mark.parametrize(("shape", "margin"), [("hyperdiamond", 2), ("hypersphere", 0), ("hypercube", -1)])
def test_the_distance_is_signed(shape, margin):
    assert Granule([0, 0], 2, shape).distance(Granule([3, 4], 3, shape)) == margin


@given(shapes, balls, balls)
def test_a_join_is_the_smallest_granule_that_holds_both(shape, first, second):
    a, b = Granule(*first, shape), Granule(*second, shape)
    joined = a.join(b)
    assert joined.holds(a) and joined.holds(b)
    assert joined.radius == pytest.approx(max(a.radius, b.radius, a.distance(b) / 2 + a.radius + b.radius))
    assert b.join(a).centre == pytest.approx(joined.centre)


@pytest.mark.parametrize("shape", NORMS)
def test_a_meet_divides_a_granule_into_finer_ones(shape):
    samples = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    parts = Granule([0, 0], 1, shape).meet(samples)
    from_centre = np.linalg.norm(samples, NORMS[shape], axis=1)
    assert len(parts) > 1 and parts.radii.max() <= 0.5
    assert (distances(parts, samples[from_centre <= 1]).min(axis=1) < 1e-9).all()
    assert (distances(parts, samples[from_centre > 1.5]) > 0).all()


@given(shapes, st.floats(0, 3), st.integers(0, 99))
def test_granules_hold_every_sample_within_the_granularity(shape, granularity, seed):
    samples = np.random.default_rng(seed).normal(size=(200, 3))
    granules = fit_granules(samples, granularity, shape)
    assert granules.radii.max() <= granularity
    assert (distances(granules, samples).min(axis=1) < 1e-9).all()


@pytest.mark.parametrize("shape", NORMS)
@pytest.mark.parametrize("granularity", [0.2, 1.5])
def test_predict_finds_the_nearest_granule(shape, granularity):
    random = np.random.default_rng(0)
    granules = fit_granules(random.normal(size=(600, 4)), granularity, shape)
    walk = np.sin(np.cumsum(random.normal(0, 0.1, (1000, 4)), axis=0))
    samples = np.concatenate([walk, random.normal(0, 2, (1000, 4))]).astype(np.float32)
    assert np.array_equal(granules.predict(samples), distances(granules, samples).argmin(axis=1))


def test_a_granularity_is_found_for_a_count():
    samples = np.random.default_rng(0).uniform(size=(500, 2))
    assert [len(fit_granules(samples, granularity_for(samples, count))) for count in (1, 4, 9)] == [1, 4, 9]


def test_bad_granules_name_their_cause():
    with pytest.raises(ValueError, match="hyperdiamond, hypersphere, hypercube"):
        Granule([0], 1, "ball")
    with pytest.raises(ValueError, match="same shape"):
        Granule([0], 1, "hypercube").join(Granule([0], 1))
    with pytest.raises(ValueError, match="not finer"):
        Granule([0], 1).meet([[0]], 2)
