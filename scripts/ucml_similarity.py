"""Prints docs/ucml.md's figures for a Student-t similarity on the paper's Abalone19 protocol."""

import time

import jax
import numpy as np

from ucml_jax import data, splits, sweep, training_set, ucml

REPEATS = 7


def student_t(squared_distances: jax.Array, sigma2: jax.Array, *, dof: float = 3.0) -> jax.Array:
    return (1 + squared_distances / (dof * sigma2)) ** (-(dof + 1) / 2)


def main() -> None:
    abalone, key = data.load("abalone19"), jax.random.key(0)
    table, y = abalone.features, abalone.y
    halves = splits.stratified(y, 20)
    folds, grid = splits.folds(y, 5, within=halves), {"sigma2_scale": ucml.SIGMA2_SCALES}
    x = np.stack([data.Encoder.fit(table[train]).transform(table) for train in halves.train])
    methods = {"Gaussian": ucml.method(), "Student-t": ucml.method(similarity=student_t)}

    seconds: dict[str, list[float]] = {name: [] for name in methods}
    chosen = {}
    for _ in range(1 + REPEATS):  # The first round compiles.
        for name, method in methods.items():
            start = time.process_time()
            chosen[name] = sweep.select(method, key, x, y, halves, folds, grid, x_per_split=True)
            seconds[name].append(time.process_time() - start)
    warm = {name: np.median(times[1:]) for name, times in seconds.items()}
    for name, median in warm.items():
        ratio, f1 = median / warm["Gaussian"], chosen[name].metrics["balanced_f1"].mean()
        print(f"{name}: {median:.2f} processor seconds, {ratio:.2f} times; balanced F1 {f1:.3f}")

    for split, params in enumerate(chosen["Student-t"].params[:3]):
        train, test = halves.train[split], halves.test[split]
        method = methods["Student-t"].with_params(**params)
        split_key = jax.random.fold_in(jax.random.fold_in(key, split), 0)
        with jax.enable_x64():
            rows = x[split].astype(np.float64)
            half = training_set(rows[train], y[train])
            models = (method.train(split_key, half, solver=name)[0] for name in ("fast", "dense"))
            fast, dense = (np.asarray(method.score(model, rows[test])) for model in models)
        labels = (chosen["Student-t"].scores[split, test] >= 0.5) == (dense >= 0.5)
        print(
            f"Split {split}, of {test.sum():,} test rows: the float64 dense route gives "
            f"{(fast == dense).sum():,} the float64 fast solver's vote share, and {labels.sum():,} "
            "the float32 sweep's label."
        )


if __name__ == "__main__":
    main()
