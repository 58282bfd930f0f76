import numpy as np
from scipy.optimize import approx_fprime, least_squares

from ucml_jax.baselines._csmlp import CSMLPClassifier, forward, output_jacobian


def test_the_jacobian_matches_finite_differences(rng):
    x, scale, weights = rng.normal(size=(9, 3)), rng.random(9), rng.normal(size=11)
    expected = approx_fprime(weights, lambda w: scale * np.tanh(forward(w, x)[1]))
    np.testing.assert_allclose(output_jacobian(weights, x, scale).T, expected, atol=1e-6)


def test_minpack_cannot_improve_the_cost_weighted_error(blobs):
    x, y = blobs(180, 20, dim=2)
    model = CSMLPClassifier(2, weight_decay=0.01, max_iter=500, tol=1e-12, random_state=0)
    weights = model.fit(x, y).weights_
    cost = np.where(y == 1, 0.9, 0.1)

    def residuals(w):
        hidden = np.tanh(np.column_stack([x, np.ones(200)]) @ w[:6].reshape(2, 3).T)
        errors = np.tanh(hidden @ w[6:8] + w[8]) - (2 * y - 1)
        return np.concatenate([np.sqrt(cost / cost.sum()) * errors, np.sqrt(0.01) * w])

    polished = least_squares(residuals, weights, method="lm")
    np.testing.assert_allclose(weights, polished.x, atol=1e-3)


def test_costs_put_the_boundary_midway_at_fifty_to_one(blobs):
    model = CSMLPClassifier(random_state=0).fit(*blobs(5000, 100, dim=1))
    # Without costs it would lie at 1 + ln(50)/2, which is near 3.
    np.testing.assert_array_equal(model.predict([[0.7], [1.3]]), [0, 1])


def test_the_hidden_layer_learns_a_class_on_both_sides(rng, blobs):
    x, y = blobs(300, 30, dim=1, gap=5)
    model = CSMLPClassifier(random_state=0).fit(x * rng.choice([-1, 1], x.shape) / 2, y)
    np.testing.assert_array_equal(model.predict([[-2.5], [0], [2.5]]), [1, 0, 1])
