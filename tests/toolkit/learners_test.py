"""The linear model and the network, alone and behind a sampler."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

from ucml_jax import (
    InputError,
    Method,
    Status,
    hokashyap,
    linear,
    losses,
    network,
    samplers,
    splits,
    sweep,
    training_set,
    transforms,
)
from ucml_jax.network._batches import Batches

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
Y = np.arange(1200) % 6 == 0
X = np.float32((RANDOM.normal(size=(1200, 4)) + 0.7 * Y[:, None]) * [1, 10, 100, 0.1])
Z = StandardScaler().fit_transform(np.float64(X))
Y3 = np.where(~Y & (Z[:, 0] + Z[::-1, 1] < -1), 2, Y)
WEIGHT = RANDOM.uniform(0.2, 3, 1200)
RING = np.hypot(Z[:, 0], Z[:, 1]) < 0.7


def like(data, x, y, **rest):
    """Other rows with the same bounds, so that they share a program."""
    return dataclasses.replace(training_set(x, y, **rest), bounds=data.bounds)


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize(
    ("y", "loss", "class_weight"),
    [(Y, losses.cross_entropy, None), (Y3, losses.weighted_cross_entropy, "balanced")],
    ids=["two", "three"],
)
def test_the_linear_model_is_scikit_learns_logistic_regression(y, loss, class_weight):
    method = linear.method(loss, multiclass=y is Y3)
    mask = np.arange(1200) < 1000
    data = training_set(np.where(mask[:, None], X, np.nan), y, mask=mask, weight=WEIGHT)
    z = StandardScaler().fit(X[mask]).transform(np.float64(X))
    totals = np.bincount(y[mask], WEIGHT[mask])
    costs = dict(enumerate(totals.mean() / totals)) if class_weight else None
    for l2 in (0.0, 100.0):
        model, info = method.train(KEY, data, l2=l2)
        peer = LogisticRegression(C=1 / l2 if l2 else np.inf, class_weight=costs, tol=1e-9)
        peer.fit(z[mask], y[mask], WEIGHT[mask])
        assert info.status == Status.OK
        np.testing.assert_allclose(method.score(model, X), peer.decision_function(z), atol=0.02)
    assert method.train(KEY, data, max_steps=2)[1].status == Status.MAX_STEPS
    assert method.train(KEY, like(data, X, y, weight=y != 1))[1].status == Status.MISSING_CLASS
    assert method.train(KEY, like(data, X * np.nan, y))[1].status == Status.NON_FINITE


def test_newtons_method_takes_few_steps_on_unscaled_collinear_and_empty_columns():
    x = np.column_stack([X + 3 * X.std(0), X[:, 1], 0 * Y]).astype("f")
    method = linear.method(scaler=None)
    model, info = method.train(KEY, training_set(x, Y), l2=0.0)
    expected = LogisticRegression(C=np.inf, tol=1e-9).fit(Z, Y).decision_function(Z)
    np.testing.assert_allclose(method.score(model, x), expected, atol=0.01)
    assert info.iterations < 15


@pytest.mark.slow
def test_a_focal_linear_model_reaches_scipys_optimum_and_has_its_gradient():
    def optimum(gamma):
        def objective(w):
            p = expit(np.where(Y, 1, -1) * (Z @ w[:4] + w[4]))
            return (-((1 - p) ** gamma * np.log(p)).sum() + w[:4] @ w[:4] / 2) / 1200

        return scipy.optimize.minimize(objective, np.zeros(5), jac="3-point", tol=1e-11).x

    def solved(gamma):
        method = linear.method(losses.focal, scaler=None)
        model, _ = method.train(KEY, training_set(Z, Y), gamma=gamma, tolerance=1e-9)
        return jnp.append(model.weights, model.bias)

    with jax.enable_x64():
        found, slope = jax.device_get(jax.jvp(solved, (2.0,), (1.0,)))
    np.testing.assert_allclose(found, optimum(2.0), atol=1e-6)
    np.testing.assert_allclose(slope, (optimum(2.01) - optimum(1.99)) / 0.02, atol=1e-4)


@pytest.mark.slow
def test_a_sweep_of_a_composition_resamples_the_training_rows_alone():
    method = samplers.compose(samplers.random_over, linear.method())
    halves = splits.stratified(Y, 2)
    result = sweep.run(method, KEY, X, Y, halves, {"ratio": [0.1, 1.0]}, keep_scores=True)
    assert (result.metrics["tp"] + result.metrics["fn"] == 100).all()
    for scores, train, test in zip(result.scores, *halves, strict=True):
        z = StandardScaler().fit(X[train]).transform(X)
        plain, balanced = (
            LogisticRegression(class_weight=costs)
            .fit(z[train], Y[train])
            .decision_function(z[test])
            for costs in (None, {0: 1, 1: 5})
        )
        np.testing.assert_allclose(scores[0, test], plain, atol=0.02)
        assert np.abs(scores[1, test] - balanced).mean() < 0.2 < 1 < np.abs(plain - balanced).mean()


def seen_rows(scaler=transforms.standardize):
    """A method whose model is the training set that reached it."""
    return transforms.compose(scaler, Method(fit=lambda data, _: (data, None), score=max))


def test_a_sampler_runs_after_a_scaler_that_is_fitted_on_the_given_rows():
    method = samplers.compose(samplers.smote, seen_rows())
    model, info = method.train(KEY, training_set(X, Y), k=1)
    np.testing.assert_allclose(model.model.x[:1200], Z, atol=1e-5)
    base, partner = np.asarray(model.model.parents)[1200:2000].T
    apart = np.where(Y & ~np.eye(1200, dtype=bool), np.linalg.norm(Z[:, None] - Z, axis=2), np.inf)
    np.testing.assert_array_equal(partner, apart.argmin(1)[base])
    assert model.model.bounds.minority >= 1000
    assert info.status == Status.OK
    _, info = method.train(KEY, like(training_set(X, Y), X, np.arange(1200) < 3, mask=Z[:, 0] < 1))
    assert info.status == Status.FEW_NEIGHBOURS


def test_a_users_function_composes_and_its_parameters_join_the_methods():
    def shift(key, data, *, by=0.5, copies=1):
        x = jnp.tile(data.x + by, (copies, 1))
        y = jnp.tile(data.y, copies)
        return samplers.add_rows(data, x, y, mask=y & jnp.tile(data.mask, copies))

    method = samplers.compose(shift, seen_rows(None))
    assert (method.params, method.structural) == ({"by": 0.5, "copies": 1}, ("copies",))
    rows, _ = method.train(KEY, training_set(X, Y), by=2.0, copies=2)
    np.testing.assert_allclose(rows.x[1200:][rows.mask[1200:]], np.tile(X[Y] + 2, (2, 1)))
    assert rows.weight.sum() == 1600
    with pytest.raises(InputError, match="must return a TrainingSet"):
        samplers.compose(lambda key, data: data.x, seen_rows()).train(KEY, training_set(X, Y))


def test_a_composition_keeps_the_methods_settings_and_renames_a_parameter_that_is_taken():
    machine = hokashyap.method().with_params(c=7.0, k=4)
    method = samplers.compose(samplers.smote_enn, machine)
    assert method.params.items() >= {"c": 7, "k": 4, "smote_k": 5, "edited_neighbours_k": 3}.items()
    assert method == samplers.compose(samplers.smote_enn, hokashyap.method())
    for bad in ({"ratio": 3.0}, {"edited_neighbours_k": 0}, {"c": -1.0}):
        with pytest.raises(InputError, match="must be"):
            method.with_params(**bad)
    with pytest.raises(InputError, match="gamma must be zero or more"):
        network.method(losses.focal).with_params(gamma=-1.0)


def test_every_stated_search_space_is_valid():
    pairs = [(linear.method(), linear.SPACE), (network.method(), network.SPACE)]
    pairs += [(linear.method(f), losses.SPACES[name]) for name, f in losses.BY_NAME.items()]
    pairs += [
        (samplers.compose(f, linear.method()), samplers.SPACES[name])
        for name, f in samplers.BY_NAME.items()
    ]
    for method, space in pairs:
        for name, values in space.items():
            assert name not in method.structural
            assert [method.with_params(**{name: v}).params[name] for v in values] == list(values)


@pytest.mark.slow
def test_the_network_learns_a_disc_and_its_curves_reach_a_sweeps_result():
    method = network.method(losses.focal)
    result = sweep.run(method, KEY, X, RING, splits.stratified(RING, 2), {"gamma": [0.0, 2.0]})
    assert result.metrics["roc_auc"].min() > 0.99
    curves = result.info["loss_curve"]
    assert curves.shape == (2, 2, 20)
    assert (curves[..., -1] < curves[..., 0] / 2).all()
    assert (curves[:, 1] < curves[:, 0]).all()


@pytest.mark.slow
def test_early_stopping_returns_the_weights_of_the_lowest_validation_loss():
    x = np.float32(np.column_stack([Z, np.random.default_rng(1).normal(size=(1200, 30))]))
    method, data = network.method(scaler=None), training_set(x, Y)
    model, info = method.train(KEY, data, l2=0.0, patience=3)
    best = np.nanargmin(info.validation_curve)
    assert np.isfinite(info.validation_curve).sum() == best + 4 < 20
    assert info.steps == (best + 1) * method.params["steps"] / 20
    held = jax.jit(method.prepare, static_argnums=2)(KEY, data, Frozen(method.params))[0].validation
    labels = np.asarray(held.labels)[np.asarray(held.mask)]
    assert np.bincount(labels).tolist() == [150, 30]
    expected = log_loss(labels, expit(np.float64(method.score(model, held.x)))[: len(labels)])
    assert float(info.validation_curve[best]) == pytest.approx(expected, rel=1e-4)

    _, few = method.train(KEY, like(data, x, np.arange(1200) < 100))
    assert np.isnan(few.validation_curve).all()
    assert few.steps == method.params["steps"]
    assert method.train(KEY, data, learning_rate=1e30)[1].status == Status.NON_FINITE


class Frozen(dict):
    def __hash__(self):
        return 0


def batches_of(data, balanced):
    params = Frozen(validation_fraction=0.15, balanced_batches=balanced)
    return jax.jit(Batches.of, static_argnums=2)(jax.random.split(KEY), data, params)


def test_no_copy_or_descendant_of_a_held_out_row_is_trained_on():
    x = np.where(Y[:, None], Z[np.arange(1200) // 12 * 12], Z).astype("f")  # Equal pairs.
    data = samplers.smote(KEY, training_set(x, Y))
    batches = batches_of(data, balanced=False)
    held = np.asarray(batches.validation.x)[np.asarray(batches.validation.mask)]
    parents = x[np.asarray(data.parents)[np.asarray(batches.rows.mask)]].reshape(-1, 4)
    assert len(held) == 180
    assert set(map(tuple, held)) <= set(map(tuple, x)) - set(map(tuple, parents))
    for rows in (batches.rows, batches.validation):  # Both keep the balance that SMOTE made.
        np.testing.assert_allclose(np.bincount(rows.labels, rows.weight), 1000, rtol=1e-5)


def test_balanced_batches_hold_each_class_equally_and_reach_every_row():
    batches = batches_of(training_set(X, Y3), balanced=True)
    rows = jax.jit(jax.vmap(lambda step: batches.batch(step, 30)))(jnp.arange(80))
    assert {tuple(np.bincount(labels)) for labels in np.asarray(rows.labels)} == {(10, 10, 10)}
    assert set(np.ravel(rows.x[..., 0])) == set(X[np.asarray(batches.rows.mask), 0])


@pytest.mark.slow
def test_padding_rows_and_columns_changes_no_score_of_a_network_behind_a_sampler():
    method = samplers.compose(samplers.smote, network.method(multiclass=True)).with_params(steps=20)
    assert method.pad_columns(method, {}, (4,), (7,))[0] is method
    scaled = transforms.compose(transforms.min_max, method)
    assert method.pad_columns(scaled, {}, (4,), (7,)) is None
    wide = np.pad(X, ((0, 0), (0, 3)))
    plain, _ = method.train(KEY, training_set(X, Y3))
    padded, _ = method.train(KEY, training_set(wide, Y3, bucket=True))
    scores = method.score(plain, X)
    np.testing.assert_allclose(method.score(padded, wide), scores, atol=1e-3)
    assert roc_auc_score(Y3, jax.nn.softmax(scores), multi_class="ovr") > 0.8


@pytest.mark.slow
def test_a_users_own_network_and_optimiser_take_plain_gradient_steps():
    def init(key, x):
        return {"w": jnp.zeros((x.shape[1], 1)), "b": jnp.zeros(1)}

    method = network.method(
        init=init, apply=lambda p, x: x @ p["w"] + p["b"], optimizer=optax.sgd(0.5), scaler=None
    )
    assert not {"learning_rate", "hidden_units"} & method.params.keys()
    data = training_set(np.float32(Z), Y, weight=WEIGHT)
    model, _ = method.train(KEY, data, batch_size=1200, validation_fraction=0, steps=7, l2=50.0)
    w, rows = np.zeros(5), np.column_stack([Z, np.ones(1200)])
    for _ in range(7):
        gradient = rows.T @ (WEIGHT * (expit(rows @ w) - Y)) + 50 * np.append(w[:4], 0)
        w -= 0.5 * gradient / WEIGHT.sum()
    np.testing.assert_allclose(method.score(model, Z), rows @ w, atol=1e-5)
    with pytest.raises(InputError, match="apply must return logits of the shape"):
        network.method(init=init, apply=lambda p, x: x).train(KEY, data)
    with pytest.raises(InputError, match=r"apply must be a function of \(weights, x\)"):
        network.method(init=init)
