"""On padded rows the family runs one program, and gives what its static programs give."""

import dataclasses

import jax
import numpy as np
import pytest

from ucml_jax import InputError, hokashyap, kernels, splits, sweep, transforms

KEY = jax.random.key(0)


def table(rows, shape, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 8 == 0
    x = random.normal(size=(rows, *shape))
    x[y] += random.normal(size=shape)
    return x, y


def run(method, x, y, grid=None, **options):
    halves = splits.stratified(y, 2)
    return sweep.run(method, KEY, x, y, halves, grid, metrics=(), keep_scores=True, **options)


@pytest.mark.parametrize(
    ("shape", "params", "grid"),
    [
        ((7,), {}, {"shape": [(2, 4), (4, 2), (7, 1), (1, 9), "vector"], "c": [0.01, 10]}),
        ((6,), {}, {"membership": ["uniform", "entropy", "balanced"], "balance": [0.3, 1]}),
        ((18,), {"solver": "newton"}, [{"shape": (2, 9)}, {"shape": (6, 3), "c": 5}]),
        ((6,), {"start": "constant", "loss": "squared", "penalise_bias": True}, {"c": [3]}),
        ((5, 2), {"weighting": "features"}, {"shape": [None, "vector"]}),
    ],
)
def test_padding_changes_no_score_objective_or_count_of_steps(shape, params, grid):
    method = hokashyap.method().with_params(**params)
    x, y = table(120, shape)
    wide = shape if len(shape) > 1 else (64,)
    assert method.pad_columns(method, {}, shape, wide)
    with jax.enable_x64():
        found, expected = (run(method, x, y, grid, bucket=bucket) for bucket in ("auto", False))
    assert found.axes == expected.axes
    assert np.nanstd(expected.scores) > 0.1
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-7)
    np.testing.assert_allclose(found.info["objective"], expected.info["objective"], rtol=1e-7)
    np.testing.assert_array_equal(found.info["iterations"], expected.info["iterations"])
    np.testing.assert_array_equal(found.status, expected.status)


@pytest.mark.slow
def test_variants_shapes_tables_folds_and_final_fits_share_one_program(caplog):
    def select(variant, rows, dim, **axes):
        x, y = table(rows, (dim,))
        halves = splits.stratified(y, 3)
        parts = halves, splits.folds(y, within=halves)
        options = {"metrics": (), "bucket": "auto", "keep_held_out": True}
        grid = {"c": hokashyap.C_VALUES, **axes}
        return sweep.select(hokashyap.method(variant), KEY, x, y, *parts, grid, **options)

    select("ematmhks", 200, 10, shape=[(2, 5), (5, 2)])
    with jax.log_compiles():
        select("matmhks", 330, 7, shape=[(2, 4), (4, 2)])
        assert (select("mhks", 150, 16).status == 0).all()
        assert "run_program" not in caplog.text
        select("mhks", 150, 18)
        select("matmhks", 150, 42, shape=hokashyap.matrix_shapes(42)[:2])
    assert caplog.text.count("Finished XLA compilation of jit(run_program)") == 1


@pytest.mark.parametrize(
    "method",
    [
        hokashyap.method("smooth_matmhks"),
        hokashyap.method().with_params(rank=2),
        hokashyap.method(membership="fsvm_cil"),
        hokashyap.method().with_params(shape=(2, 40)),
        transforms.compose(transforms.min_max, hokashyap.method()),
        kernels.kernelize(hokashyap.method(scaler=None)),
        dataclasses.replace(hokashyap.method(), score=lambda model, x: x[:, -1]),
    ],
)
def test_a_record_that_zeros_or_a_traced_shape_might_change_is_not_padded(method):
    assert method.pad_columns is None or not method.pad_columns(method, {}, (6,), (16,))


def test_a_shape_too_small_for_the_real_columns_is_still_refused():
    with pytest.raises(InputError, match="2x2 cannot hold 6 features"):
        run(hokashyap.method(), *table(120, (6,)), {"shape": [(2, 3), (2, 2)]}, bucket="auto")


def test_newtons_solver_skips_only_the_padding_of_many_columns():
    x, y = table(300, (130,))
    s = np.random.default_rng(0).uniform(size=300)
    wide = [np.pad(a, [(0, 724)] + [(0, 0)] * (a.ndim - 1)) for a in (x, y, s)]
    with jax.enable_x64():
        found, expected = (
            hokashyap.fit(*rows, hokashyap.Params(max_steps=2), solver="newton")[0]
            for rows in (wide, (x, y, s))
        )
    np.testing.assert_allclose(found.v, expected.v, atol=1e-10)
