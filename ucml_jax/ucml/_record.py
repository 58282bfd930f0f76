"""UCML as a `Method`, with parameters that are relative to the training rows."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax import transforms
from ucml_jax._core.arrays import as_float, as_mask, as_rows, keep_rows
from ucml_jax._core.method import Axes, Method, Padded, Shape, require
from ucml_jax._core.method import Params as Values
from ucml_jax._core.multiset import MulticlassSets, Multiset, Sets, check_limits, cleaned
from ucml_jax._core.parts import UserStep, WithStep
from ucml_jax._core.training_set import Bounds, ClassBounds, TrainingSet
from ucml_jax.ucml._costs import cost_matrix
from ucml_jax.ucml._fit import Info, Params, check_options, fit_factorised
from ucml_jax.ucml._matrices import Similarity
from ucml_jax.ucml._neighbours import AnyModel, soft_score, vote_share
from ucml_jax.ucml._partition import (
    Partition,
    multiclass_sets_of,
    partition_step,
    sets_of,
    sets_shape,
)
from ucml_jax.ucml._problem import (
    Definitions,
    Function,
    Within,
    definitions_of,
    factorised,
    is_structured_d,
    is_structured_h,
    is_structured_s,
)

SIGMA2_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
"""The paper's grid for σ², in multiples of σ₀²."""

_LIMITS = ("max_sets", "max_set_size")


class _Prepared(NamedTuple):
    sets: Sets
    s: Within
    sigma0_squared: jax.Array


def method(
    *,
    soft: bool = False,
    scaler: transforms.Transform | None = transforms.standardize,
    within: Function | None = None,
    between: Function | None = None,
    uncorrelated: Function | None = None,
    similarity: Similarity | None = None,
    partition: Partition | None = None,
    multiclass: bool = False,
) -> Method:
    """UCML as a method record. It ignores sample weights, and flattens matrix patterns.

    Its numeric parameters are `sigma2_scale` (σ² over σ₀²), `cost_scale` (the cost of a miss over
    the rounded class ratio), `ridge` and `ridge_floor`. Its structural ones are
    `constant_coordinate`, `n_components`, `solver`, `ablation`, and the limits `max_sets` and
    `max_set_size`, which are off by default. See `Params`, `fit` and `partition`.

    The keyword-only parameters of the functions below become parameters of the record.
    One whose default is a float is traced; an int, a bool, a string, a tuple or `None` makes it
    structural.

    Args:
        soft: `False` is the paper's method with its vote. `True` is ours, with the soft score
            and both safeguards.
        scaler: Fitted on the training rows and applied first.
        within: `f(sets)` in place of `within_scatter`, as in `fit`.
        between: `f(sets, cost, majority_cost)` in place of `between_scatter`, as in `fit`.
        uncorrelated: `f(sets, sigma2)` in place of `uncorrelated_matrix`, as in `fit`.
        similarity: `f(squared_distances, sigma2)` in place of the Gaussian α, as in `fit`.
        partition: `f(key, x, y, mask)`, which orders the rows before they are cut into blocks, as
            in `sets_of`. It sees the scaled rows.
        multiclass: Take any number of classes, and give scores [n, classes]. This adds the traced
            parameter `cost_matrix`, with the cost of calling class i class l in row i, column l.
            `[[1.0]]` makes all costs equal, and the default `[[0.0]]` takes them from the class
            sizes. `cost_scale` multiplies each cost of calling a row a commoner class.

    Returns:
        The record, whose threshold is 1/2.
    """
    order = partition_step(partition)
    definitions = definitions_of(within, between, uncorrelated, similarity)
    record = Method(
        prepare=WithStep(_prepare, (order, definitions)),
        fit=WithStep(_fit, definitions),
        score=_Score(soft, multiclass),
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
            **({"cost_matrix": ((0.0,),)} if multiclass else {}),
        },
        threshold=0.5,
        structural=("constant_coordinate", "n_components", "solver", "ablation", *_LIMITS),
        prepare_params=("ridge", "ridge_floor", *_LIMITS),
        check=_check,
        cpu_lanes=8,
        workspace=WithStep(_workspace, definitions),
        multiclass=multiclass,
        pad_columns=_pad_columns,
    )
    for step in filter(None, (order, *definitions)):
        record = step.add_to(record, in_prepare=step in (order, definitions.within))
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


def _prepare(
    steps: tuple[UserStep | None, Definitions], key: jax.Array, data: TrainingSet, params: Values
) -> _Prepared:
    partition, definitions = steps
    cut = sets_of if data.bounds.num_classes == 2 else multiclass_sets_of
    order = partition.bind(params) if partition else None
    sets = cleaned(cut(key, data, partition=order, **{name: params[name] for name in _LIMITS}))
    s = factorised(sets, definitions.s(sets, params), params["ridge"], params["ridge_floor"])
    return _Prepared(sets, s, mean_square_distance(data.x, data.mask))


