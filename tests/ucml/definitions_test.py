"""Definitions of S, D and H of the user's own, against SciPy's solution for the same matrices."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from tests.ucml.angles import assert_same_angles
from ucml_jax import Bounds, InputError, Status, splits, sweep, training_set, ucml

pytestmark = pytest.mark.usefixtures("x64")

KEY = jax.random.key(0)
PARAMS = ucml.Params(sigma2=5.0, cost=6.0)
Y = np.arange(60) % 6 == 0
X = np.random.default_rng(0).normal(size=(60, 3)) + Y[:, None]


def robust_s(sets, *, decay=0.1):
    """Far rows weigh less, and the means are left in, so the weights of D - S are singular."""
    weights = jnp.exp(-decay * (sets.rows() ** 2).sum(-1))
    return ucml.Scatter(sets, jnp.zeros((sets.num_classes,) * 2), weights)


def uneven_d(sets, cost, majority_cost, *, gain=1.0):
    """It is indefinite, and its rank is the number of classes."""
    return ucml.Scatter(sets, gain * jnp.diag(jnp.linspace(-2.0, 0.5, sets.num_classes)))


def powered_h(sets, sigma2, *, power=2.0):
    ours = ucml.uncorrelated_matrix.structured(sets, sigma2)
    return dataclasses.replace(ours, row_weights=ours.row_weights**power)


def paired_h(sets, sigma2, *, shift=0.0):
    """Each block of H has full rank."""
    rows = sets.rows() + shift
    products = jnp.einsum("jna,lnb->jalb", rows, rows)
    others = 1 - jnp.eye(len(rows))
    return (products * others[:, None, :, None]).reshape(len(rows) * rows.shape[-1], -1)


def shrunk_s(sets):
    s = ucml.within_scatter(sets)
    return (s + jnp.diag(jnp.diagonal(s))) / 2


def d_with_rows(sets, cost, majority_cost):
    return dataclasses.replace(ucml.between_scatter.structured(sets, cost), row_weights=0.05)


def h_of_other_sets(sets, sigma2):
    return ucml.uncorrelated_matrix.structured(sets._replace(blocks=sets.blocks**2), sigma2)


def as_numpy(sets, form):
    """The matrix that a form's docstring states, by sums over the sets."""
    if not dataclasses.is_dataclass(form):
        return np.asarray(form)
    rows = np.asarray(form.sets.rows())
    weights = np.broadcast_to(0 if form.row_weights is None else form.row_weights, rows.shape[:2])
    if isinstance(form, ucml.CrossCovariance):
        r = [w @ x for w, x in zip(weights, rows, strict=True)]
        return float(form.scale) * (np.outer(r, r) - scipy.linalg.block_diag(*map(np.outer, r, r)))
    by_class = rows.reshape(len(rows), sets.num_classes, -1, rows.shape[-1])
    means = np.hstack(list(by_class.mean(2)))
    blocks = [x.T * w @ x for w, x in zip(weights, rows, strict=True)]
    return scipy.linalg.block_diag(*blocks) + means.T @ np.asarray(form.mean_weights) @ means


def scipy_solution(given, within=None, between=None, uncorrelated=None, count=None):
    sets = ucml.cleaned(given)
    v, _, dim = sets.blocks.shape
    s = as_numpy(sets, (within or ucml.within_scatter)(sets))
    d = as_numpy(sets, (between or ucml.between_scatter)(sets, 6.0, 1.0))
    h = as_numpy(sets, (uncorrelated or ucml.uncorrelated_matrix)(sets, 5.0))
    s = s + 1e-3 * np.trace(s) / len(s) * np.eye(len(s))
    factor = min(1, 0.9 / scipy.linalg.eigvalsh(d, s)[-1])
    values, vectors = scipy.linalg.eigh(-h, s - factor * d)
    count = count or v - 1
    return values[::-1][:count], vectors[:, -count:].reshape(v, dim, count)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "status"),
    [
        ({"within": robust_s, "uncorrelated": powered_h}, Status.OK),
        ({"between": functools.partial(uneven_d, gain=50.0)}, Status.COST_CAPPED),
        ({"within": shrunk_s, "uncorrelated": paired_h}, Status.DENSE_SOLVER),
        ({"between": d_with_rows}, Status.DENSE_SOLVER),
        ({"uncorrelated": h_of_other_sets}, Status.DENSE_SOLVER),
    ],
)
def test_a_definition_gives_the_eigenvectors_of_its_matrix(make_sets, padded, parts, status):
    model, info = ucml.fit(padded(make_sets()), PARAMS, **parts)
    assert Status(int(info.status)) == status
    assert (info.eigenvalues is None) == (status != Status.DENSE_SOLVER)
    assert_same_angles(model.projections[:6], scipy_solution(make_sets(), **parts)[1], 1e-6)


