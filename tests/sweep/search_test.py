"""Lists of settings, random draws, seeds, and how `select` chooses when fits fail."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import ParameterSampler

from ucml_jax import InputError, Method, Status, splits, sweep, training_set, transforms, ucml
from ucml_jax.sweep import _runner, _settings

pytestmark = pytest.mark.usefixtures("strict")

KEY = jax.random.key(3)
Y = np.arange(150) < 22
X = np.float32(np.random.default_rng(0).normal(size=(150, 4)) + Y[:, None] * [1.5, 1, 0, 0])
HALVES = splits.stratified(Y, 3)
FOLDS = splits.folds(Y, 3, within=HALVES)


def _prepare(key, data, params):
    weight = data.y.astype(data.x.dtype)
    noise = params["noise"] * jax.random.normal(key, (4,), data.x.dtype)
    return weight @ data.x / weight.sum() + noise


def _fit(centre, params):
    kept = (jnp.arange(4) < params["columns"]).astype(centre.dtype)
    # It fails where the training rows' centre is past a limit, so on some folds only.
    status = jnp.where(centre[0] > params["limit"], int(Status.INDEFINITE), 0)
    return (centre + params["tilt"]) * kept, {"status": status}


TOY = Method(
    prepare=_prepare,
    fit=_fit,
    score=lambda model, x: x @ model,
    params={"noise": 0.0, "tilt": 0.0, "limit": 99.0, "columns": 4},
    structural=("columns",),
    prepare_params=("noise",),
    cpu_lanes=2,
    logits=True,
)


def scores_of(train, key=KEY, noise=0.0, tilt=0.0, columns=4, limit=None):
    centre = X[train & Y].mean(0) + noise * np.asarray(jax.random.normal(key, (4,)))
    return X[:, :columns] @ (centre + tilt)[:columns]


def key_of(split, fold=0, seed=None):
    key = KEY if seed is None else jax.random.fold_in(KEY, seed)
    return jax.random.fold_in(jax.random.fold_in(key, split), fold)


@pytest.mark.parametrize(
    "settings",
    [
        [{"tilt": 2.0}, {"tilt": -1.0}, {}],
        [{"tilt": 2.0, "noise": 1.0}, {"columns": 1, "noise": 3.0}, {"tilt": -1.0}],
        [{"columns": 1}, {"columns": 2}, {"columns": 1}],
    ],
)
def test_a_list_of_settings_gives_one_axis(settings):
    result = sweep.run(TOY, KEY, X, Y, HALVES, settings, metrics="roc_auc", keep_scores=True)
    assert result.axes == {"split": (0, 1, 2), "setting": (0, 1, 2)}
    for record, actual in zip(result.records(), result.scores.reshape(9, -1), strict=True):
        split, setting = record["split"], settings[record["setting"]]
        test = HALVES.test[split]
        expected = scores_of(HALVES.train[split], key_of(split), **setting)[test]
        np.testing.assert_allclose(actual[test], expected, atol=1e-5)
        assert record.items() >= setting.items()
        assert record["roc_auc"] == pytest.approx(roc_auc_score(Y[test], expected))
    assert result.best("roc_auc") == result.settings[result.metrics["roc_auc"].mean(0).argmax()]


@pytest.mark.slow
def test_a_random_search_over_seeds_equals_nested_loops():
    space = {"tilt": sweep.uniform(-1, 0), "noise": sweep.log_uniform(0.1, 1), "columns": [1, 2]}
    settings, seeds = sweep.draw(space, 12), [7, 2]
    options = {"criterion": "log_loss", "metrics": "youden", "seeds": seeds}
    chosen = sweep.select(TOY, KEY, X, Y, HALVES, FOLDS, settings, **options)
    assert list(chosen.validation.axes) == ["split", "fold", "seed", "setting"]
    assert len({each["columns"] for each in chosen.params}) == 2

    def loss(split, fold, seed, setting):
        train, test = (mask[split, fold] for mask in FOLDS)
        scores = scores_of(train, key_of(split, fold + 1, seed), **setting)
        return log_loss(Y[test], special.expit(scores[test]))

    for split, (train, test) in enumerate(zip(*HALVES, strict=True)):
        means = [sum(loss(split, f, s, each) for f in range(3) for s in seeds) for each in settings]
        assert chosen.params[split] == settings[np.argmin(means)]
        for at, seed in enumerate(seeds):
            expected = scores_of(train, key_of(split, 0, seed), **chosen.params[split])[test]
            np.testing.assert_allclose(chosen.scores[split, at, test], expected, atol=1e-5)
            youden = recall_score(Y[test], expected >= 0, average=None).sum() - 1
            assert chosen.metrics["youden"][split, at] == pytest.approx(youden, abs=1e-6)


@pytest.mark.parametrize("grid", [{"steps": [1, 3]}, [{"steps": 1}, {"steps": 3}]])
def test_curves_of_any_length_reach_the_result(grid):
    def fit(data, params):
        return data.x[0], {"loss_curve": jnp.arange(5.0, 5 + params["steps"]), "weights": data.x[0]}

    method = Method(fit=fit, score=TOY.score, params={"steps": 2}, structural=("steps",))
    info = sweep.run(method, KEY, X, Y, HALVES, grid, metrics=()).info
    assert list(info) == ["loss_curve"]
    np.testing.assert_array_equal(info["loss_curve"], [[[5, np.nan, np.nan], [5, 6, 7]]] * 3)


@pytest.mark.parametrize(
    "grid",
    [{"limit": [-9, 99], "tilt": [0.3, 0.5]}, [{"tilt": 0.3}, {"tilt": 0.5}, {"tilt": -9}]],
)
def test_coarse_padding_gives_the_same_selection_from_one_program(grid):
    traces = []

    def fit(centre, params):
        traces.append(params.keys())
        return _fit(centre, params)

    def select(**options):
        method = dataclasses.replace(TOY, fit=fit, cpu_lanes=4).with_params(noise=0.01)
        options |= {"criterion": "roc_auc", "metrics": ["tp", "fp"], "seeds": 2}
        return sweep.select(method, KEY, X, Y, HALVES, FOLDS, grid, **options)

    found = select(bucket="coarse")
    assert len(traces) == 1
    expected = select()
    assert len(traces) == 3
    assert (found.params, found.messages) == (expected.params, expected.messages)
    assert len({str(setting) for setting in found.params}) > 1
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    np.testing.assert_equal(found.metrics, expected.metrics)
    assert (list(found.validation.metrics), found.validation.scores) == (["roc_auc"], None)
    np.testing.assert_allclose(*(a.validation.metrics["roc_auc"] for a in (found, expected)), 1e-6)


@pytest.mark.parametrize("bucket", [False, "coarse"])
@pytest.mark.parametrize(
    "grid",
    [
        {"columns": [1, 4], "noise": [0.0, 0.5], "tilt": [-1.0, 0.3]},
        [{"columns": 1}, {"tilt": -1.0}, {"columns": 1, "tilt": -9.0}, {"tilt": 0.3}],
        {"tilt": np.linspace(-2, 1, 130)},
    ],
)
def test_held_out_scores_are_the_folds_own_at_the_chosen_setting(grid, bucket):
    method = dataclasses.replace(TOY, cpu_lanes=1)
    options = {"criterion": "roc_auc", "metrics": (), "keep_held_out": True, "bucket": bucket}
    chosen = sweep.select(method, KEY, X, Y, HALVES, FOLDS, grid, **options)
    for split, params in enumerate(chosen.params):
        expected = np.full(len(Y), np.nan)
        for fold, (train, test) in enumerate(zip(*(part[split] for part in FOLDS), strict=True)):
            expected[test] = scores_of(train, key_of(split, fold + 1), **params)[test]
        np.testing.assert_allclose(chosen.held_out[split], expected, atol=1e-5)
        final = scores_of(HALVES.train[split], key_of(split), **params)
        expected = np.where(HALVES.test[split], final, np.nan)
        np.testing.assert_allclose(chosen.scores[split], expected, atol=1e-5)


def test_a_shared_program_fits_only_what_is_asked_for():
    fits = []

    def fit(centre, params):
        jax.debug.callback(lambda tilt: fits.append(round(float(tilt), 1)), params["tilt"])
        return _fit(centre, params)

    method = dataclasses.replace(TOY, fit=fit, cpu_lanes=1)
    options = {"criterion": "roc_auc", "metrics": (), "bucket": "coarse"}
    chosen = sweep.select(method, KEY, X, Y, HALVES, FOLDS, {"tilt": [-9, 0.3]}, **options)
    jax.effects_barrier()
    assert sorted(fits) == sorted([-9, 0.3] * 9 + [params["tilt"] for params in chosen.params])


def test_without_jit_a_method_sees_numbers_in_a_fit_and_in_a_padded_sweep():
    seen = []

    def fit(centre, params):
        seen.append(float(params["tilt"]))
        return _fit(centre, params)

    method = dataclasses.replace(TOY, fit=fit, cpu_lanes=1)
    with jax.disable_jit():
        method.train(KEY, training_set(X, Y), tilt=2.0)
        one = splits.stratified(Y, 1)
        sweep.run(method, KEY, X, Y, one, {"tilt": [3, 4]}, metrics=(), bucket="coarse")
    assert seen == [2, 3, 4]


def test_pad_columns_must_be_a_function():
    with pytest.raises(InputError, match="pad_columns must be a function"):
        dataclasses.replace(TOY, pad_columns=True)


def test_a_cause_that_the_folds_and_the_final_fit_share_is_given_once():
    chosen = sweep.select(TOY, KEY, X, Y, HALVES, FOLDS, {"limit": [-9, -8]}, metrics=())
    assert chosen.messages[0].count(Status.INDEFINITE.advice) == 1


def test_new_draws_compile_nothing():
    def search(seed):
        settings = sweep.draw({"tilt": sweep.uniform(-1, 1)}, 3, seed=seed)
        sweep.select(TOY, KEY, X, Y, HALVES, FOLDS, settings, criterion="roc_auc", metrics=())

    search(0)
    with jax.no_tracing():
        search(1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sweep.uniform(-2, 3), stats.uniform(-2, 5)),
        (sweep.log_uniform(1e-3, 10), stats.loguniform(1e-3, 10)),
    ],
)
def test_numbers_follow_their_distribution(ours, theirs):
    values = [each["a"] for each in sweep.draw({"a": ours}, 5000)]
    assert stats.kstest(values, theirs.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("source", "shares"),
    [
        (sweep.integers(-1, 1), {-1: 1 / 3, 0: 1 / 3, 1: 1 / 3}),
        (sweep.log_integers(1, 3), {i: np.log((i + 1) / i) / np.log(4) for i in (1, 2, 3)}),
        ([None, (2, 5)], {None: 0.5, (2, 5): 0.5}),
        (stats.bernoulli(0.2), {0: 0.8, 1: 0.2}),
    ],
)
def test_discrete_values_follow_their_distribution(source, shares):
    values = [each["a"] for each in sweep.draw({"a": source}, 5000)]
    assert set(map(type, values)) == set(map(type, shares))
    assert {v: values.count(v) / 5000 for v in set(values)} == pytest.approx(shares, abs=0.025)


def test_a_larger_search_keeps_the_earlier_draws_and_parameters_are_independent():
    unit = sweep.uniform(0, 1)
    few, many = sweep.draw({"b": unit}, 5), sweep.draw({"a": unit, "b": unit}, 2000)
    assert few == [{"b": each["b"]} for each in many[:5]] != sweep.draw({"b": unit}, 5, seed=1)
    assert abs(np.corrcoef([list(each.values()) for each in many], rowvar=False)[0, 1]) < 0.06


def test_the_distributions_serve_scikit_learn():
    space = {"a": sweep.integers(2, 3), "b": sweep.choice(["x", "y"])}
    drawn = {tuple(each.values()) for each in ParameterSampler(space, 40, random_state=0)}
    assert drawn == {(2, "x"), (2, "y"), (3, "x"), (3, "y")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweep.log_uniform(0, 1), "must be positive"),
        (lambda: sweep.uniform(2, 1), "lower end first"),
        (lambda: sweep.uniform(0, np.inf), "finite numbers"),
        (lambda: sweep.integers(1, 2.5), "must be integers"),
        (lambda: sweep.draw({"c": []}, 3), "for c is empty"),
        (lambda: sweep.draw({"c": [1]}, 0), "count must be"),
        (lambda: sweep.run(TOY, KEY, X, Y, HALVES, {"tilt": sweep.uniform(0, 1)}), "sweep.draw"),
        (lambda: sweep.run(TOY, KEY, X, Y, HALVES, []), "at least one setting"),
        (lambda: sweep.run(TOY, KEY, X, Y, HALVES, [{"tlit": 1}]), "Unknown parameter 'tlit'"),
        (lambda: sweep.run(TOY, KEY, X, Y, HALVES, seeds=0), "seeds must be"),
        (lambda: sweep.run(ucml.method(), KEY, X, Y, HALVES, metrics="brier"), "--calibrate"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def _select(settings):
    return sweep.select(TOY, KEY, X, Y, HALVES, FOLDS, settings, criterion="roc_auc", metrics=())


def test_the_choice_rests_on_the_folds_that_ran_in_either_order():
    centres = np.array([X[train & Y, 0].mean() for train in FOLDS.train[0]])
    limit = float(np.sort(centres)[1:].mean())
    assert X[HALVES.train[0] & Y, 0].mean() < limit
    settings = [{"tilt": tilt, "limit": limit} for tilt in (-4.0, 0.3, 9.0)]
    ran = [(a, b) for a, b in zip(FOLDS.train[0], FOLDS.test[0], strict=True)]
    del ran[centres.argmax()]
    means = [sum(roc_auc_score(Y[b], scores_of(a, **s)[b]) for a, b in ran) for s in settings]
    for chosen in (_select(settings), _select(settings[::-1])):
        assert chosen.params[0] == settings[np.argmax(means)]
        assert chosen.status[0] == Status.FOLDS_FAILED
        assert "1 of the 3 inner fits" in chosen.messages[0]
        assert chosen.messages[0].endswith(Status.INDEFINITE.advice)


def test_settings_that_fail_in_different_folds_are_still_compared():
    values = np.array([[np.nan, 0.9, np.nan], [0.2, np.nan, np.nan], [0.3, 0.8, 1.0]])
    assert _settings.best_setting(values, np.where(np.isnan(values), 10, 0), np.arange(3.0)) == 1


def test_when_every_inner_fit_fails_the_message_holds_the_cause():
    chosen = _select([{"tilt": tilt, "limit": -9.0} for tilt in (1.0, 2.0, 3.0)])
    assert (chosen.status == Status.INDEFINITE).all()
    assert chosen.messages[0].endswith(f"nothing was tuned. {Status.INDEFINITE.advice}")


def test_a_probability_with_the_default_threshold_is_named():
    method = dataclasses.replace(TOY, score=lambda w, x: jax.nn.sigmoid(x @ w), logits=False)
    for threshold, status in [(0.0, Status.ALL_POSITIVE), (0.5, Status.OK)]:
        record = dataclasses.replace(method, threshold=threshold)
        assert (sweep.run(record, KEY, X, Y, HALVES, metrics=()).status == status).all()
    assert "threshold=0.5" in Status.ALL_POSITIVE.advice


@pytest.mark.parametrize("scaler", [None, transforms.standardize])
def test_an_undeclared_parameter_of_prepare_is_named(scaler):
    method = transforms.compose(scaler, dataclasses.replace(TOY, prepare_params=()))
    with pytest.raises(InputError, match="add 'noise' to its prepare_params"):
        sweep.run(method, KEY, X, Y, HALVES)
    with pytest.raises(InputError, match="add 'noise' to its prepare_params"):
        method.train(KEY, training_set(X, Y))
    with pytest.raises(InputError, match="prepare_params 'nois'"):
        dataclasses.replace(TOY, prepare_params=("nois",)).train(KEY, training_set(X, Y))


def test_a_parameter_that_holds_no_number_is_structural_without_being_declared():
    def fit(data, params):
        return params["pick"](data.x[0]) * {"up": 1, "down": -1}[params["way"]], None

    method = Method(fit=fit, score=lambda w, x: x @ w, params={"way": "up", "pick": jnp.abs})
    result = sweep.run(method, KEY, X, Y, HALVES, {"way": ["up", "down"]}, metrics="roc_auc")
    np.testing.assert_allclose(result.metrics["roc_auc"].sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(method.train(KEY, training_set(X, Y), way="down")[0], -abs(X[0]))


def test_only_ucmls_own_record_has_its_columns_padded(monkeypatch):
    class Reached(Exception):
        pass

    def stop(task, key, data, plan, indices):
        raise Reached(data.x.shape[1:], task.method.params["ridge"])

    def shape_and_ridge(method, grid=None):
        with pytest.raises(Reached) as caught:
            sweep.run(method, KEY, X, Y, HALVES, grid, bucket="auto")
        return caught.value.args

    monkeypatch.setattr(_runner, "run_program", stop)
    own = ucml.method()
    assert shape_and_ridge(own, {"sigma2_scale": [1, 2]}) == ((2048, 16), pytest.approx(4e-3))
    assert shape_and_ridge(own, {"sigma2_scale": range(1, 3000)}) == ((150, 4), 1e-3)
    assert shape_and_ridge(own, {"ridge": [1, 2]}) == ((150, 4), 1e-3)
    for other in (
        own.with_params(solver="dense"),
        transforms.compose(transforms.min_max, own),
        dataclasses.replace(own, score=lambda model, x: x[:, -1]),
    ):
        assert shape_and_ridge(other) == ((150, 4), 1e-3)
