import numpy as np
import pytest

from ucml_jax.data._encode.moments import moments


def test_moments_over_many_blocks_match_numpy():
    random = np.random.default_rng(0)
    x = random.normal(size=(40_000, 6)) + np.linspace(0, 5, 40_000)[:, None]
    x[random.random(x.shape) < 0.1] = x[:25_000, 1] = np.nan
    x[:, 2], x[:, 3] = np.arange(40_000) > 30_000, 7.0
    expected = np.nanmean(x, 0), np.nanstd(x, 0)
    offset, scale = np.array([0, 0, 0, 0, 1e9, 0]), np.array([1, 1, 1, 1, 1, 1e300])
    count, mean, deviation = moments(x * scale + offset)
    assert np.array_equal(count, np.isfinite(x).sum(0))
    assert (mean - offset) / scale == pytest.approx(expected[0], rel=1e-6)
    assert deviation / scale == pytest.approx(expected[1], rel=1e-6, abs=0)
