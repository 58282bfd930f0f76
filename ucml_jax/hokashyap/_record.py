"""The Ho-Kashyap family as one `Method`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax import transforms
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import as_vectors, keep_rows
from ucml_jax._core.method import Method, is_count, require
from ucml_jax._core.method import Params as Values
from ucml_jax._core.neighbours import check_candidates
from ucml_jax._core.parts import UserStep, WithStep, user_step
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.hokashyap import _memberships as memberships
from ucml_jax.hokashyap._fit import SOLVERS, Info, fit, solve
from ucml_jax.hokashyap._padding import TRACED_MEMBERSHIPS, Padding, solve_at_traced_shape
from ucml_jax.hokashyap._patterns import as_patterns, chosen_shape
from ucml_jax.hokashyap._problem import (
    LOSSES,
    STARTS,
    WEIGHTINGS,
    Model,
    Params,
    Problem,
    decision_function,
    make_problem,
)
from ucml_jax.hokashyap._smoothing import DIRECTIONS

C_VALUES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)
"""The usual grid for c."""

MEMBERSHIPS = ("entropy", "binned_entropy", "balanced", "uniform", "fsvm", "fsvm_cil")
"""The values of the record's `membership` parameter."""

_BALANCING = ("entropy", "balanced", "fsvm_cil")

_SMOOTH: Values = {"solver": "newton", "smooth_along": "both", "smoothness": 1.5, "c": 0.5}

# Each variant's membership, and where its other parameters differ from those of EMatMHKS.
_VARIANTS: dict[str, tuple[str, Values]] = {
    "ematmhks": ("entropy", {}),
    "matmhks": ("uniform", {}),
    "mhks": ("uniform", {"shape": "vector"}),
    "hk": ("uniform", {"shape": "vector", "c": 1e-6}),
    "matlssvc": ("uniform", {"loss": "squared"}),
    "mpsvm": ("balanced", {"shape": "vector", "loss": "squared", "penalise_bias": True}),
    "smooth_matmhks": ("balanced", {**_SMOOTH, "balance": 0.0, "rank": 4, "tolerance": 1e-3}),
    "smooth_mhks": ("balanced", {**_SMOOTH, "balance": 0.0, "shape": "vector"}),
}

_SOLVER_PARAMS: Values = {
    **Params()._asdict(),
    "smoothness": 0.0,
    "shape": None,
    "rank": 1,
    "smooth_along": None,
    "solver": "hk",
    "start": "svd",
}
_OBJECTIVE_PARAMS: Values = {"loss": "squared_hinge", "penalise_bias": False}

# The parameters of the named memberships, which a user's function replaces.
_MEMBERSHIP_PARAMS: Values = {
    "membership": "entropy",
    "balance": 1.0,
    "k": 10,
    "max_k": 20,
    "max_candidates": None,
    "cil_beta": 0.5,
    "distance": "own_centre",
    "decay": "linear",
}

_MEMBERSHIP_CHOICES = {
    "membership": MEMBERSHIPS,
    "distance": memberships.DISTANCES,
    "decay": memberships.DECAYS,
}
_SOLVER_CHOICES = {
    "weighting": WEIGHTINGS,
    "solver": SOLVERS,
    "start": STARTS,
    "loss": LOSSES,
}
_STRUCTURAL = (
    *("shape", "rank", "smooth_along", "penalise_bias", "max_k", "max_candidates"),
    *_MEMBERSHIP_CHOICES,
    *_SOLVER_CHOICES,
)


