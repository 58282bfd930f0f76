import gc
import itertools
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ucml_jax import (
    Bounds,
    InputError,
    Method,
    Status,
    hokashyap,
    splits,
    sweep,
    training_set,
    ucml,
)
from ucml_jax._core import programs
from ucml_jax.sweep import _plan, _runner

pytestmark = pytest.mark.usefixtures("strict")

MAPS = Path("/proc/self/maps")
KEY = jax.random.key(3)
Y = np.arange(150) < 22
X = np.float32(np.random.default_rng(0).normal(size=(150, 4)) + Y[:, None] * [1.5, 1, 0, 0])
HALVES = splits.stratified(Y, 3)
FOLDS = splits.folds(Y, 3, within=HALVES)


class Info(NamedTuple):
    status: jax.Array


def _centre(key, data, params):
    weight = data.weight * data.y.astype(data.x.dtype)
    return weight @ data.x / weight.sum() * params["scale"]


def _fit(centre, params):
    kept = (jnp.arange(len(centre)) < params["columns"]).astype(centre.dtype)
    model = (centre + params["tilt"]) * kept * jnp.sqrt(params["gain"])
    return model, Info(jnp.where(params["gain"] == 7, int(Status.COLLAPSED), 0))


# Cheap to compile, and has a parameter of every kind.
TOY = Method(
    prepare=_centre,
    fit=_fit,
    score=lambda model, x: x @ model,
    params={"scale": 1.0, "tilt": 0.0, "gain": 1.0, "columns": 4},
    structural=("columns",),
    prepare_params=("scale",),
    cpu_lanes=2,
)
GRID = {"tilt": [-2.0, 0.0, 3.0], "columns": [1, 4], "scale": [-1.0, 1.0, 0.5]}


def toy_scores(train, scale=1.0, tilt=0.0, columns=4, x=X, weight=None):
    weight = None if weight is None else weight[train & Y]
    centre = np.average(x[train & Y], axis=0, weights=weight)
    return x[:, :columns] @ (centre * scale + tilt)[:columns]


def settings(grid):
    return [dict(zip(grid, cell, strict=True)) for cell in itertools.product(*grid.values())]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"chunk_size": 7}, {"memory_budget": 1, "bucket": True}])
def test_cells_land_on_their_labels_whatever_the_chunks(options):
    result = sweep.run(TOY, KEY, X, Y, FOLDS, GRID, metrics="roc_auc", keep_scores=True, **options)
    assert list(result.axes) == ["split", "fold", *GRID]
    records, scores = result.records(), result.scores.reshape(-1, len(Y))
    assert len(records) == 3 * 3 * 18
    for record, actual in zip(records, scores, strict=True):
        train, test = (mask[record["split"], record["fold"]] for mask in FOLDS)
        expected = toy_scores(train, **{name: record[name] for name in GRID})
        np.testing.assert_allclose(actual, np.where(test, expected, np.nan), atol=1e-5)
        assert record["roc_auc"] == pytest.approx(roc_auc_score(Y[test], expected[test]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "grid"),
    [
        (ucml.method(soft=True), {"sigma2_scale": [0.5, 4.0], "ridge_floor": [1.0, 5.0]}),
        (hokashyap.method(), {"c": [0.1, 1.0], "shape": [(2, 2), "vector"], "k": [3, 10]}),
    ],
)
def test_a_sweep_equals_a_loop_of_single_fits(method, grid):
    result = sweep.run(method, KEY, X, Y, HALVES, grid, metrics=(), keep_scores=True, bucket=True)
    for split, (train, test) in enumerate(zip(*HALVES, strict=True)):
        key = jax.random.fold_in(jax.random.fold_in(KEY, split), 0)
        for values, actual in zip(
            settings(grid), result.scores[split].reshape(-1, 150), strict=True
        ):
            model, _ = method.train(key, training_set(X[train], Y[train]), **values)
            np.testing.assert_allclose(
                actual[test], jax.jit(method.score)(model, X[test]), atol=2e-3
            )