@pytest.mark.slow
def test_structured_definitions_keep_the_fast_solver_for_several_classes_and_many_columns():
    sets = ucml.MulticlassSets(np.random.default_rng(0).normal(size=(6, 3, 2, 8)))
    parts = {"within": robust_s, "between": uneven_d, "uncorrelated": powered_h}
    model, info = ucml.fit(sets, PARAMS, n_components=4, **parts)
    values, vectors = scipy_solution(sets, **parts, count=4)
    assert Status(int(info.status)) in (Status.OK, Status.COST_CAPPED)
    np.testing.assert_allclose(info.eigenvalues, values, rtol=1e-6)
    assert_same_angles(model.projections, vectors, 1e-6)


def test_a_dense_h_can_give_more_components_than_there_are_sets(make_sets):
    _, info = ucml.fit(make_sets(), PARAMS, n_components=24, uncorrelated=paired_h)
    values, _ = scipy_solution(make_sets(), uncorrelated=paired_h, count=24)
    assert 6 < (values > 0).sum() < 24
    np.testing.assert_allclose(info.eigenvalues, values.clip(min=0), rtol=1e-8)


@pytest.mark.slow
def test_our_own_functions_give_the_defaults_results(make_sets):
    ours = {
        "within": ucml.within_scatter,
        "between": ucml.between_scatter,
        "uncorrelated": ucml.uncorrelated_matrix,
    }
    assert ucml.method(**ours) == ucml.method()
    assert ucml.method(**ours).params == ucml.method().params
    expected, _ = ucml.fit(make_sets(), PARAMS)
    np.testing.assert_array_equal(ucml.fit(make_sets(), PARAMS, **ours)[0][0], expected[0])

    # A wrapper copies the function's attributes, but it is the wrapper that must run.
    wrapped = {n: functools.wraps(f)(lambda *a, f=f: f(*a)) for n, f in ours.items()}
    model, info = ucml.fit(make_sets(), PARAMS, **wrapped)
    assert int(info.status) == Status.DENSE_SOLVER
    assert_same_angles(model.projections, np.asarray(expected.projections))


def _flawed(kind):
    """One function, whose traced parameter picks the flaw, so that all cases share a program."""

    def structured_s(sets, *, flaw=0.0):
        ours = ucml.within_scatter.structured(sets)
        skew = jnp.where(flaw == 1, jnp.array([[0, 0.1], [0, 0]]), 0)
        means = jnp.where(flaw == 2, 3.0, 1.0) * ours.mean_weights + skew
        return ucml.Scatter(sets, means, jnp.where(flaw == 3, -1.0, 1.0))

    def structured_h(sets, sigma2, *, h_flaw=0.0):
        return ucml.CrossCovariance(sets, jnp.where(h_flaw == 1, 0.0, 1.0))

    def dense_s(sets, *, flaw=0.0):
        return structured_s(sets, flaw=flaw).dense()

    def dense_h(sets, sigma2, *, h_flaw=0.0):
        h = structured_h(sets, sigma2, h_flaw=h_flaw).dense()
        return jnp.where(h_flaw == 2, jnp.triu(h), jnp.where(h_flaw == 3, jnp.eye(len(h)), h))

    if kind == "dense":
        return ucml.method(within=dense_s, uncorrelated=dense_h, scaler=None)
    return ucml.method(within=structured_s, uncorrelated=structured_h, scaler=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["structured", "dense"])
