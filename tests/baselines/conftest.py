import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(rng):
    """Draws shuffled unit Gaussians, the rare one `gap` away along the first column."""

    def draw(n_majority, n_minority, dim=3, gap=2.0):
        y = rng.permutation(np.repeat([0, 1], [n_majority, n_minority]))
        x = rng.normal(size=(len(y), dim))
        x[:, 0] += gap * y
        return x, y

    return draw