def method(
    variant: str = "ematmhks",
    *,
    scaler: transforms.Transform | None = transforms.standardize,
    membership: str | Callable[..., ArrayLike] | None = None,
) -> Method:
    """A member of the family as a method record. Sample weights multiply the memberships.

    Its numeric parameters are those of `Params`, `smoothness`, the entropy's `k`, FSVM-CIL's
    `cil_beta`, and `balance`: where a membership balances the classes, a majority row weighs
    (n₊/n₋)^balance. Its structural ones are `shape`, `membership`, `max_k`, `max_candidates`,
    `distance` and `decay`, and the other keywords of `fit`, such as `rank`. `shape` is (p, q),
    `"vector"`, or `None` for the patterns' own shape, which for vectors is the squarest of
    `matrix_shapes`. The papers' variants have `smooth_along=None`, which leaves smoothing out of
    their programs: set it together with `smoothness`.

    Args:
        variant: Sets the defaults. `"ematmhks"` has the entropy membership and `"matmhks"` none.
            `"mhks"` is the latter on vectors, and `"hk"` is that with almost no regulariser.
            `"matlssvc"` is the least-squares matrix machine, and `"mpsvm"` the proximal SVM with
            balanced classes. `"smooth_matmhks"` is our machine for images, with rank 4 and a
            penalty on roughness, and `"smooth_mhks"` is its control on vectors. Both have
            `balance=0`, which ranks best; raise it for more recall at the threshold of 0.
        scaler: Fitted on the training rows and applied first.
        membership: Replaces the variant's: one of `MEMBERSHIPS`, or `f(x, y, mask) -> s [n]` of the
            scaled rows or patterns, the minority's mask and the real rows' mask. Its keyword-only
            parameters become the record's, in place of those of the named memberships.

    Returns:
        The record, whose threshold is 0.
    """
    check_name("variant", variant, _VARIANTS)
    own_membership, settings = _VARIANTS[variant]
    if membership is None:
        membership = own_membership
    is_named = isinstance(membership, str)
    step = None if is_named else user_step("membership", membership, ["x", "y", "mask"])
    named = {**_MEMBERSHIP_PARAMS, "membership": membership} if is_named else {}
    early = named | {"weighting": "loss"}
    params = {**_SOLVER_PARAMS, **_OBJECTIVE_PARAMS, **early}
    record = Method(
        prepare=WithStep(_prepare, step),
        fit=_fit,
        score=_score,
        params=params,
        structural=tuple(name for name in _STRUCTURAL if name in params),
        prepare_params=tuple(early),
        check=_check if is_named else _check_solver,
    )
    settings = {name: value for name, value in settings.items() if name in params}
    if step:
        record = step.add_to(record, in_prepare=True)
    record = transforms.compose(scaler, record.with_params(**settings))
    return Padding.vouched(record, is_named and scaler in transforms.IGNORE_ZERO_COLUMNS)


def one_class(*, scaler: transforms.Transform | None = transforms.min_max) -> Method:
    """The one-class machine, which learns from the majority's rows alone.

    It separates them from the origin, as the one-class SVM of Schölkopf et al. does, with a squared
    slack: the origin stands in for the minority, with the weight of all those rows. A row is called
    positive when it lies on the origin's side of the majority's margin, as more do at a larger c.
    It has the parameters of `method`, apart from those of the memberships and the loss.
    `shape="vector"` gives the machine on vectors.

    Args:
        scaler: Fitted on all training rows and applied first. It must not centre them, since rows
            around the origin cannot be separated from it: such a fit is `COLLAPSED`.

    Returns:
        The record, whose threshold is -1.
    """
    record = Method(
        prepare=_against_origin,
        fit=_fit,
        score=_score,
        params=_SOLVER_PARAMS,
        threshold=-1.0,
        structural=tuple(name for name in _STRUCTURAL if name in _SOLVER_PARAMS),
        check=_check_solver,
    )
    return transforms.compose(scaler, record.with_params(solver="newton", c=0.01))


def _against_origin(key: jax.Array, data: TrainingSet, params: Values) -> Problem:
    majority = data.mask & ~data.y
    s = keep_rows(majority, data.weight)
    x = jnp.concatenate([data.x, jnp.zeros_like(data.x[:1])])
    is_origin = jnp.arange(len(x)) == len(data.x)
    return make_problem(x, is_origin, jnp.append(s, s.sum()), jnp.append(majority, True))


def _prepare(step: UserStep | None, key: jax.Array, data: TrainingSet, params: Values) -> Problem:
    s = _own_membership(step, data, params) if step else _rebalanced_membership(data, params)
    if params["weighting"] == "features":  # Sample weights belong in the loss even then.
        scaled = data.x * s.reshape(-1, *[1] * (data.x.ndim - 1))
        return make_problem(scaled, data.y, data.weight, data.mask)
    return make_problem(data.x, data.y, s * data.weight, data.mask)


def _own_membership(step: UserStep, data: TrainingSet, params: Values) -> jax.Array:
    function = step.bind(params)
    rows = keep_rows(data.mask, data.x), data.y & data.mask
    # By name where it has that name, since `entropy_membership` takes k before its mask.
    is_named = "mask" in inspect.signature(function).parameters
    s = function(*rows, mask=data.mask) if is_named else function(*rows, data.mask)
    if getattr(s, "shape", None) != data.y.shape:
        found = f"shape {s.shape}" if hasattr(s, "shape") else type(s).__name__
        raise InputError(f"The membership function must return a number per row, not {found}.")
    return keep_rows(data.mask, jnp.asarray(s, data.x.dtype))


def _rebalanced_membership(data: TrainingSet, params: Values) -> jax.Array:
    if not isinstance(choice := params["membership"], str):  # See `Padding`.
        named = ({**params, "membership": name} for name in TRACED_MEMBERSHIPS)
        branches = [functools.partial(_rebalanced_membership, data, each) for each in named]
        return jax.lax.switch(choice.astype(jnp.int32), branches)
    thinning = jnp.asarray(1 if data.thinning is None else data.thinning, data.x.dtype)
    s = _membership(data, thinning, params)
    if params["membership"] in _BALANCING:
        full = memberships.balanced_membership(data.y, data.mask, dtype=s.dtype)
        thinned = jnp.where(data.y, 1, thinning)
        s *= (jnp.where(full > 0, full, 1) / thinned) ** (params["balance"] - 1) / thinned
    return s