def test_a_matrix_that_cannot_serve_gives_a_status_and_a_zero_model(kind):
    record, rows = _flawed(kind), training_set(X + 1, Y)
    cases = [
        ({"flaw": 1}, Status.ASYMMETRIC),
        ({"flaw": 2}, Status.INDEFINITE),
        ({"flaw": 3}, Status.INDEFINITE),
        ({"h_flaw": 1}, Status.NO_COMPONENT),
    ]
    if kind == "dense":
        cases += [({"h_flaw": 2}, Status.ASYMMETRIC), ({"h_flaw": 3}, Status.NO_COMPONENT)]
    assert not Status(int(record.train(KEY, rows)[1].status)).failed
    for values, status in cases:
        model, info = record.train(KEY, rows, **values)
        assert Status(int(info.status)) == status, values
        assert not np.any(model.projections)


@pytest.mark.slow
def test_their_parameters_are_swept_without_compiling_again():
    def run(**grid):
        record = ucml.method(
            soft=True, scaler=None, within=robust_s, between=uneven_d, uncorrelated=powered_h
        )
        return sweep.run(record, KEY, X, Y, half, grid, metrics=(), keep_scores=True).scores

    half = splits.stratified(Y, 1)
    run(decay=[0.5, 1], gain=[3, 4], power=[3, 4])
    with jax.no_tracing():
        scores = run(decay=[0, 0.2], gain=[0, 0.5], power=[1, 3])[0]

    train, test = half.train[0], half.test[0]
    key = jax.random.fold_in(jax.random.fold_in(KEY, 0), 0)
    model, _ = ucml.fit(
        ucml.sets_of(key, training_set(X[train], Y[train])),
        ucml.Params(2 * ucml.mean_square_distance(X[train]), None, 1e-3, 1, 1, 1),
        within=functools.partial(robust_s, decay=0.2),
        between=functools.partial(uneven_d, gain=0.5),
        uncorrelated=functools.partial(powered_h, power=3.0),
    )
    np.testing.assert_allclose(scores[1, 1, 1, test], ucml.soft_score(model, X[test]), atol=1e-7)
    for other in (scores[0, 1, 1], scores[1, 0, 1], scores[1, 1, 0]):
        assert np.nanmax(abs(other - scores[1, 1, 1])) > 1e-4


def test_a_sweep_budgets_for_the_dense_solver_only_where_it_will_run():
    def workspace(**parts):
        record = ucml.method(**parts)
        return record.workspace({n: record.params[n] for n in record.structural}, Bounds(8, 50), 4)

    assert workspace() == workspace(within=robust_s) == 0
    assert workspace(uncorrelated=paired_h) == workspace(between=d_with_rows) >= 200**2


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"within": lambda: 1}, r"within must be a function of \(sets\)"),
        ({"between": lambda sets, cost: 1}, r"function of \(sets, cost, majority_cost\)"),
        ({"within": lambda sets: jnp.eye(4)}, r"24 × 24 .* not the shape \(4, 4\)"),
        ({"uncorrelated": lambda sets, sigma2: None}, "uncorrelated must return .* not NoneType"),
        ({"within": lambda sets: ucml.Scatter(sets, 1.0)}, r"mean_weights must have the shape"),
        ({"uncorrelated": lambda s, _: ucml.CrossCovariance(s, jnp.ones(6))}, r"to \(6, 14\)"),
        ({"uncorrelated": powered_h, "similarity": jnp.maximum}, "must take the keyword"),
    ],
)
def test_functions_that_cannot_serve_are_refused(make_sets, parts, message):
    with pytest.raises(InputError, match=message):
        ucml.fit(make_sets(), PARAMS, **parts)


@pytest.mark.parametrize("field", ["sigma2", "cost", "ridge", "majority_cost", "ridge_floor"])
def test_a_parameter_that_is_not_finite_fails_the_fit(make_sets, field):
    for value in (np.inf, np.nan, -1.0, *[0.0] * (field == "sigma2")):
        model, info = ucml.fit(make_sets(), PARAMS._replace(**{field: value}))
        assert Status(int(info.status)) == Status.INVALID_INPUT
        assert not np.any(model.projections)


def test_a_width_at_which_h_underflows_fails_the_fit(make_sets):
    tiny = jax.tree.map(lambda rows: 1e-12 * rows, make_sets())
    _, info = ucml.fit(tiny, PARAMS._replace(sigma2=1e300))
    assert Status(int(info.status)) == Status.NO_COMPONENT
