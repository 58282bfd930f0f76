import numpy as np
import pytest

from ucml_jax import ucml


@pytest.fixture
def make_sets():
    def make(v=6, m=7, dim=4, shift=1.0, seed=0):
        random = np.random.default_rng(seed)
        return ucml.Multiset(random.normal(size=(v, m, dim)), random.normal(shift, size=(m, dim)))

    return make


@pytest.fixture
def padded():
    def pad(sets, extra_sets=2, extra_rows=3):
        """Adds masked sets and rows, which hold NaN so that any use of them shows."""
        v, m, _ = sets.blocks.shape
        rows = ((extra_rows, 0), (0, 0))
        return ucml.Multiset(
            np.pad(sets.blocks, ((0, extra_sets), *rows), constant_values=np.nan),
            np.pad(sets.minority, rows, constant_values=np.nan),
            np.arange(m + extra_rows) >= extra_rows,
            np.arange(v + extra_sets) < v,
        )

    return pad