@pytest.mark.slow
def test_select_equals_nested_loops():
    chosen = sweep.select(TOY, KEY, X, Y, HALVES, FOLDS, GRID, criterion="roc_auc")
    for split, (train, test) in enumerate(zip(*HALVES, strict=True)):

        def validated(values, split=split):
            pairs = zip(FOLDS.train[split], FOLDS.test[split], strict=True)
            return np.mean([roc_auc_score(Y[b], toy_scores(a, **values)[b]) for a, b in pairs])

        assert validated(chosen.params[split]) == pytest.approx(max(map(validated, settings(GRID))))
        expected = toy_scores(train, **chosen.params[split])[test]
        np.testing.assert_allclose(chosen.scores[split, test], expected, atol=1e-5)
        assert chosen.metrics["roc_auc"][split] == pytest.approx(roc_auc_score(Y[test], expected))


def test_test_rows_have_no_say_in_the_choice():
    x = np.where(HALVES.test[..., None], -9 * X, X)
    arguments = Y, HALVES, FOLDS, GRID
    plain = sweep.select(TOY, KEY, X, *arguments, criterion="roc_auc")
    spoiled = sweep.select(TOY, KEY, x, *arguments, criterion="roc_auc", x_per_split=True)
    assert spoiled.params == plain.params
    np.testing.assert_allclose(spoiled.scores, -9 * plain.scores, atol=1e-4)


def test_a_failing_cell_leaves_the_others_intact():
    result = sweep.run(TOY, KEY, X, Y, HALVES, {"gain": [1.0, -1.0, 4.0]})
    np.testing.assert_array_equal(result.status, [[0, Status.NON_FINITE, 0]] * 3)
    assert all(np.isnan(values[:, 1]).all() for values in result.metrics.values())
    expected = [roc_auc_score(Y[b], toy_scores(a)[b]) for a, b in zip(*HALVES, strict=True)]
    np.testing.assert_allclose(result.metrics["roc_auc"][:, [0, 2]].T, [expected] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("gains", "best"), [([9.0, 0.1, 2.0], 2.0), ([-1.0, 7.0, 50.0], 50.0), ([-1.0, 7.0, -2.0], 7.0)]
)
def test_ties_go_to_the_default_and_failed_or_collapsed_cells_lose(gains, best):
    assert sweep.run(TOY, KEY, X, Y, HALVES, {"gain": gains}).best() == {"gain": best}


def test_a_split_without_positives_is_reported_and_left_out_of_the_choice():
    train, test = HALVES.train.copy(), HALVES.test.copy()
    train[0] &= ~Y
    test[1] &= ~Y
    result = sweep.run(TOY, KEY, X, Y, splits.Splits(train, test), {"tilt": [-9.0, 1.0]})
    np.testing.assert_array_equal(result.status[:, 0], [Status.MISSING_CLASS, 0, 0])
    np.testing.assert_array_equal(np.isnan(result.metrics["roc_auc"][:, 0]), [True, True, False])
    assert result.best("roc_auc") == {"tilt": 1.0}


def test_weights_reach_the_method_without_a_grid():
    weight = np.random.default_rng(1).random(150)
    result = sweep.run(TOY, KEY, X, Y, HALVES, metrics=(), keep_scores=True, weight=weight)
    train, test = HALVES.train[2], HALVES.test[2]
    expected = toy_scores(train, weight=weight)[test]
    np.testing.assert_allclose(result.scores[2, test], expected, atol=1e-5)


def test_shared_work_runs_once_and_new_numbers_do_not_retrace():
    traces, runs = [], []

    def prepare(key, data, params):
        traces.append(1)
        jax.debug.callback(lambda _: runs.append(1), data.x)
        return _centre(key, data, params)

    method = Method(**vars(TOY) | {"prepare": prepare})
    halves = splits.stratified(Y, 2)
    for gain in (1.0, 2.0):
        grid = {"tilt": np.arange(5) * gain, "columns": [1, 4]}
        sweep.run(method.with_params(gain=gain), KEY, X, Y, halves, grid, metrics=())
    jax.effects_barrier()
    assert (len(traces), len(runs)) == (1, 2 * 2)


