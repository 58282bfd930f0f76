import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ucml_jax.baselines._dubey import DubeyClassifier, k_medoids, sparse_logistic


def test_each_medoid_minimises_its_clusters_summed_distances(rng):
    x = rng.normal(size=(300, 2))
    medoids = k_medoids(x, 6, 100, rng)
    cluster = cdist(x, x[medoids]).argmin(axis=1)
    for index, medoid in enumerate(medoids):
        members = np.flatnonzero(cluster == index)
        assert medoid == members[cdist(x[members], x[members], "sqeuclidean").sum(axis=1).argmin()]


def test_medoids_are_distinct_rows_among_duplicates(rng):
    assert len(set(k_medoids(np.repeat(np.eye(2), 10, axis=0), 7, 5, rng))) == 7


def test_batched_l1_logistic_regression_matches_scipy(blobs):
    x, y = blobs(30, 30, dim=5, gap=1.5)
    penalties = [0.01, 0.1]
    found = sparse_logistic(x[None], y, np.array([penalties]), steps=1000)[0]

    def loss(parts, penalty):  # The weights are split into positive and negative parts.
        margins = (2 * y - 1) * (x @ (parts[:5] - parts[5:10]) + parts[10])
        return np.logaddexp(0, -margins).mean() + penalty * parts[:10].sum()

    bounds = [(0, None)] * 10 + [(None, None)]
    for weights, penalty in zip(found, penalties, strict=True):
        parts = minimize(loss, np.zeros(11), (penalty,), bounds=bounds, tol=1e-12).x
        np.testing.assert_allclose(weights, parts[:5] - parts[5:10], atol=1e-4)
    assert np.count_nonzero(found[1]) < np.count_nonzero(found[0])


def test_it_finds_planted_features_and_votes_over_balanced_sets(blobs):
    x, y = blobs(300, 30, dim=40)
    x[:, 17] -= 2 * y
    model = DubeyClassifier(n_sets=5, feature_shares=(1.0, 0.05), random_state=0).fit(x, y)
    assert set(model.features_) == {0, 17}
    assert [svm.shape_fit_ for svm in model.estimators_] == [(60, 2)] * 5
    assert set(np.round(5 * (model.decision_function(x) + 0.5), 9)) <= set(range(6))
