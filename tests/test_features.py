import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from volseg import Grid, Volume
from volseg.features import filters
from volseg.features.samples import extract


def test_samples_are_in_physical_units():
    grid = Grid((12, 14, 16), (0.5, 1.0, 2.0), (10, 20, 30), (0, -1, 0, 1, 0, 0, 0, 0, 1))
    points = grid.to_points(np.moveaxis(np.indices(grid.shape), 0, -1))
    ramp = points @ [3.0, 0.0, 4.0]
    rows = extract(Volume(ramp, grid), (slice(4, 8), slice(4, 10), slice(4, 12))).rows()
    assert rows.shape == (4 * 6 * 8, 5)
    np.testing.assert_allclose(rows[:, 0], rows[:, 2:] @ [3, 0, 4], rtol=1e-5)
    np.testing.assert_allclose(rows[:, 1], 5, rtol=1e-3)


@given(st.tuples(*[st.integers(1, 9)] * 3), st.floats(0, 2), st.integers(0, 99))
def test_a_box_has_the_samples_that_the_whole_scan_has_there(shape, smoothing, seed):
    rng = np.random.default_rng(seed)
    volume = Volume(rng.normal(size=shape), Grid(shape, rng.uniform(0.5, 2, 3)))
    box = tuple(slice(start := int(rng.integers(n)), int(rng.integers(start, n)) + 1) for n in shape)
    part, everything = extract(volume, box, smoothing), extract(volume, None, smoothing)
    np.testing.assert_allclose(part.intensity, everything.intensity[box], atol=1e-5)
    np.testing.assert_allclose(part.gradient, everything.gradient[box], atol=1e-5)


def test_filters_agree_with_scipy():
    values = np.random.default_rng(0).normal(size=(9, 10, 11)).astype(np.float32)
    sigma = (0.6, 1.0, 1.5)
    blurred = ndimage.gaussian_filter(values, sigma, mode="nearest", radius=filters.reach(sigma).tolist())
    np.testing.assert_allclose(filters.smooth_whole(values, sigma), blurred, atol=1e-5)
