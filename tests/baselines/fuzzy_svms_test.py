import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from ucml_jax import InputError
from ucml_jax.baselines import BASELINES


def svm():
    return SVC(C=10, gamma="auto")


def to_own_centre(x, y):
    return np.linalg.norm(x - np.array([x[y == 0].mean(0), x[y == 1].mean(0)])[y], axis=1)


def linear_decay(d, y):
    return 1 - d / (np.array([d[y == 0].max(), d[y == 1].max()])[y] + 1e-6)


def assert_is_weighted_svm(name, x, y, weights, **settings):
    model = BASELINES[name].build().set_params(**settings).fit(x, y)
    np.testing.assert_allclose(model.memberships(x, y), weights, atol=1e-5)
    expected = svm().fit(x, y, weights).decision_function(x)
    np.testing.assert_allclose(model.decision_function(x), expected, atol=0.02)
    assert np.abs(svm().fit(x, y).decision_function(x) - expected).max() > 0.1


def test_fsvm_discounts_rows_far_from_their_centre(blobs):
    x, y = blobs(200, 20)
    assert_is_weighted_svm("fsvm", x, y, linear_decay(to_own_centre(x, y), y))


@pytest.mark.parametrize(
    ("distance", "decay"),
    [("own_centre", "exponential"), ("overall_centre", "linear"), ("hyperplane", "exponential")],
)
def test_fsvm_cil_also_balances_the_classes(distance, decay, blobs):
    x, y = blobs(200, 20)
    d = {
        "own_centre": to_own_centre(x, y),
        "overall_centre": np.linalg.norm(x - x.mean(0), axis=1),
        "hyperplane": np.abs(svm().fit(x, y).decision_function(x)),
    }[distance]
    closeness = linear_decay(d, y) if decay == "linear" else 2 / (1 + np.exp(0.5 * d))
    weights = closeness * np.where(y == 1, 1, 0.1)
    assert_is_weighted_svm("fsvm_cil", x, y, weights, distance=distance, decay=decay)


def test_fsvm_cil_refuses_an_unknown_distance(blobs):
    with pytest.raises(InputError, match="own_centre"):
        BASELINES["fsvm_cil"].build().set_params(distance="centre").fit(*blobs(20, 4))


def test_efsvm_discounts_the_majority_by_bin_of_entropy(blobs):
    x, y = blobs(200, 20)
    share = y[NearestNeighbors(n_neighbors=10).fit(x).kneighbors()[1]].mean(axis=1)
    h = entropy([share, 1 - share])
    bins = np.digitize(h, np.histogram_bin_edges(h[y == 0], 10)[1:-1])
    assert_is_weighted_svm("efsvm", x, y, np.where(y == 1, 1, 1 - 0.05 * bins))


@pytest.mark.parametrize(("min_weight", "agreement"), [(0, 1.0), (0.05, 0.98)])
def test_bfsvm_enters_each_row_in_both_classes(min_weight, agreement, blobs):
    x, y = blobs(200, 20)
    s = LogisticRegression(class_weight="balanced").fit(x, y).predict_proba(x)[:, 1]
    both = svm().fit(x.repeat(2, axis=0), np.tile([1, 0], 220), np.column_stack([s, 1 - s]).ravel())
    model = BASELINES["bfsvm"].build().set_params(min_weight=min_weight).fit(x, y)
    assert (model.predict(x) == both.predict(x)).mean() >= agreement
    assert model.estimator_.shape_fit_[0] == 440 - (np.minimum(s, 1 - s) < min_weight).sum()