def _membership(data: TrainingSet, thinning: jax.Array, params: Values) -> jax.Array:
    x = as_vectors(data.x)
    y = data.y
    mask = data.mask
    search = {name: params[name] for name in ("max_k", "max_candidates")}
    search["majority_weight"] = thinning
    match params["membership"]:
        case "entropy":
            return memberships.entropy_membership(x, y, params["k"], mask, **search)
        case "binned_entropy":
            return memberships.binned_entropy_membership(x, y, params["k"], mask, **search)
        case "balanced":
            return memberships.balanced_membership(y, mask, dtype=x.dtype)
        case "fsvm":
            return memberships.fsvm_membership(x, y, mask)
        case "fsvm_cil":
            scores = None
            if params["distance"] == "hyperplane":
                s = memberships.balanced_membership(y, mask, dtype=x.dtype)
                scores = decision_function(fit(x, y, s, solver="newton", mask=mask)[0], x)
            options = {name: params[name] for name in ("distance", "decay")}
            options["beta"] = params["cil_beta"]
            return memberships.fsvm_cil_membership(x, y, mask, scores=scores, **options)
    return memberships.uniform_membership(y, mask, dtype=x.dtype)


def _fit(problem: Problem, params: Values) -> tuple[Model, Info]:
    if isinstance(params["shape"], jax.Array):  # See `Padding`.
        solver = functools.partial(_solve, params=params)
        return solve_at_traced_shape(solver, problem, params["shape"], params["room"])
    return _solve(problem.reshaped(chosen_shape(params["shape"], problem.shape)), params)


def _solve(problem: Problem, params: Values) -> tuple[Model, Info]:
    numbers = Params(*(params[name] for name in Params._fields))
    posed = {name: params[name] for name in _OBJECTIVE_PARAMS if name in params}
    problem = dataclasses.replace(problem, **posed)
    solved = {name: params[name] for name in ("solver", "start", "rank")}
    if params["smooth_along"]:
        solved |= {name: params[name] for name in ("smoothness", "smooth_along")}
    else:  # `check` cannot refuse a traced smoothness, so the fit does.
        numbers = numbers._replace(c=jnp.where(params["smoothness"] == 0, numbers.c, jnp.nan))
    return solve(problem, numbers, **solved)


def _score(model: Model, x: jax.Array) -> jax.Array:
    return decision_function(model, as_patterns(jnp.asarray(x), (len(model.u), len(model.v))))


def _check_solver(params: Values) -> None:
    for name, choices in _SOLVER_CHOICES.items():
        if name in params:
            check_name(name, params[name], choices)
    require(is_count(params["rank"]), "rank", params, "a positive integer")
    require(params["smoothness"] >= 0, "smoothness", params, "zero or more")
    if params["smooth_along"] is not None:
        check_name("smooth_along", params["smooth_along"], DIRECTIONS)
    elif params["smoothness"] > 0:
        raise InputError(
            "A smoothness needs a direction: set smooth_along to both, columns or rows."
        )
    require(params.get("penalise_bias", False) in (True, False), "penalise_bias", params, "a bool")
    for name in ("c", "tolerance", "initial_margin"):
        require(params[name] > 0, name, params, "positive")
    require(0 < params["rho"] < 1, "rho", params, "between 0 and 1")
    require(1 <= params["max_steps"] <= 1e9, "max_steps", params, "between 1 and 1e9")
    shape = params["shape"]
    is_pair = isinstance(shape, tuple) and len(shape) == 2 and all(map(is_count, shape))
    require(is_pair or shape in (None, "vector"), "shape", params, "(p, q), 'vector' or None")


def _check(params: Values) -> None:
    _check_solver(params)
    if callable(params["membership"]):
        raise InputError("Give a membership function as hokashyap.method(membership=function).")
    for name, choices in _MEMBERSHIP_CHOICES.items():
        check_name(name, params[name], choices)
    require(params["cil_beta"] > 0, "cil_beta", params, "positive")
    require(0 <= params["balance"] <= 1, "balance", params, "from 0 to 1")
    require(is_count(params["max_k"]), "max_k", params, "a positive integer")
    fits = params["k"] == int(params["k"]) and 1 <= params["k"] <= params["max_k"]
    require(fits, "k", params, f"an integer from 1 to max_k, which is {params['max_k']}")
    check_candidates(params["max_candidates"], params["max_k"])
