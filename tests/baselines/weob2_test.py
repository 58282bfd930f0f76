import numpy as np
import pytest
from sklearn.linear_model import Ridge

from ucml_jax.baselines._weob2 import (
    OnlineNetworks,
    WEOB2Classifier,
    sampling_rates,
    smoothed_gmean,
)


def test_rates_and_recalls_match_a_row_by_row_stream(rng):
    y = (rng.random(200) < 0.15).astype(int)
    predicted = np.where(rng.random(200) < 0.8, y, 1 - y)
    sizes, recalls, rates, history = np.zeros(2), np.zeros(2), [], []
    for label, guess in zip(y, predicted, strict=True):
        sizes = 0.9 * sizes + 0.1 * (np.arange(2) == label)
        recalls[label] = 0.9 * recalls[label] + 0.1 * (guess == label)
        rates.append([sizes.max() / sizes[label], sizes.min() / sizes[label]])
        history.append(recalls.copy())
    np.testing.assert_allclose(sampling_rates(y, 0.9), rates)
    expected = np.sqrt(np.mean(history[-50:], axis=0).prod())
    assert smoothed_gmean(y, predicted, 0.9, 50) == pytest.approx(expected)


def test_a_member_is_the_ridge_regression_on_its_repeated_rows(rng, blobs):
    x, y = blobs(60, 20)
    networks, repeats = OnlineNetworks(3, 3, 6, 0.5, rng), rng.poisson(1.0, (80, 3))
    hidden = np.array([networks.hidden(row) for row in x])
    for step in range(80):
        networks.learn(hidden[step], y[step], repeats[step])
    for i in range(3):
        batch = Ridge(0.5, fit_intercept=False).fit(hidden[:, i], y, sample_weight=repeats[:, i])
        np.testing.assert_allclose(networks.output_weights[i], batch.coef_, atol=1e-10)


def test_the_ensemble_with_the_better_gmean_answers(blobs):
    # Decayed sizes cap oversampling at 9 to 1, which is too little at 60 to 1.
    x, y = blobs(1500, 25)
    model = WEOB2Classifier(n_estimators=5, random_state=0).fit(x, y)
    assert model.gmeans_[1] > model.gmeans_[0]
    rare = blobs(0, 300)[0]
    recall = model.predict(rare).mean()
    model.chosen_ = 0
    assert recall > model.predict(rare).mean() + 0.2
