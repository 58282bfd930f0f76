"""Permutation importances."""

import numpy as np
import pandas as pd

from ucml_jax._base.progress import progress
from ucml_jax._core.curve import Curve
from ucml_jax.estimators import MethodClassifier

_SHUFFLES = 3
_MOST_POSITIVES = 1_000
# The negatives are a share of the rows within these bounds. A third are those that score highest.
_NEGATIVES = (1 / 5, 750, 3_000)


def permutation_importances(
    model: MethodClassifier,
    index: int,
    x: np.ndarray,
    y: np.ndarray,
    probability: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """The fall in the class's average precision when each input column is shuffled."""
    fitted, random = model.fitted_, np.random.default_rng(seed)
    rows, weight = _sample(y, probability, random)
    own, intact = np.tile(x[rows], (_SHUFFLES, 1)), np.tile(probability[rows], _SHUFFLES)
    donors = x[np.concatenate([random.permutation(len(x))[: len(rows)] for _ in range(_SHUFFLES)])]
    sources, falls = np.array(fitted.sources, object), {}

    def precision(scores: np.ndarray) -> float:
        return Curve.of(y[rows], scores, weight).average_precision()

    for name in progress(
        "Shuffling", "column", model.verbose, pd.unique(np.array(fitted.encoder.sources, object))
    ):
        shuffled, scores = np.where(sources == name, donors, own), intact.copy()
        changed = (shuffled != own).any(1)
        scores[changed] = fitted.classify(shuffled[changed])[1][:, index]
        each = np.array(list(map(precision, scores.reshape(_SHUFFLES, -1))))
        falls[name] = precision(probability[rows]) - each
    table = pd.DataFrame(falls).agg(["mean", "std"]).T
    return table.sort_values("mean", ascending=False, kind="stable")


def _sample(
    y: np.ndarray, probability: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and how many each stands for. Precision hangs on the negatives that score highest."""
    share, least, most = _NEGATIVES
    size, negatives = min(max(int(share * len(y)), least), most), np.flatnonzero(~y)
    high, low = np.split(negatives[np.argsort(-probability[negatives])], [size // 3])
    strata = [(np.flatnonzero(y), _MOST_POSITIVES), (high, size), (low, size - len(high))]
    samples = [(random.permutation(rows)[:cap], len(rows)) for rows, cap in strata if len(rows)]
    weights = [np.full(len(rows), total / len(rows)) for rows, total in samples]
    return np.concatenate([rows for rows, _ in samples]), np.concatenate(weights)
