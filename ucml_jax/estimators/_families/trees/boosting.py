"""Boosting with LightGBM on several folds in step, until their pooled loss stops falling."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import lightgbm
import loky
import numpy as np
import threadpoolctl
from scipy import optimize, special

from ucml_jax.estimators._families.trees.forest import Forest, from_booster
from ucml_jax.estimators._families.trees.members import max_bin

FITS_AT_ONCE = 6
_STEP = 10
_MOST_ROUNDS = 1_500
# Boosting stops at this multiple of the best number of rounds, plus this many.
_PATIENCE = (1.15, 20)
# The fit on all rows has more of them than a fold, so it can take more rounds.
_REFIT_ROUNDS = 1.1
_ROWS_PER_THREAD = 20_000

_PARAMS = {
    "objective": "binary",
    "metric": "None",
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,  # Members with different leaf sizes share the binned rows.
}


class Binned(NamedTuple):
    """One fit's rows as LightGBM holds them. The fit on all rows has no `test`."""

    train: Any
    test: Any
    base: float  # The training rows' log-odds, from which boosting starts.


class Boosted(NamedTuple):
    """The rounds, each fit's test scores over its base rate, and the fit without a test part."""

    rounds: int
    scores: list[np.ndarray]
    forest: Forest | None


def _cores() -> int:
    """Those that this process may use, unless OpenMP is limited, as in a worker."""
    pools = threadpoolctl.ThreadpoolController().select(user_api="openmp").info()
    return min([loky.cpu_count(), *(pool["num_threads"] for pool in pools)])


@contextlib.contextmanager
def thread_pool(rows: int) -> Iterator[tuple[futures.Executor, dict[str, Any]]]:
    """A thread per fit, and LightGBM's shared settings. Results do not depend on the cores.

    OpenMP's threads spin while they wait, which a busy machine punishes. So LightGBM gets several
    only where there are cores to spare and rows enough.
    """
    cores = _cores()
    each = max(1, min(cores // FITS_AT_ONCE, rows // _ROWS_PER_THREAD))
    params = _PARAMS | {"num_threads": each}

    def silence() -> None:  # LightGBM keeps its verbosity per thread, and sets it with any call.
        lightgbm.Dataset(np.zeros((1, 1)), params=params).construct()

    with futures.ThreadPoolExecutor(min(cores, FITS_AT_ONCE), initializer=silence) as pool:
        yield pool, params


def binned(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    params: dict[str, Any],
) -> Binned:
    """Bins the rows of a fit, by its training rows alone."""
    base = float(special.logit(np.average(y[train], weights=weight[train])))
    params = params | {"max_bin": max_bin(x.shape[1])}

    def dataset(rows: np.ndarray, reference: Any = None) -> Any:
        start = np.full(np.count_nonzero(rows), base)
        options = {"weight": weight[rows], "init_score": start, "params": params}
        return lightgbm.Dataset(x[rows], y[rows], reference=reference, **options).construct()

    learnt = dataset(train)
    return Binned(learnt, dataset(test, learnt) if test.any() else None, base)


def boost(
    fits: Sequence[Binned],
    params: dict[str, Any],
    pool: futures.Executor,
    rounds: int | None,
    advance: Callable[[int], object],
    rates_differ: bool = False,
) -> Boosted:
    """Boosts each fit for `rounds`, or else for as many as suit the test parts best.

    If their `rates_differ`, as those of periods do, each part is judged at its own intercept.
    """

    def start(fit: Binned) -> Any:
        booster = lightgbm.Booster(fit.train.params | params, fit.train)
        return booster.add_valid(fit.test, "test") if fit.test else booster

    step = functools.partial(_step, rates_differ=rates_differ)
    boosters = list(pool.map(start, fits))
    done = 0
    least, best, scores = np.inf, 0, list[np.ndarray]()
    while done < (rounds or min(_MOST_ROUNDS, _PATIENCE[0] * best + _PATIENCE[1])):
        losses, latest = zip(*pool.map(step, boosters, fits), strict=True)
        done += _STEP
        if rounds or not best or sum(losses) < least:
            least, best, scores = sum(losses), done, list(latest)
        advance(_STEP)
    whole = next((b for b, fit in zip(boosters, fits, strict=True) if not fit.test), None)
    return Boosted(best, scores, whole and from_booster(whole, int(_REFIT_ROUNDS * best)))


def _step(booster: Any, fit: Binned, rates_differ: bool) -> tuple[float, np.ndarray]:
    """Adds some trees, and gives the test rows' summed log loss and their scores."""
    for _ in range(_STEP):
        booster.update()
    if not fit.test:
        return 0.0, np.zeros(0)
    log_odds = np.zeros(fit.test.num_data())

    def keep(probabilities: np.ndarray, _: Any) -> tuple[str, float, bool]:
        log_odds[:] = special.logit(probabilities.clip(1e-15, 1 - 1e-15))
        return "none", 0.0, False

    booster.eval_valid(keep)
    y = fit.test.get_label()
    weight = fit.test.get_weight()  # LightGBM drops weights that are all 1.
    weight = np.ones(len(y)) if weight is None else weight
    judged = log_odds
    if rates_differ and np.ptp(y):
        judged = judged + optimize.brentq(
            lambda b: weight @ (y - special.expit(log_odds + b)), -99, 99
        )
    return float(weight @ (np.logaddexp(0, judged) - y * judged)), log_odds - fit.base
