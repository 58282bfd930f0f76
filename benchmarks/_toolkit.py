"""The samplers and the two learners, against imbalanced-learn and scikit-learn."""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from imblearn import combine, over_sampling, under_sampling
from imblearn.pipeline import make_pipeline
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ucml_jax import Method, data, linear, network, samplers, splits, sweep
from ucml_jax._runtime.timing import timed
from ucml_jax.study.output import TextTable

from ._measure import Comparison, Plan, Workload

_SMOTE_GRID: dict[str, list[float]] = {
    "l2": [0.001, 0.01, 0.1, 1, 10, 100],
    "k": [1, 3, 5],
    "ratio": [0.25, 0.5, 1.0],
}
_RATES = np.geomspace(1e-4, 1e-2, 8).tolist()
_NETWORK_SPLITS = 10
_EPOCHS = 50
_BATCH_SIZE = 128
# The two sides draw different random numbers, so each setting's mean ROC AUC may differ by this.
_SMOTE_TOLERANCE = 0.01
_NETWORK_TOLERANCE = 0.05

# These have enough positives for imbalanced-learn, and pad to one program.
_SETS = "yeast4", "yeast6", "yeast-1_vs_7", "glass2", "abalone9-18"
_PEERS = {
    "none": None,
    "smote": over_sampling.SMOTE,
    "borderline_smote": over_sampling.BorderlineSMOTE,
    "adasyn": over_sampling.ADASYN,
    "smote_enn": combine.SMOTEENN,
    "random_under": under_sampling.RandomUnderSampler,
}


def smote_against_grid_search(work: Workload) -> list[Comparison]:
    """Every split, k, ratio and penalty, against imbalanced-learn's pipeline on every core."""
    method = samplers.compose(samplers.smote, linear.method())
    peer = _pipeline(over_sampling.SMOTE(random_state=work.seed))
    peer_grid = {  # The search sorts these names, which gives the order of ours.
        "logisticregression__C": [1 / l2 for l2 in _SMOTE_GRID["l2"]],
        "smote__k_neighbors": _SMOTE_GRID["k"],
        "smote__sampling_strategy": _SMOTE_GRID["ratio"],
    }
    row = _compare("SMOTE, logistic", work, method, _SMOTE_GRID, peer, peer_grid, _SMOTE_TOLERANCE)
    cold = row.ours + (row.compile or 0)
    return [row, row._replace(case=f"{row.case}, compiling", ours=cold, compile=None, note="")]


def network_against_mlp(work: Workload) -> list[Comparison]:
    """Two hidden layers of 64 at eight constant rates, with as many Adam steps on both sides."""
    work = Workload(work.name, min(work.num_splits, _NETWORK_SPLITS), work.seed, work.repeats)
    rows = int(work.halves.train.sum(1).max())
    batch_size = min(_BATCH_SIZE, rows)
    peer = MLPClassifier(
        (64, 64), alpha=0, batch_size=batch_size, max_iter=_EPOCHS, n_iter_no_change=_EPOCHS
    )
    peer.set_params(random_state=work.seed)
    pipeline = make_pipeline(StandardScaler(), FunctionTransformer(np.arcsinh), peer)
    method = network.method(optimizer=_constant_adam).with_params(
        num_layers=2,
        batch_size=batch_size,
        steps=_EPOCHS * math.ceil(rows / batch_size),
        l2=0,
        validation_fraction=0,
    )
    grid = {"learning_rate": _RATES}
    peer_grid = {"mlpclassifier__learning_rate_init": _RATES}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return [_compare("Network", work, method, grid, pipeline, peer_grid, _NETWORK_TOLERANCE)]


def scores_against_imblearn(plan: Plan) -> TextTable:
    """Logistic regression behind each sampler, ours and theirs, on the same splits."""
    metrics = ["average_precision", "roc_auc", "f1"]
    key = jax.random.key(plan.seed)
    tables = [
        (data.Encoder.fit(d.features).transform(d.features), d.y) for d in map(data.load, _SETS)
    ]
    rows = []
    for name, sampler in _PEERS.items():
        method = samplers.compose(samplers.BY_NAME.get(name), linear.method())
        peer = _pipeline(sampler and sampler(random_state=plan.seed))
        pairs = []
        for x, y in tables:
            halves = splits.stratified(y, 20, seed=plan.seed)
            ours = sweep.run(method, key, x, y, halves, metrics=metrics, bucket="auto").metrics
            theirs = cross_validate(peer, x, y, cv=_indices(halves), scoring=metrics)
            pairs.append([(ours[metric], theirs[f"test_{metric}"]) for metric in metrics])
        rows.append([name, *(f"{a:.3f}, {b:.3f}" for a, b in np.mean(pairs, axis=(0, 3)))])
    header = ["Sampler", "Average precision", "ROC AUC", "F1"]
    note = f"Means over 20 half splits of each of {', '.join(_SETS)}."
    return TextTable("imblearn", "Our scores, and then imbalanced-learn's", header, rows, [note])


def _pipeline(sampler: Any) -> Any:
    return make_pipeline(StandardScaler(), sampler, LogisticRegression(max_iter=500))


def _indices(halves: splits.Splits) -> list[tuple[np.ndarray, ...]]:
    return [tuple(map(np.flatnonzero, masks)) for masks in zip(*halves, strict=True)]


def _constant_adam(learning_rate: Any) -> Any:
    return optax.adam(learning_rate(jnp.int32(0)))


def _compare(
    case: str,
    work: Workload,
    method: Method,
    grid: dict[str, Any],
    peer: Any,
    peer_grid: Any,
    tolerance: float,
) -> Comparison:
    """Both sides scale, fit and score every setting on the same splits, and give its ROC AUC."""
    x = work.x[0]  # Each side standardises it again, on each split's training rows.
    result, ours, compiling = work.warm(
        lambda: sweep.run(method, work.key, x, work.y, work.halves, grid, metrics=["roc_auc"])
    )
    halves = _indices(work.halves)
    options = {"scoring": "roc_auc", "n_jobs": -1, "refit": False, "error_score": "raise"}
    GridSearchCV(peer, {}, cv=halves[:4], **options).fit(x, work.y)  # Starts the worker processes.
    search, theirs = timed(GridSearchCV(peer, peer_grid, cv=halves, **options).fit, x, work.y)
    own = result.metrics["roc_auc"].mean(0).ravel()
    other = search.cv_results_["mean_test_score"]
    gap = abs(own - other).max()
    note = (
        f"{result.status.size:,} fits. Mean ROC AUC is {own.mean():.4f} against {other.mean():.4f}."
        f" A setting's means differ by at most {gap:.4f}, where {tolerance} is allowed."
    )
    return Comparison(case, ours, compiling, "GridSearchCV", theirs, note, gap <= tolerance)
