"""A method's random draws and inner folds on one split, which the protocol decides."""

from typing import Any

import numpy as np

from ucml_jax._core.training_set import num_classes
from ucml_jax.study.protocol import Trial

Folds = list[tuple[np.ndarray, np.ndarray]]

_DEFAULT_CV = 5


def estimator_for(estimator: Any, trial: Trial, position: int) -> Any:
    """Prepares a scikit-learn estimator for one split's training rows, as a study does.

    Args:
        estimator: An unfitted classifier.
        trial: The splits.
        position: The split's place among them.

    Returns:
        A copy in which every `random_state` follows from the seed and the split. One of our own
        estimators also takes the protocol's number of inner folds, unless it was given one, and the
        trial's inner folds if it `gives_folds`.
    """
    return with_inner_folds(seeded(estimator, trial, position), trial, position)


def seeded(estimator: Any, trial: Trial, position: int) -> Any:
    """`estimator_for` without the inner folds, which suit all training rows but no part of them."""
    from sklearn.base import clone

    estimator = clone(estimator)
    if _is_ours(estimator) and estimator.cv == _DEFAULT_CV:
        estimator.set_params(cv=trial.protocol.num_inner_folds or trial.protocol.num_folds)
    names = sorted(n for n in estimator.get_params() if n.split("__")[-1] == "random_state")
    random = np.random.default_rng([trial.protocol.seed, 2, trial.numbers[position]])
    seeds = random.integers(2**31 - 1, size=len(names))
    return estimator.set_params(**dict(zip(names, seeds.tolist(), strict=True)))


def with_inner_folds(estimator: Any, trial: Trial, position: int) -> Any:
    """Gives one of our own estimators the trial's folds, if the user named groups or a time."""
    if trial.gives_folds and _is_ours(estimator):
        estimator.set_params(cv=inner_folds(trial, position))
    return estimator


def inner_folds(trial: Trial, position: int) -> Folds:
    """The usable inner folds of a split, as indices among its training rows."""
    train = trial.splits.train[position]
    masks = zip(*(part[position][:, train] for part in trial.folds), strict=True)
    return [
        (np.flatnonzero(fit), np.flatnonzero(held))
        for fit, held in masks
        if has_all_classes(trial.dataset.y[train][fit], trial) and held.any()
    ]


def has_all_classes(y: np.ndarray, trial: Trial) -> bool:
    """Whether some of a trial's labels hold each of its classes."""
    return len(np.unique(y)) == num_classes(trial.dataset.y)


def _is_ours(estimator: Any) -> bool:
    # Importing `MethodClassifier` would make the peers' stored cells depend on its source.
    return any(kind.__module__.startswith("ucml_jax.estimators.") for kind in type(estimator).mro())
