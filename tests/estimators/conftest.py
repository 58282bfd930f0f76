"""Up to 512 rows, 16 columns, 32 positives and a ratio of 16 share one compiled program."""

import functools

import numpy as np
import pandas as pd
import pytest

from ucml_jax.estimators import METHODS, estimator_class

# Settings for the estimators whose defaults would make the batteries slow.
QUICK = {
    "auto": {"effort": "small", "n_landmarks": 32},
    "deep_ucml": {"steps": 40, "learning_rate": 0.03, "hidden_units": 16, "n_sets": 2},
}


@pytest.fixture(params=METHODS)
def classifier(request):
    """Each estimator's class in turn."""
    return functools.partial(estimator_class(request.param), **QUICK.get(request.param, {}))


@pytest.fixture
def blobs():
    def make(rare=20, common=180, columns=3, gap=4.0, seed=0):
        """Two Gaussian classes, `gap` apart in every column. The rare one has label 1."""
        random = np.random.default_rng(seed)
        y = random.permutation(np.arange(rare + common) < rare).astype(int)
        return random.normal(size=(len(y), columns)) + gap * y[:, None], y

    return make


@pytest.fixture
def claims():
    def make(rows=240, seed=0):
        """A table with an ID, text and gaps, in which amount and channel give fraud away."""
        random = np.random.default_rng(seed)
        fraud = random.permutation(rows) < rows // 10
        table = pd.DataFrame(
            {
                "claim_id": [f"C{seed}-{row}" for row in range(rows)],
                "age": np.where(random.random(rows) < 0.1, np.nan, random.normal(40, 9, rows)),
                "amount": random.normal(100, 10, rows) + 40 * fraud,
                "channel": np.where(random.random(rows) < 0.1 + 0.7 * fraud, "web", "shop"),
                "region": random.choice(np.array(["north", "south", None]), rows),
            }
        )
        return table, np.where(fraud, "fraud", "ok")

    return make
