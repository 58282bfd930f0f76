"""The losses against their formulas in NumPy, and against optax and scikit-learn."""

import jax
import numpy as np
import optax
import pytest
from scipy.special import log_softmax
from sklearn.metrics import average_precision_score, log_loss
from sklearn.utils.class_weight import compute_sample_weight

from ucml_jax import InputError, losses

pytestmark = pytest.mark.usefixtures("x64")

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.uniform(0.5, 2, 60)
MASK = np.arange(60) % 6 > 0


def problem(classes):
    random = np.random.default_rng(classes)
    y = random.choice(classes, 60, p=[0.8, 0.2] if classes == 2 else [0.3, 0.6, 0.1])
    table = random.normal(size=(60, classes)) + np.eye(classes)[y]
    return (table[:, 1] - table[:, 0] if classes == 2 else table), y


def formula(name, logits, y, weight, n):
    z = np.stack([-logits / 2, logits / 2], 1) if logits.ndim == 1 else logits
    prior, own = n / n.sum(), np.eye(len(n))[y]

    def entropy(table):
        return -(own * log_softmax(table, 1)).sum(1)

    def costs(values):
        return (values / (values @ prior))[y]

    miss = 1 - np.exp(-entropy(z))
    if name == "auc_surrogate":
        sides = [(logits, y == 1)] if len(n) == 2 else [(z[:, c], y == c) for c in range(len(n))]
        squares = [
            np.average((1 - s[p, None] + s[~p]) ** 2, weights=np.outer(weight[p], weight[~p]))
            for s, p in sides
        ]
        return np.mean(squares) + 0.05 * np.average(costs(1 / n) * entropy(z), weights=weight)
    per_row = {
        "cross_entropy": entropy(z),
        "weighted_cross_entropy": costs(n**-0.5) * entropy(z),
        "focal": 2 * np.where(y == n.argmax(), 0.25, 0.75) * miss**2 * entropy(z),
        "class_balanced": costs(0.1 / (1 - 0.9**n)) * miss**0.5 * entropy(z),
        "logit_adjusted": entropy(z + 1.5 * np.log(prior)),
        "ldam": entropy(3 * (z - own * 0.5 * n**-0.25 / (n**-0.25).max())),
        "vector_scaling": entropy(z * (n / n.max()) ** 0.15 + np.log(prior)),
    }
    return np.average(per_row[name], weights=weight)


PARAMS = {
    "cross_entropy": {},
    "weighted_cross_entropy": {"power": 0.5},
    "focal": {"alpha": 0.75},
    "class_balanced": {"beta": 0.9, "gamma": 0.5},
    "logit_adjusted": {"tau": 1.5},
    "ldam": {"scale": 3.0},
    "vector_scaling": {},
    "auc_surrogate": {},
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", PARAMS)
def test_a_loss_follows_its_formula_with_a_mask_weights_and_traced_parameters(name, classes):
    logits, y = problem(classes)
    real = logits[MASK], y[MASK], WEIGHT[MASK]
    logits[~MASK] = np.nan
    y[~MASK] = 7
    loss = losses.BY_NAME[name]
    own, given = np.bincount(*real[1:]), np.bincount(*real[1:]) ** 2

    @jax.jit
    def both(params):
        return [loss(logits, y, MASK, WEIGHT, counts, **params) for counts in (None, given)]

    expected = [formula(name, *real, counts) for counts in (own, given)]
    np.testing.assert_allclose(both(PARAMS[name]), expected, rtol=1e-10)


def test_the_losses_that_other_libraries_have_agree_with_them():
    logits, y = problem(2)
    balanced = compute_sample_weight("balanced", y)
    expected = log_loss(y, 1 / (1 + np.exp(-logits)), sample_weight=balanced)
    assert jax.jit(losses.weighted_cross_entropy)(logits, y) == pytest.approx(expected)
    theirs = jax.jit(optax.losses.sigmoid_focal_loss)(logits, 1.0 * y, alpha=0.25).mean().item()
    assert jax.jit(losses.focal)(logits, y, alpha=0.25) == pytest.approx(2 * theirs, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_smooth_average_precision_approaches_the_exact_one(classes):
    logits, y = problem(classes)
    truth = y if classes == 2 else np.eye(3)[y]
    expected = average_precision_score(truth[MASK], logits[MASK], sample_weight=WEIGHT[MASK])
    loss = jax.jit(losses.ap_surrogate, static_argnames="bins")
    actual = loss(logits, y, MASK, WEIGHT, temperature=1e-4, bins=16_000, anchor=0.0)
    assert 1 - actual == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", losses.BY_NAME)
def test_gradients_are_finite_at_large_logits_without_positives_and_without_rows(name, classes):
    logits, y = problem(classes)
    params = {"gamma": 0.5} if name in ("focal", "class_balanced") else {}
    with jax.enable_x64(False):
        gradient = jax.jit(jax.value_and_grad(lambda *a: losses.BY_NAME[name](*a, **params)))
        hidden = np.float32(np.where(MASK, logits.T, np.nan).T)
        for scale in (0, 30, 1e6):
            for labels, mask in ((y, MASK), (0 * y, MASK), (y, ~np.ones(60, bool))):
                value, slopes = gradient(hidden * np.float32(scale), labels, mask)
                assert np.isfinite([value, *np.ravel(slopes)]).all()
                assert not np.asarray(slopes)[~mask].any()
        assert np.asarray(gradient(hidden, y, MASK)[1])[MASK].all()


def test_bad_input_is_refused_or_under_jit_gives_nan():
    logits, y = problem(2)
    for arguments, params, message in (
        ((logits, 2 * y), {}, "labels must number the classes from 0 to 1"),
        ((logits, y, None, -WEIGHT), {}, "No weight may be negative"),
        ((logits, y), {"gamma": -1.0}, "gamma must be zero or more"),
    ):
        with pytest.raises(InputError, match=message):
            losses.focal(*arguments, **params)
        assert np.isnan(jax.jit(losses.focal)(*arguments, **params))
    with pytest.raises(InputError, match=r"logits must be \[n\]"):
        losses.focal(logits[:, None], y)
