"""The solvers, warm, against plain NumPy and scikit-learn."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from ucml_jax import TrainingSet, hokashyap, sweep, training_set, ucml
from ucml_jax._core.method import Params
from ucml_jax._runtime.timing import timed

from . import _numpy
from ._measure import Comparison, Workload

_C_GRID = {"c": hokashyap.C_VALUES}


def ucml_against_dense(work: Workload) -> list[Comparison]:
    """The nested protocol. The dense side runs one fold's grid and three final fits, scaled up."""
    grid = {"sigma2_scale": ucml.SIGMA2_SCALES}
    arguments = work.key, work.x, work.y, work.halves, work.folds, grid
    chosen, ours, compiling = work.warm(
        lambda: sweep.select(ucml.method(), *arguments, x_per_split=True)
    )
    inner = [_dense_fit(work, 0, 1, scale) for scale in ucml.SIGMA2_SCALES]
    final = [
        _dense_fit(work, split, 0, values["sigma2_scale"])
        for split, values in enumerate(chosen.params[:3])
    ]
    counts = chosen.validation.status.size, work.num_splits
    theirs = sum(
        n * np.mean([t for _, t in fits]) for n, fits in zip(counts, (inner, final), strict=True)
    )

    dense = np.concatenate([votes for votes, _ in final])
    same = np.mean((chosen.scores[:3][work.halves.test[:3]] >= 0.5) == (dense >= 0.5))
    note = (
        f"{sum(counts)} fits with their predictions, of which the dense side ran "
        f"{len(inner) + len(final)}. {same:.2%} of {len(dense):,} test labels agree."
    )
    return [Comparison("UCML", ours, compiling, "dense NumPy", theirs, note, same >= 0.995)]


def _dense_fit(work: Workload, split: int, fold: int, scale: float) -> tuple[np.ndarray, float]:
    """One dense fit on the very sets that the sweep drew; fold 0 is the whole split."""
    train, test = (
        (m[split, fold - 1] for m in work.folds) if fold else (m[split] for m in work.halves)
    )
    rows = work.x[split]
    deviation = rows[train].std(0)
    x = (rows - rows[train].mean(0)) / np.where(deviation > 1e-12, deviation, np.inf)
    key = jax.random.fold_in(jax.random.fold_in(work.key, split), fold)
    numbers = training_set(np.flatnonzero(train)[:, None], work.y[train])
    blocks, minority = (x[np.asarray(a, int)[..., 0]] for a in ucml.sets_of(key, numbers)[:2])
    sigma2 = scale * 2 * x[train].var(0).sum()
    return timed(_numpy.dense_ucml_votes, blocks, minority, sigma2, x[test])


def hk_against_numpy(work: Workload) -> list[Comparison]:
    """The Ho-Kashyap iteration over all folds and values of c, at the first matrix shape."""
    shape = hokashyap.matrix_shapes(work.x.shape[-1])[0]
    result, ours, compiling, memberships = _solver_sweep(work, shape=shape, solver="hk")
    patterns = [np.asarray(hokashyap.as_patterns(x, shape), float) for x in work.x]

    def loop() -> list[float]:
        return [
            _numpy.literal_ho_kashyap(patterns[split][t], work.y[t], memberships[split, t], c)
            for split, t, c in _cells(work)
        ]

    objectives, theirs = timed(loop)
    note, agrees = _compare(result.info["objective"], objectives)
    case = f"Ho-Kashyap {shape[0]}x{shape[1]}"
    return [Comparison(case, ours, compiling, "NumPy loop", theirs, note, agrees)]


def newton_against_linear_svc(work: Workload) -> list[Comparison]:
    """Newton's solver on vectors against a grid search on every core. Both score the folds."""
    result, ours, compiling, memberships = _solver_sweep(work, shape="vector", solver="newton")
    dim, peer = work.x.shape[-1], LinearSVC(intercept_scaling=100, dual=False)
    grid = {"C": [1 / (2 * c * dim) for c in hokashyap.C_VALUES]}

    def search(split: int) -> None:
        half = work.halves.train[split]
        masks = zip(work.folds.train[split], work.folds.test[split], strict=True)
        folds = [(np.flatnonzero(a[half]), np.flatnonzero(b[half])) for a, b in masks]
        GridSearchCV(peer, grid, cv=folds, n_jobs=-1, refit=False).fit(
            work.x[split, half], work.y[half], sample_weight=memberships[split, half]
        )

    def objective(split: int, train: np.ndarray, c: float) -> float:
        x, y, s = work.x[split, train], work.y[train], memberships[split, train]
        w = peer.set_params(C=1 / (2 * c * dim)).fit(x, y, s).coef_[0]
        slack = np.maximum(0, 1 - np.where(y, 1, -1) * peer.decision_function(x))
        return s @ slack**2 + c * (1 + dim * w @ w)

    search(0)  # Starts the worker processes.
    theirs = sum(timed(search, split)[1] for split in range(work.num_splits))
    note, agrees = _compare(
        result.info["objective"], list(itertools.starmap(objective, _cells(work)))
    )
    return [Comparison("Newton", ours, compiling, "GridSearchCV", theirs, note, agrees)]


def _cells(work: Workload) -> Iterator[tuple[int, np.ndarray, float]]:
    for split, folds in enumerate(work.folds.train):
        for train, c in itertools.product(folds, hokashyap.C_VALUES):
            yield split, train, c


def _solver_sweep(work: Workload, **values: Any) -> tuple[sweep.Result, float, float, np.ndarray]:
    """Times a solver alone. Both sides get the memberships of each training half ready made."""
    parts = zip(work.x, work.halves.train, strict=True)
    s = np.array([hokashyap.entropy_membership(x, work.y, mask=train) for x, train in parts], float)
    record = hokashyap.method(scaler=None).with_params(**values)
    method = dataclasses.replace(
        record,
        prepare=_with_last_column_as_membership,
        score=lambda m, x: record.score(m, x[:, :-1]),
    )
    x = np.concatenate([work.x, s[..., None]], axis=-1)
    run = functools.partial(sweep.run, metrics=["accuracy"], x_per_split=True)
    return *work.warm(lambda: run(method, work.key, x, work.y, work.folds, _C_GRID)), s


def _with_last_column_as_membership(key: jax.Array, data: TrainingSet, params: Params) -> Any:
    return hokashyap.make_problem(data.x[:, :-1], data.y, data.x[:, -1], data.mask)


def memberships_note(work: Workload) -> str:
    """The time of the memberships, which a real sweep computes anew in every fold."""
    record = hokashyap.method()
    method = dataclasses.replace(
        record,
        fit=lambda state, _: (state.model.membership.mean(), None),
        score=lambda mean, x: x[:, 0] * mean,
    )
    arguments = work.key, work.x, work.y, work.folds
    result, seconds, _ = work.warm(lambda: sweep.run(method, *arguments, x_per_split=True))
    return (
        "Both sides of the Ho-Kashyap and Newton rows get their memberships ready made. Computing "
        f"ours takes {seconds:.2f} s for {result.status.size} folds."
    )


def _compare(ours: np.ndarray, theirs: list[float]) -> tuple[str, bool]:
    excess = ours.ravel() / np.array(theirs) - 1
    note = (
        f"{len(theirs)} fits. Our objective over the peer's, minus 1, runs from "
        f"{excess.min():.1e} to {excess.max():.1e}."
    )
    return note, bool(excess.max() < 1e-3 and np.median(abs(excess)) < 1e-3)
