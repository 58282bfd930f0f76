"""UCML as a `Method`, with parameters that are relative to the training rows."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax import transforms
from ucml_jax._arrays import as_float, as_mask, as_rows, keep_rows
from ucml_jax._method import Method, require
from ucml_jax._method import Params as Values
from ucml_jax._multiset import Factors, Multiset, Sets, block_size, check_limits, cleaned, factorise
from ucml_jax._training_set import Bounds, TrainingSet
from ucml_jax.ucml._fit import Info, Params, check_options, fit_factorised
from ucml_jax.ucml._neighbours import Model, soft_score, vote_share
from ucml_jax.ucml._partition import partition

SIGMA2_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
"""The paper's grid for σ², in multiples of σ₀²."""

_LIMITS = ("max_sets", "max_set_size")


class _Prepared(NamedTuple):
    sets: Sets
    factors: Factors
    sigma0_squared: jax.Array


def method(
    *, soft: bool = False, scaler: transforms.Transform | None = transforms.standardize
) -> Method:
    """UCML as a method record. It ignores sample weights, and flattens matrix patterns.

    Its numeric parameters are `sigma2_scale` (σ² over σ₀²), `cost_scale` (the cost of a miss over
    the rounded class ratio), `ridge` and `ridge_floor`. Its structural ones are
    `constant_coordinate`, `n_components`, `solver`, `ablation`, and the limits `max_sets` and
    `max_set_size`, which are off by default. See `Params`, `fit` and `partition`.

    Args:
        soft: `False` is the paper's method with its vote. `True` is ours, with the soft score
            and both safeguards.
        scaler: Fitted on the training rows and applied first.

    Returns:
        The record, whose threshold is 1/2.
    """
    record = Method(
        prepare=_prepare,
        fit=_fit,
        score=_soft_score if soft else _vote_share,
        params={
            "sigma2_scale": 2.0,
            "cost_scale": 1.0,
            "ridge": 1e-3,
            "ridge_floor": 1.0 if soft else 0.0,
            "constant_coordinate": soft,
            "n_components": None,
            "solver": "fast",
            "ablation": None,
            **dict.fromkeys(_LIMITS),
        },
        threshold=0.5,
        structural=("constant_coordinate", "n_components", "solver", "ablation", *_LIMITS),
        prepare_params=("ridge", "ridge_floor", *_LIMITS),
        check=_check,
        cpu_lanes=8,
        workspace=_workspace,
    )
    return transforms.compose(scaler, record)


def mean_square_distance(x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The paper's σ₀², the unit of its grid for σ².

    Args:
        x: Rows [n, dim].
        mask: Which rows are real [n]; all by default.

    Returns:
        The mean of ‖x_p - x_q‖² over all pairs of rows, which is twice the summed variances.
    """
    rows = as_float(x)
    used = as_mask(mask, len(rows))
    count = jnp.maximum(used.sum(), 1).astype(rows.dtype)
    mean = keep_rows(used, rows).sum(0, keepdims=True) / count
    return 2 * (keep_rows(used, rows - mean) ** 2).sum() / count


def sets_of(
    key: jax.Array,
    data: TrainingSet,
    *,
    max_sets: int | None = None,
    max_set_size: int | None = None,
) -> Multiset:
    """`partition` for a method record's training set, with matrix patterns flattened.

    Args:
        key: The random key of the shuffle.
        data: The rows, whose `bounds` give the static sizes.
        max_sets: The most sets to keep; all by default.
        max_set_size: As in `partition`.

    Returns:
        The balanced sets, for `fit`.
    """
    x, is_minority, size = as_rows(data.x), data.mask & data.y, data.bounds.minority
    # `flatnonzero` does the same with twice as much to compile.
    rank, index = jnp.cumsum(is_minority, dtype=jnp.int32), jnp.arange(len(x), dtype=jnp.int32)
    places = jnp.where(is_minority, rank - 1, size)
    minority = x[jnp.zeros(size, jnp.int32).at[places].set(index, mode="drop")]
    minority_mask = jnp.arange(size, dtype=jnp.int32) < rank[-1]
    check_limits(max_sets, max_set_size)
    masks = data.mask & ~data.y, minority_mask
    count = _most_sets(data.bounds, max_sets, max_set_size)
    return partition(key, x, minority, *masks, max_sets=count, max_set_size=max_set_size)


def _most_sets(bounds: Bounds, max_sets: int | None, max_set_size: int | None) -> int:
    count, size = bounds.ratio, block_size(bounds.minority, max_set_size)
    if size < bounds.minority:  # Smaller sets make more of them.
        count = math.ceil((bounds.ratio + 0.5) * bounds.minority / size)
    return min(count, max_sets or count)


def _prepare(key: jax.Array, data: TrainingSet, params: Values) -> _Prepared:
    sets = cleaned(sets_of(key, data, **{name: params[name] for name in _LIMITS}))
    factors = factorise(sets, params["ridge"], params["ridge_floor"])
    return _Prepared(sets, factors, mean_square_distance(data.x, data.mask))


def _fit(state: _Prepared, params: Values) -> tuple[Model, Info]:
    absolute = Params(
        sigma2=params["sigma2_scale"] * state.sigma0_squared,
        cost=params["cost_scale"] * state.sets.v,
        ridge=params["ridge"],
        ridge_floor=params["ridge_floor"],
        constant_coordinate=1.0 if params["constant_coordinate"] else None,
    )
    options = params["n_components"], params["solver"], params["ablation"]
    return fit_factorised(state.sets, state.factors, absolute, *options)


def _check(params: Values) -> None:
    require(params["sigma2_scale"] > 0, "sigma2_scale", params, "positive")
    for name in ("cost_scale", "ridge", "ridge_floor"):
        require(params[name] >= 0, name, params, "zero or more")
    is_flag = params["constant_coordinate"] in (True, False)
    require(is_flag, "constant_coordinate", params, "True or False")
    check_options(params["n_components"], params["solver"], params["ablation"])
    check_limits(params["max_sets"], params["max_set_size"])


def _workspace(params: Values, bounds: Bounds, dim: int) -> int:
    sets = _most_sets(bounds, params["max_sets"], params["max_set_size"])
    if params["solver"] == "dense" or params["ablation"] in ("nowei", "noboth"):
        return 8 * (sets * dim) ** 2
    return 8 * sets**2 if params["n_components"] else 0


def _vote_share(model: Model, x: jax.Array) -> jax.Array:
    return vote_share(model, as_rows(x))


def _soft_score(model: Model, x: jax.Array) -> jax.Array:
    return soft_score(model, as_rows(x))
