"""The Ho-Kashyap family as one `Method`."""

import jax
import jax.numpy as jnp

from ucml_jax import transforms
from ucml_jax._errors import check_name
from ucml_jax._method import Method, is_count, require
from ucml_jax._method import Params as Values
from ucml_jax._training_set import TrainingSet
from ucml_jax.hokashyap import _memberships as memberships
from ucml_jax.hokashyap._fit import SOLVERS, Info, fit, solve
from ucml_jax.hokashyap._neighbours import check_candidates
from ucml_jax.hokashyap._patterns import as_patterns, as_vectors, matrix_shapes
from ucml_jax.hokashyap._problem import (
    STARTS,
    WEIGHTINGS,
    Model,
    Params,
    Problem,
    decision_function,
    make_problem,
)

C_VALUES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)
"""The usual grid for c."""

MEMBERSHIPS = ("entropy", "binned_entropy", "balanced", "uniform", "fsvm", "fsvm_cil")
"""The values of the record's `membership` parameter."""

_BALANCING = ("entropy", "balanced", "fsvm_cil")

_VARIANTS: dict[str, Values] = {
    "ematmhks": {},
    "matmhks": {"membership": "uniform"},
    "mhks": {"membership": "uniform", "shape": "vector"},
    "hk": {"membership": "uniform", "shape": "vector", "c": 1e-6},
}

_CHOICES = {
    "membership": MEMBERSHIPS,
    "distance": memberships.DISTANCES,
    "decay": memberships.DECAYS,
    "weighting": WEIGHTINGS,
    "solver": tuple(SOLVERS),
    "start": STARTS,
}


def method(
    variant: str = "ematmhks", *, scaler: transforms.Transform | None = transforms.standardize
) -> Method:
    """A member of the family as a method record. Sample weights multiply the memberships.

    Its numeric parameters are those of `Params`, the entropy's `k`, FSVM-CIL's `cil_beta`, and
    `balance`: where a membership balances the classes, a majority row weighs (n₊/n₋)^balance.
    Its structural ones are `shape`, `membership`, `max_k`, `max_candidates`, `distance`, `decay`,
    `weighting`, `solver` and `start`. `shape` is (p, q), `"vector"`, or `None` for the patterns'
    own shape, which for vectors is the squarest of `matrix_shapes`.

    Args:
        variant: Sets the defaults. `"ematmhks"` has the entropy membership and `"matmhks"` none.
            `"mhks"` is the latter on vectors, and `"hk"` is that with almost no regulariser.
        scaler: Fitted on the training rows and applied first.

    Returns:
        The record, whose threshold is 0.
    """
    check_name("variant", variant, _VARIANTS)
    early = {
        "membership": "entropy",
        "balance": 1.0,
        "k": 10,
        "max_k": 20,
        "max_candidates": None,
        "cil_beta": 0.5,
        "distance": "own_centre",
        "decay": "linear",
        "weighting": "loss",
    }
    record = Method(
        prepare=_prepare,
        fit=_fit,
        score=_score,
        params={**Params()._asdict(), "shape": None, "solver": "hk", "start": "svd", **early},
        structural=("shape", "max_k", "max_candidates", *_CHOICES),
        prepare_params=tuple(early),
        check=_check,
    )
    return transforms.compose(scaler, record.with_params(**_VARIANTS[variant]))


def _prepare(key: jax.Array, data: TrainingSet, params: Values) -> Problem:
    thinning = jnp.asarray(1 if data.thinning is None else data.thinning, data.x.dtype)
    s = _membership(data, thinning, params)
    if params["membership"] in _BALANCING:
        full = memberships.balanced_membership(data.y, data.mask, dtype=s.dtype)
        thinned = jnp.where(data.y, 1, thinning)
        s *= (jnp.where(full > 0, full, 1) / thinned) ** (params["balance"] - 1) / thinned
    if params["weighting"] == "features":  # Sample weights belong in the loss even then.
        scaled = data.x * s.reshape(-1, *[1] * (data.x.ndim - 1))
        return make_problem(scaled, data.y, data.weight, data.mask)
    return make_problem(data.x, data.y, s * data.weight, data.mask)


def _membership(data: TrainingSet, thinning: jax.Array, params: Values) -> jax.Array:
    x, y, mask = as_vectors(data.x), data.y, data.mask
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
    shape, dim = params["shape"], len(problem.gram) - 1
    if shape == "vector":
        shape = (1, dim)
    elif shape is None:
        squarest = min(matrix_shapes(dim), key=sum)
        shape = problem.shape if problem.shape[0] > 1 else squarest
    numbers = Params(*(params[name] for name in Params._fields))
    return solve(problem.reshaped(shape), numbers, solver=params["solver"], start=params["start"])


def _score(model: Model, x: jax.Array) -> jax.Array:
    return decision_function(model, as_patterns(jnp.asarray(x), (len(model.u), len(model.v))))


def _check(params: Values) -> None:
    for name, choices in _CHOICES.items():
        check_name(name, params[name], choices)
    for name in ("c", "tolerance", "initial_margin", "cil_beta"):
        require(params[name] > 0, name, params, "positive")
    require(0 <= params["balance"] <= 1, "balance", params, "from 0 to 1")
    require(0 < params["rho"] < 1, "rho", params, "between 0 and 1")
    require(1 <= params["max_steps"] <= 1e9, "max_steps", params, "between 1 and 1e9")
    require(is_count(params["max_k"]), "max_k", params, "a positive integer")
    fits = params["k"] == int(params["k"]) and 1 <= params["k"] <= params["max_k"]
    require(fits, "k", params, f"an integer from 1 to max_k, which is {params['max_k']}")
    check_candidates(params["max_candidates"], params["max_k"])
    shape = params["shape"]
    is_pair = isinstance(shape, tuple) and len(shape) == 2 and all(map(is_count, shape))
    require(is_pair or shape in (None, "vector"), "shape", params, "(p, q), 'vector' or None")
