"""DeepUCML as a `Method`."""

from ucml_jax import transforms
from ucml_jax._base.limits import MAX_DEEP_SETS
from ucml_jax._core.method import Method, Params, require, require_count
from ucml_jax._core.training_set import Bounds
from ucml_jax.deep._fit import NOT_NEGATIVE, fit, prepare
from ucml_jax.deep._model import COMPONENTS, soft_score, vote_share
from ucml_jax.network._loop import check_steps

# Each structural parameter's default, least and greatest value.
_SIZES = {
    "hidden_units": (64, 1, 1024),
    "num_sets": (16, 1, MAX_DEEP_SETS),
    "max_set_size": (128, 2, 2048),
    "batch_size": (16, 2, 512),
}


def method(
    *, soft: bool = True, scaler: transforms.Transform | None = transforms.standardize
) -> Method:
    """DeepUCML as a record. It ignores sample weights.

    Its numeric parameters are `within_weight`, `between_weight`, `uncorrelated_weight`,
    `cost_scale`, `steps`, `learning_rate` and `weight_decay`. Its structural ones are
    `hidden_units`, `num_sets`, `max_set_size` and `batch_size`. docs/deep.md describes each.

    Args:
        soft: `True` scores by `ucml.soft_score`, and `False` by `ucml.vote_share`.
        scaler: Fitted on the training rows and applied first. The network needs standardised rows.
            With one, the model is a `transforms.Composed`, which `project` does not take.

    Returns:
        The record, whose threshold is 1/2.
    """
    sizes = {name: default for name, (default, _, _) in _SIZES.items()}
    record = Method(
        prepare=prepare,
        fit=fit,
        score=soft_score if soft else vote_share,
        params={**NOT_NEGATIVE, "steps": 300, "learning_rate": 0.01, **sizes},
        threshold=0.5,
        structural=tuple(sizes),
        check=_check,
        workspace=_workspace,
    )
    return transforms.compose(scaler, record)


def _check(params: Params) -> None:
    for name, (_, least, most) in _SIZES.items():
        require_count(name, params, least, most)
    for name in NOT_NEGATIVE:
        require(params[name] >= 0, name, params, "zero or more")
    check_steps(params)
    is_stable = params["learning_rate"] * params["weight_decay"] < 1
    require(is_stable, "weight_decay", params, "less than 1 / learning_rate")


def _workspace(params: Params, bounds: Bounds, dim: int) -> int:
    v, hidden = params["num_sets"], params["hidden_units"]
    outputs, rows = v * COMPONENTS, 4 * params["batch_size"] + params["max_set_size"]
    return 4 * hidden * (dim + outputs) + (v + 1) * rows * (dim + hidden + outputs)
