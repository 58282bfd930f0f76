"""Fitting a `Method` on each fold and on all rows, with one compiled program."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.progress import progress
from ucml_jax._core.method import Method
from ucml_jax._core.status import Status, status_of
from ucml_jax._core.training_set import Bounds
from ucml_jax.data import Encoder
from ucml_jax.estimators._families import padding, sampling
from ucml_jax.estimators._families.problem import MAX_CELLS, Encoding, Fits, Problem, check_limit
from ucml_jax.estimators._families.sampling import RowLimits, Sizes
from ucml_jax.estimators._model.scoring import Inputs, Score, Scorer


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """A `Method` as a `Learner`.

    Attributes:
        method: It takes standardised rows, unless `encoding` says otherwise.
        axes: Its model with each array's axes in its place, for a model file.
        holds_rows: Whether training rows can be read back from its model.
        needs_bounds: Whether it reads `TrainingSet.bounds`. If not, class counts never recompile.
        pads_columns: Whether columns of zeros may be added, so that tables can share programs.
        shapes: The rows and columns to pad to, if padding costs it little: the first that is large
            enough is taken. Other tables are padded as those of any method are.
        fill_powers: The parameters that such columns would distort. Each is multiplied by this
            power of the share of the columns that vary.
        row_limits: The most minority and majority rows that a fit trains on. Past them it gets a
            seeded sample, whose weights keep each class's total and whose `TrainingSet.thinning`
            gives the true class ratio. All rows are still scored out of fold.
        limit_notices: Sentences on its own limits, given the sizes before and after sampling.
        scores_in_float64: Whether its score sums terms so large that float32 would round it.
    """

    method: Method
    axes: Any = None
    encoding: Encoding = dataclasses.field(default_factory=Encoding)
    holds_rows: bool = False
    needs_bounds: bool = True
    pads_columns: bool = False
    shapes: tuple[tuple[int, int], ...] = ()
    fill_powers: Mapping[str, int] = dataclasses.field(default_factory=dict)
    row_limits: RowLimits | None = None
    limit_notices: Callable[[Sizes, Sizes], Iterable[str]] | None = None
    scores_in_float64: bool = False

    @property
    def threshold(self) -> float:
        return self.method.threshold

    def fit(self, problem: Problem) -> Fits:
        return fit_record(self, problem)

    def scorer(self, model: Any, inputs: Inputs) -> Score:
        if self.scores_in_float64:
            model = jax.tree.map(lambda array: np.asarray(array, np.float64), model)
        score = Scorer(self.method.score, model, inputs.width, inputs.rows)
        return lambda x: score(self.rows(inputs.encoder, x))

    def rows(self, encoder: Encoder, x: np.ndarray) -> np.ndarray:
        """Encoded rows as the method takes them."""
        x = x[:, : encoder.width]
        return x * encoder.scale + encoder.mean if self.encoding.scaling == "none" else x

    def reads_codes(self, model: Any) -> bool:
        return False

    def structure(self, model: Any) -> None:
        return None

    def layout(self, structure: Any) -> Any:
        return self.axes

    def check(self, model: Any, inputs: Inputs) -> None:
        jax.eval_shape(self.method.score, model, np.zeros((1, inputs.width), np.float32))


def fit_record(
    record: Record,
    problem: Problem,
    score: Callable[..., jax.Array] | None = None,
    gives_up: Callable[[np.ndarray], bool] = lambda scores: False,
) -> Fits:
    """Fits a record for every head. Each fold is encoded by its own training rows.

    Args:
        record: What to fit.
        problem: The training data.
        score: Scores the folds with each member, in place of the record's own function.
        gives_up: Sees the scores so far after each fold but the last. Once it is true, only the fit
            on all rows follows.
    """
    weight = problem.weight
    sides = problem.sides
    encoder = problem.encoder
    used = weight > 0
    trains = np.vstack([problem.folds.train, used]) & used
    tests = problem.folds.test & used
    samples = np.array(
        [sampling.sampled(y, trains, record.row_limits, problem.seed) for y in sides]
    )
    most_rows = int(samples.sum(-1).max())
    params = record.method.params
    mapped_width = record.method.width(params, encoder.width)
    remedy = "Use fewer landmarks, or limit the rows"
    check_limit(most_rows * mapped_width, MAX_CELLS, "features to train on", remedy)
    rows = padding.padded_rows(most_rows, mapped_width)
    width = padding.padded_width(rows, encoder.width) if record.pads_columns else encoder.width
    roomy = (s for s in record.shapes if most_rows <= s[0] and encoder.width <= s[1])
    rows, width = next(roomy, (rows, width))
    bounds = [
        padding.shared_bounds(y, masks, mapped_width)
        if record.needs_bounds
        else [Bounds(rows, rows)] * len(trains)
        for y, masks in zip(sides, samples, strict=True)
    ]
    needed = samples.any(0) | np.vstack([tests, np.zeros_like(used)])

    key, models = jax.random.key(problem.seed), []
    totals: np.ndarray | None = None
    statuses = np.full((len(sides), len(trains)), int(Status.MISSING_CLASS))

    def held_out(folds: int) -> np.ndarray:
        """The mean scores of the first folds, with NaN for a row that one of them failed on."""
        if totals is None:
            return np.full((len(sides), len(used)), np.nan)
        failed = [Status(code).failed for code in statuses[:, :folds].max(0)]
        times = tests[:folds].sum(0) * ~tests[:folds][failed].any(0)
        return totals / np.where(times, times, np.nan).reshape(-1, *[1] * (totals.ndim - 2))

    last = len(tests)  # The folds before this one are fitted.
    with progress("Fitting", "fit", problem.verbose, range(statuses.size)) as bar:
        for fold in np.flatnonzero(trains.any(1)).tolist():
            is_final = fold == len(tests)
            if last <= fold < len(tests):
                statuses[:, fold] = Status.OK
                bar.update(len(sides))
                continue
            own = encoder
            if not is_final:
                own = record.encoding.scaled(encoder.refit(problem.table.take(trains[fold])))
            x = own.transform(problem.table.take(needed[fold]), notices=[])  # It may lack a level.
            x = record.rows(own, x).astype(jax.dtypes.canonicalize_dtype(np.float64), copy=False)
            fill = max(1, int(np.count_nonzero(own.scale))) / width
            refilled = {name: params[name] * fill**p for name, p in record.fill_powers.items()}
            method = record.method.with_params(**refilled)
            for head, y in enumerate(sides):
                sample = samples[head, fold]
                data = padding.padded_set(
                    x[sample[needed[fold]]],
                    y[sample],
                    *sampling.scaled_up(y, weight, trains[fold], sample),
                    (rows, width),
                    bounds[head][fold],
                )
                model, info = method.train(key, data)
                statuses[head, fold] = status_of(info)
                if is_final:
                    models.append(jax.tree.map(np.array, model))
                else:
                    test = tests[fold]
                    sizes = width, int(used.sum())
                    scorer = Scorer(score or method.score, model, *sizes, bool(score))
                    held = scorer(x[test[needed[fold]]])
                    if totals is None:
                        totals = np.zeros((len(sides), len(used), *held.shape[1:]))
                    totals[head, test] += held
                bar.update()
            if fold + 1 < len(tests) and gives_up(held_out(fold + 1)):
                last = fold + 1
    if (worst := Status(statuses[:, -1].max())).failed:
        raise InputError(f"The fit failed ({worst.label}). {worst.advice}")
    notices = list(_limit_notices(record, problem, samples[:, -1]))
    return Fits(models, held_out(last), statuses, width, notices, gave_up=last < len(tests))


def _limit_notices(record: Record, problem: Problem, samples: np.ndarray) -> Iterator[Notice]:
    for index, y, sample in zip(problem.wanted, problem.sides, samples, strict=True):
        sizes = sampling.sizes_of(y, problem.weight > 0), sampling.sizes_of(y, sample)
        whose = f"{problem.classes[index]}: " if len(samples) > 1 else ""
        own = record.limit_notices(*sizes) if record.limit_notices else ()
        for text in filter(None, [sampling.notice(*sizes), *own]):
            yield Notice("training", whose + text)
