"""The estimators and UCML's search on large data, against what people would otherwise use."""

import statistics
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from sklearn.neighbors import NearestNeighbors

from ucml_jax import ucml
from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import on_cpu
from ucml_jax._runtime.timing import timed
from ucml_jax.estimators import estimator_class
from ucml_jax.study.output import TextTable

from ._generated import FRAUD, Size, generate
from ._measure import Plan, fit_and_predict

_SEARCHED = Size(32_500, 30, 500)
_QUERIES, _PEERS_QUERIES = 65_536, 2_048
# Three differences, their squares, two sums and a comparison.
_OPERATIONS_PER_PAIR = 9


def against_forest(plan: Plan) -> TextTable:
    """The papers' two estimators against a balanced random forest on every core."""
    from imblearn.ensemble import BalancedRandomForestClassifier

    peer = BalancedRandomForestClassifier(n_jobs=-1, random_state=plan.seed)
    return _race("forest", plan, ["ucml", "ematmhks"], {"Balanced random forest": peer}, 3)


def against_lightgbm(plan: Plan) -> TextTable:
    """`AutoClassifier` against the suite's tuned LightGBM, here given every core."""
    from ucml_jax.baselines import BASELINES

    tuned = BASELINES["lightgbm_tuned"]
    peer = tuned.build().set_params(random_state=plan.seed, estimator__n_jobs=-1)
    return _race("auto", plan, ["auto"], {tuned.label: peer}, 1)


def _race(
    name: str, plan: Plan, ours: list[str], peer: Mapping[str, Any], rounds: int
) -> TextTable:
    size, rounds = FRAUD.scaled(plan.share), min(rounds, plan.repeats)
    train, test = generate(size, plan.seed, 0), generate(size, plan.seed, 1)
    models = {method: estimator_class(method)(random_state=plan.seed) for method in ours}
    models |= peer
    # The models take turns, so that drift hits them all.
    turns = [[fit_and_predict(m, train, test) for m in models.values()] for _ in range(rounds)]
    fit, predict, _, auc = np.median(turns, axis=0).T
    compiling, total = [run.compile for run in turns[0]], fit + predict
    columns = zip(models, fit, predict, compiling, total[-1] / total, auc, strict=True)
    return TextTable(
        name,
        f"Seconds on {size}",
        ["Model", "Fit", "Predict", "Compile", "Times faster", "AUC"],
        [[m, *(f"{x:.2f}" for x in numbers), f"{area:.3f}"] for m, *numbers, area in columns],
        [
            f"Medians of {rounds}, without compiling. Our fit includes five folds, calibration and "
            "the threshold. Each model predicts as many new rows as it was fitted on."
        ],
    )


def search_against_sklearn(plan: Plan) -> TextTable:
    """The exact nearest-neighbour vote, against a brute-force cosine search in each set."""
    size = _SEARCHED.scaled(plan.share)
    x, y = generate(size, plan.seed, 0)
    sets = ucml.partition(jax.random.key(plan.seed), x[~y], x[y])
    model, _ = ucml.fit(sets, ucml.Params(sigma2=2 * ucml.mean_square_distance(x)))
    count = max(_PEERS_QUERIES, round(_QUERIES * plan.share))
    queries = jax.device_put(generate(Size(count, size.columns, count // 2), plan.seed, 1)[0])
    votes = np.asarray(ucml.vote_share(model, queries))
    ours = statistics.median(timed(ucml.vote_share, model, queries)[1] for _ in range(plan.repeats))

    known = np.concatenate([model.majority, model.minority], dtype=float).transpose(2, 0, 1)
    projected = np.asarray(ucml.project(model, queries[:_PEERS_QUERIES]), float).swapaxes(0, 1)
    _cosine_votes(known[:1], projected[:1], 1)  # Warms it up, as ours was.
    runs = [timed(_cosine_votes, known, projected, jobs) for jobs in (1, -1)]
    same = np.mean((runs[0][0] >= 0.5) == (votes[:_PEERS_QUERIES] >= 0.5))
    if same < 0.995:
        raise InputError(f"Only {same:.2%} of the searches' labels agree, so their ratio is void.")
    rows, peak = known.shape[0] * known.shape[1], _peak_operations(plan)
    rate, theirs = rows * count / ours, rows * _PEERS_QUERIES / min(time for _, time in runs)
    share = _OPERATIONS_PER_PAIR * rate / peak
    return TextTable(
        "search",
        f"Pairs a second in {known.shape[0]} sets of {known.shape[1]:,} rows",
        ["Ours", "scikit-learn", "Times faster", "Float32 peak (GFLOP/s)", "Our share of it"],
        [
            [
                f"{rate:.2e}",
                f"{theirs:.2e}",
                f"{rate / theirs:.0f}",
                f"{peak / 1e9:.0f}",
                f"{share:.0%}" if on_cpu() else "",
            ]
        ],
        [
            f"{same:.2%} of {_PEERS_QUERIES:,} labels agree. Our time includes projecting. The "
            "peer is in float64, at the better of one job and one per core. The peak is NumPy's "
            f"best matrix product, and a pair counts as {_OPERATIONS_PER_PAIR} operations."
        ],
    )


def _cosine_votes(known: np.ndarray, projected: np.ndarray, jobs: int) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=1, algorithm="brute", metric="cosine", n_jobs=jobs)
    nearest = [
        search.fit(rows).kneighbors(queries, return_distance=False)[:, 0]
        for rows, queries in zip(known, projected, strict=True)
    ]
    return np.mean(np.array(nearest) >= known.shape[1] // 2, axis=0)


def _peak_operations(plan: Plan) -> float:
    side = max(256, round(2048 * plan.share))
    a, b, product = np.ones((3, side, side), np.float32)
    return 2 * side**3 / min(timed(np.matmul, a, b, product)[1] for _ in range(5))
