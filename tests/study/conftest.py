import numpy as np
import pandas as pd
import pytest

from ucml_jax.data import Dataset


@pytest.fixture
def make_dataset():
    """Makes 200 rows of which every tenth is positive, `gap` apart from the rest."""

    def make(gap=1.5, seed=0, name="blobs", **fields):
        y = (np.arange(200) % 10 == 0).astype(np.int64)
        x = np.random.default_rng(seed).normal(size=(200, 3)) + gap * y[:, None]
        given = {"features": pd.DataFrame(x, columns=list("abc")), "y": y} | fields
        return Dataset(name=name, positive="rare", sha256="0", **given)

    return make