def _fit(definitions: Definitions, state: _Prepared, params: Values) -> tuple[AnyModel, Info]:
    absolute = Params(
        sigma2=params["sigma2_scale"] * state.sigma0_squared,
        cost=_cost(state.sets, params),
        ridge=params["ridge"],
        ridge_floor=params["ridge_floor"],
        constant_coordinate=1.0 if params["constant_coordinate"] else None,
    )
    options = params["n_components"], params["solver"], params["ablation"]
    return fit_factorised(state.sets, state.s, absolute, definitions, params, *options)


def _cost(sets: Sets, params: Values) -> jax.Array:
    """`Params.cost`, from the record's relative parameters."""
    if "cost_matrix" not in params:
        return params["cost_scale"] * sets.v
    given = cost_matrix(sets, params["cost_matrix"], 1.0)
    matrix = jnp.where((given != 0).any(), given, cost_matrix(sets, None, 1.0))
    return matrix * cost_matrix(sets, params["cost_scale"], 1.0)


def _check(params: Values) -> None:
    require(params["sigma2_scale"] > 0, "sigma2_scale", params, "positive")
    for name in ("cost_scale", "ridge", "ridge_floor"):
        require(params[name] >= 0, name, params, "zero or more")
    costs = np.array(params.get("cost_matrix", [[0]]))
    is_valid = costs.shape == costs.shape[::-1] and costs.min() >= 0
    require(is_valid, "cost_matrix", params, "a square matrix with no negative cost")
    is_flag = params["constant_coordinate"] in (True, False)
    require(is_flag, "constant_coordinate", params, "True or False")
    check_options(params["n_components"], params["solver"], params["ablation"])
    check_limits(params["max_sets"], params["max_set_size"])


def _workspace(
    definitions: Definitions, params: Values, bounds: Bounds | ClassBounds, dim: int
) -> int:
    sets, size = sets_shape(bounds, params["max_sets"], params["max_set_size"])
    # Several classes repeat their rows through the sets, which can hold far more than the data.
    classes = bounds.num_classes
    repeated = 0 if classes == 2 else 4 * sets * classes * (size + classes) * (dim + classes)
    if not _is_fast(definitions, params, classes, dim):
        return repeated + 8 * (sets * dim) ** 2
    return repeated + (8 * sets**2 if params["n_components"] else 0)


def _is_fast(definitions: Definitions, params: Values, num_classes: int, dim: int) -> bool:
    """Whether the fast solver will run. `params` needs to hold only the structural values."""
    if params["solver"] == "dense" or params["ablation"] in ("nowei", "noboth"):
        return False
    names = [name for step in filter(None, definitions) for name in step.params]
    own = tuple((name, params[name]) for name in names if name in params)
    return _keeps_structure(definitions, own, num_classes, dim)


@functools.lru_cache(maxsize=256)
def _keeps_structure(
    definitions: Definitions, own: tuple[tuple[str, Any], ...], num_classes: int, dim: int
) -> bool:
    """Traces the definitions on small sets, to see what they return."""
    found = []

    def trace(rows: jax.Array) -> None:
        given = Multiset(rows[:, 0], rows[0, 1]) if num_classes == 2 else MulticlassSets(rows)
        sets = cleaned(given)
        number = jnp.ones_like(sets.v)
        found.append(is_structured_s(sets, definitions.s(sets, dict(own))))
        found.append(is_structured_d(sets, definitions.d(sets, number, number, dict(own))))
        found.append(is_structured_h(sets, definitions.h(sets, number, dict(own))))

    jax.eval_shape(trace, jax.ShapeDtypeStruct((8, num_classes, 8, dim), jnp.result_type(float)))
    return all(found)


def _pad_columns(record: Method, values: Axes, shape: Shape, wide: Shape) -> Padded | None:
    """Columns of zeros change nothing in the fast solver but the mean that its ridge is a share of.

    That is known of our own functions only, and not of a transform or a part of the user's.
    """
    if record not in (method(), method(soft=True)) or set(values) - {"sigma2_scale", "cost_scale"}:
        return None
    if not _is_fast(definitions_of(), record.params, 2, math.prod(wide)):
        return None
    return record.with_params(ridge=record.params["ridge"] * wide[0] / shape[0]), values


@dataclasses.dataclass(frozen=True)
class _Score:
    """The record's `score`. It compares by value, so a record built twice compiles once."""

    soft: bool
    multiclass: bool

    def __call__(self, model: AnyModel, x: jax.Array) -> jax.Array:
        scores = (soft_score if self.soft else vote_share)(model, as_rows(x))
        is_short = self.multiclass and scores.ndim == 1
        return jnp.stack([1 - scores, scores], axis=1) if is_short else scores
