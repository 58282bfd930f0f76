"""UCML on the default backend, be it a GPU or a CPU, with its labels checked in float64."""

import functools
from collections.abc import Callable

import jax
import loky
import numpy as np

from ucml_jax import sweep, training_set, ucml
from ucml_jax._base.errors import InputError
from ucml_jax.study.output import TextTable

from ._measure import Workload

LEAST_AGREEMENT = 0.995
_GRID = {"sigma2_scale": ucml.SIGMA2_SCALES}
_COLUMNS = 30
_RATIO = 576  # That of the credit-card fraud data.
_CHECKED_ROWS = 8192


def device_times(work: Workload, train_rows: int = 142_000, test_rows: int = 131_000) -> TextTable:
    """Times the paper's protocol, then one exact fit and its scoring on generated rows."""
    method, arguments = ucml.method(), (work.key, work.x, work.y, work.halves, work.folds, _GRID)
    chosen, *protocol_times = work.warm(lambda: sweep.select(method, *arguments, x_per_split=True))
    fit, x = _large_problem(work.seed, train_rows, test_rows)
    model, *fit_times = work.warm(fit)
    rows, score = jax.device_put(x), jax.jit(method.score)
    votes, *score_times = work.warm(lambda: score(model, rows))

    environment = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1"}
    with loky.ProcessPoolExecutor(1, env=environment) as process:
        exact = process.submit(
            _reference_scores, work, chosen.params, train_rows, test_rows
        ).result()
    ours = chosen.scores[work.halves.test], np.asarray(votes)[:_CHECKED_ROWS]
    cut = method.threshold
    shares = [np.mean((a >= cut) == (b >= cut)) for a, b in zip(ours, exact, strict=True)]
    agreeing = [f"{share:.2%} of {len(a):,}" for share, a in zip(shares, ours, strict=True)]
    if min(shares) < LEAST_AGREEMENT:
        raise InputError(
            f"Only {' and '.join(agreeing)} labels agree with float64 on a CPU, "
            "so this device's times are void."
        )
    cases = [
        (f"Protocol on {work.dataset.name}, {work.num_splits} splits", protocol_times, agreeing[0]),
        (f"Fit {train_rows:,} x {_COLUMNS}", fit_times, ""),
        (f"Score {test_rows:,} rows exactly", score_times, agreeing[1]),
    ]
    devices = jax.local_devices()
    return TextTable(
        "device",
        f"UCML in {votes.dtype} on {len(devices)} x {devices[0].device_kind} "
        f"(backend: {jax.default_backend()})",
        ["Case", "Warm (ms)", "Compile (s)", "Labels as in float64 on a CPU"],
        [[case, f"{1e3 * warm:,.1f}", f"{cold:.1f}", same] for case, (warm, cold), same in cases],
        [
            "The protocol is shared out over the devices, and its time includes the host's work "
            "and the transfers. The other two use one device, on which their rows already lie. "
            "Labels are compared at the same σ²."
        ],
    )


def _large_problem(seed: int, train_rows: int, test_rows: int) -> tuple[Callable, np.ndarray]:
    """A function that fits a model, and test rows, of which every other one is rare."""
    random = np.random.default_rng(seed)

    def draw(y: np.ndarray) -> np.ndarray:
        return random.normal(size=(len(y), _COLUMNS)) + 0.5 * y[:, None]

    y = np.arange(train_rows) < max(8, train_rows // _RATIO)
    train = functools.partial(ucml.method().train, jax.random.key(seed), training_set(draw(y), y))
    return lambda: train()[0], draw(np.arange(test_rows) % 2)


def _reference_scores(
    work: Workload, settings: list[dict], train_rows: int, test_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Refits at the device's own settings, since one validation row can tip the choice of σ²."""
    method, (fit, x) = ucml.method(), _large_problem(work.seed, train_rows, test_rows)
    arguments = work.key, work.x, work.y, work.halves, _GRID
    result = sweep.run(method, *arguments, metrics=(), keep_scores=True, x_per_split=True)
    cells = [ucml.SIGMA2_SCALES.index(setting["sigma2_scale"]) for setting in settings]
    protocol = np.asarray(result.scores)[range(len(cells)), cells][work.halves.test]
    return protocol, np.asarray(jax.jit(method.score)(fit(), x[:_CHECKED_ROWS]))
