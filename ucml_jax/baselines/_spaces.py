"""What a random search draws each competitor's settings from."""

from typing import Any

from ucml_jax.sweep import integers, log_integers, log_uniform, uniform

_WEIGHTS = {"class_weight": ("balanced", None)}
_FOREST = {"max_features": uniform(0.1, 1.0), "min_samples_leaf": log_integers(1, 20)}
_BOOSTING = {"n_estimators": integers(50, 400), "learning_rate": log_uniform(0.01, 0.3)}
_SAMPLED = {
    "subsample": uniform(0.6, 1.0),
    "colsample_bytree": uniform(0.5, 1.0),
    "reg_lambda": log_uniform(1e-3, 10),
}
_LEAVES = {"num_leaves": integers(4, 63), "min_child_samples": integers(2, 40)}
_LIGHTGBM = {**_BOOSTING, **_SAMPLED, **_LEAVES, "subsample_freq": (1,)}
_XGBOOST = {
    **_BOOSTING,
    **_SAMPLED,
    "max_depth": integers(2, 10),
    "min_child_weight": log_uniform(0.1, 10),
}
_NETWORK = {"hidden_units": integers(2, 10), "weight_decay": log_uniform(1e-4, 0.1)}
_RBF = {"C": log_uniform(0.1, 1000), "relative_gamma": log_uniform(0.03, 10)}


def _nested(space: dict[str, Any]) -> dict[str, Any]:
    return {f"estimator__{name}": values for name, values in space.items()}


SPACES: dict[str, dict[str, Any]] = {
    "mcca": {"ridge": log_uniform(1e-4, 1), "component_share": uniform(0.1, 1.0)},
    "mvda": {"ridge": log_uniform(1e-4, 10)},
    "mwmote": _nested(_NETWORK),
    "csmlp": _NETWORK,
    "weob2": {"hidden_units": log_integers(5, 50), "ridge": log_uniform(0.01, 100)},
    "gsvm_ru": _RBF,
    "eusboost": {"n_estimators": integers(5, 20)},
    "jia": _nested(_NETWORK),
    **dict.fromkeys(["fsvm", "bfsvm", "fsvm_cil", "efsvm"], _RBF),
    "logreg": {"C": log_uniform(1e-3, 1000), **_WEIGHTS},
    "svc": {"C": log_uniform(0.01, 1000), "gamma": log_uniform(1e-4, 3), **_WEIGHTS},
    "extra_trees": _FOREST | _WEIGHTS,
    "lightgbm": _LIGHTGBM,
    "lightgbm_weighted": _LIGHTGBM,
    "catboost": {**_BOOSTING, "depth": integers(3, 8), "l2_leaf_reg": log_uniform(1, 10)},
    "xgboost": _XGBOOST,
    "xgboost_weighted": _XGBOOST,
    "balanced_rf": _FOREST,
    "easy_ensemble": {"n_estimators": integers(5, 30), "replacement": (False, True)},
    "rusboost": {"n_estimators": integers(10, 100), "max_depth": integers(1, 6)},
    "smote": {"n_neighbors": integers(1, 10), **_nested(_FOREST)},
    "self_paced": {"n_estimators": integers(10, 100), "n_bins": integers(2, 20)},
}
"""By the method's name. `dubey` and `lightgbm_tuned` have none, since they tune themselves."""