def test_working_memory_does_not_grow_with_the_grid(monkeypatch):
    sizes, program = [], _runner.run_program

    def measuring(task, *arguments):
        compiled = program.quick.lower(task, *arguments).compile()
        sizes.append(compiled.memory_analysis().temp_size_in_bytes)
        return compiled(*arguments)

    monkeypatch.setattr(_runner, "run_program", measuring)
    x, y = np.tile(X, (40, 1)), np.tile(Y, 40)
    for cells in (10, 1000):
        grid = {"tilt": np.arange(cells)}
        sweep.run(TOY, KEY, x, y, splits.stratified(y, 2), grid, metrics=["f1"], chunk_size=10)
    assert sizes[1] < 1.5 * sizes[0]


def test_a_dense_route_runs_one_fit_at_a_time_when_the_budget_holds_only_one():
    def lanes(method):
        plan = _plan.make_plan(method, {"cost_scale": tuple(range(8))}, X.dtype)
        return _plan.choose_widths(method, plan, X[None], Bounds(1, 1000), None, 2**29).fit

    assert (lanes(ucml.method()), lanes(ucml.method().with_params(ablation="nowei"))) == (8, 1)


@pytest.mark.skipif(not MAPS.exists() or jax.default_backend() != "cpu", reason="Linux on a CPU")
def test_old_programs_give_their_memory_mappings_back(monkeypatch):
    monkeypatch.setattr(programs, "MAX_MAPPINGS", 0)
    monkeypatch.setattr(programs, "_SECONDS_BETWEEN_COUNTS", 0)
    counts = []
    for rows in range(140, 144):
        sweep.run(TOY, KEY, X[:rows], Y[:rows], splits.stratified(Y[:rows], 2), metrics=["f1"])
        gc.collect()
        counts.append(len(MAPS.read_text().splitlines()))
    programs.release_programs_if_crowded()
    gc.collect()
    one_program = counts[-1] - len(MAPS.read_text().splitlines())
    assert one_program > 20
    assert counts[-1] - counts[1] < one_program


def test_no_setting_is_best_when_all_failed():
    method = Method(**vars(TOY) | {"fit": lambda centre, _: (centre, {"status": 10})})
    with pytest.raises(InputError, match="every fit failed"):
        sweep.run(method, KEY, X, Y, HALVES, metrics=["f1"]).best("f1")


@pytest.mark.slow
def test_shuffled_labels_score_at_chance():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(10, 600, 5)), np.arange(600) < 60
    x[:, y] += 1.5
    halves = splits.stratified(y, 10)
    arguments = y, halves, splits.folds(y, 3, within=halves), {"sigma2_scale": [0.5, 2.0, 8.0]}
    shuffled = np.stack([random.permutation(table) for table in x])
    real, chance = (
        sweep.select(ucml.method(), KEY, rows, *arguments, x_per_split=True).metrics["roc_auc"]
        for rows in (x, shuffled)
    )
    assert real.mean() > 0.95
    assert abs(chance.mean() - 0.5) < 0.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"sigma": [1]}}, "Unknown parameter 'sigma'. Choose from: sigma2_scale, cost"),
        ({"grid": {"ridge": []}}, "empty"),
        ({"grid": {"ridge": 3}}, "list of values"),
        ({"grid": {"ridge": [1, "a"]}}, "finite number"),
        ({"grid": {"sigma2_scale": [1, -1]}}, "positive"),
        ({"grid": {"ridge": range(2000), "cost_scale": range(2000)}}, "1,000,000 cells"),
        ({"criterion": "auc"}, "Unknown metric"),
        ({"x": X[1:]}, "a row for each of 150"),
        ({"splits": splits.Splits(HALVES.train, HALVES.train)}, "both the training and the test"),
        ({"splits": splits.Splits(HALVES.test, HALVES.train)}, "leak"),
    ],
)
def test_mistakes_are_refused_by_name(change, message):
    arguments = {"x": X, "y": Y, "splits": HALVES, "folds": FOLDS, "grid": {}} | change
    with pytest.raises(InputError, match=message):
        sweep.select(ucml.method(), KEY, **arguments)
