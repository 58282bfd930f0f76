"""How methods are validated, and the splits that this gives on one data set."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ucml_jax import metrics
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.limits import MAX_ROWS
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import count, quote
from ucml_jax._core.metric_names import Metric, macro_form, named_metrics
from ucml_jax.data import Dataset, Encoder
from ucml_jax.data._encode.native_columns import native_columns
from ucml_jax.data._read.frames import mark_text_columns
from ucml_jax.splits import Splits, folds, stratified, time_ordered

__all__ = ["Protocol", "Trial"]

BINARY_METRICS = tuple(name for name in metrics.NAMES if name not in metrics.Counts._fields)
FORMS = ("encoded", "unscaled", "native", "raw")
_SCHEMES = {
    "halves": "stratified half split",
    "stratified": "fold",
    "grouped": "fold",
    "time": "time-ordered split",
    "supplied": "supplied fold",
}
_MAX_SPLITS = 1000
_TUNED = ("tuned_f1", "tuned_gmean")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    """How every method in a study is validated and tuned. The defaults are the UCML paper's.

    Attributes:
        validation: `halves`, `stratified` (repeated k-fold), `grouped`, `time`, `supplied` (KEEL's
            folds), or `auto` for the one that the data calls for, once it has been searched for
            equal rows, entities and a time as the estimators do. Groups always stay together.
        num_splits: How many pairs of training and test rows. Supplied folds set their own number,
            and k-fold validation completes every repeat unless this is less than k.
        num_folds: The k of k-fold validation, and the default of `num_inner_folds`.
        criterion: The metric by which settings are chosen on the inner folds: a name, or a function
            as in `sweep.select`. Among several classes `f1` stands for `macro_f1`, and so on.
        tune_threshold: A rule of `estimators.choose_threshold`, such as `f1`, by which each
            method's threshold is chosen on those folds. By default, each method keeps its own.
        calibrate: Also report `tuned_f1`, `tuned_gmean` and `brier`, from thresholds and Platt
            scaling that are fitted on those folds' scores, and `own_brier`, from a method's own
            probabilities. Data with several classes is not calibrated.
        seed: Decides the splits and every method's random draws.
        num_inner_folds: The folds inside each training part; `num_folds` by default.
        one_split_above: A data set with more rows than this gets one split, not `num_splits`.
        search: Tune each method over this many random settings from its `Contender.space`, in
            place of its grid.
        time_stages: Time a record's fitting and scoring apart, as an estimator's always are. That
            compiles two more programs, since it otherwise runs as one.
    """

    validation: str = "halves"
    num_splits: int = 20
    num_folds: int = 5
    criterion: Metric = "balanced_f1"
    tune_threshold: str | None = None
    calibrate: bool = False
    seed: int = 0
    num_inner_folds: int | None = None
    one_split_above: int | None = None
    search: int | None = None
    time_stages: bool = False

    def __post_init__(self) -> None:
        check_name("validation", self.validation, ("auto", *_SCHEMES))
        named_metrics({"criterion": self.criterion})
        check_metric("criterion", self.criterion, multiclass=False)
        limits = {"num_splits": (1, _MAX_SPLITS), "num_folds": (2, 100), "seed": (0, 2**32 - 1)}
        limits |= {"num_inner_folds": (2, 100), "one_split_above": (1, MAX_ROWS)}
        limits |= {"search": (1, _MAX_SPLITS)}
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        if self.tune_threshold is not None:
            from ucml_jax.estimators import choose_threshold  # It loads SciPy.

            choose_threshold([0, 1], [0, 1], self.tune_threshold, confidence=None)  # A check.

    @property
    def needs_held_out(self) -> bool:
        """Whether each method must score its training rows out of fold."""
        return self.calibrate or self.tune_threshold is not None

    def trial(self, dataset: Dataset) -> "Trial":
        """Draws the splits of a data set, and the folds inside them.

        Args:
            dataset: From `data.load`.

        Returns:
            The trial, whose `notices` say where the data did not allow what was asked.
        """
        is_given = dataset.groups is not None or dataset.time is not None
        try:
            found: list[str] = []
            if self.validation == "auto" and dataset.folds is None:
                dataset, found = _with_relations(dataset)
            _check_class_sizes(dataset)
            scheme = _choose_scheme(dataset, self.validation)
            drawn, notices = self._splits(dataset, scheme)
            trial = self.trial_on(dataset, drawn, scheme)
        except InputError as error:
            raise InputError(f"{dataset.name}: {error}") from error
        notices = [*found, *notices, *trial.notices]
        return dataclasses.replace(trial, notices=tuple(notices), gives_folds=is_given)

    def trial_on(self, dataset: Dataset, splits: Splits, scheme: str = "given") -> "Trial":
        """Draws the folds inside splits of your own, keeping to the data's groups and time order.

        Args:
            dataset: From `data.load`.
            splits: Masks [split, n].
            scheme: What to call them.

        Returns:
            The trial.
        """
        wanted = self.num_inner_folds or self.num_folds
        protocol = self._for_several_classes() if dataset.classes else self
        if dataset.time is None:
            inner = folds(dataset.y, wanted, seed=self.seed, within=splits, groups=dataset.groups)
        else:
            inner = _time_folds(dataset, splits, wanted)
        drawn = int(inner.test.any(2).sum(1).min())
        notices = [f"The rare class allows only {count(drawn, 'inner fold')}."] * (drawn < wanted)
        notices += ["Several classes are not calibrated."] * (protocol.calibrate != self.calibrate)
        encoding = () if dataset.pattern_shape else Encoder.fit(dataset.features).notices
        return Trial(
            dataset=dataset,
            protocol=protocol,
            scheme=scheme,
            splits=splits,
            folds=inner,
            numbers=tuple(range(len(splits.train))),
            notices=(*encoding, *notices),
            gives_folds=dataset.groups is not None or dataset.time is not None,
        )

    def _for_several_classes(self) -> Self:
        if self.tune_threshold is not None:
            raise InputError(
                "Several classes have no threshold. Leave --tune_threshold out, or name one class "
                "with --positive."
            )
        criterion = macro_form(self.criterion, metrics.MULTICLASS_NAMES)
        check_metric("criterion", criterion, multiclass=True)
        return dataclasses.replace(self, criterion=criterion, calibrate=False)

    def _splits(self, dataset: Dataset, scheme: str) -> tuple[Splits, list[str]]:
        y = dataset.y
        groups = dataset.groups
        wanted = 1 if len(y) > (self.one_split_above or len(y)) else self.num_splits
        if scheme == "supplied":
            test = np.unique(np.asarray(dataset.folds))[:, None] == dataset.folds
            return Splits(~test, test), []
        if scheme == "time":
            times = np.sort(np.asarray(dataset.time))
            later = np.setdiff1d(times[len(y) // 2 :], times[:1])
            drawn = wanted if len(np.unique(times)) > wanted else max(1, len(later))
            notice = f"The times allow only {count(drawn, 'split')}, not {wanted}."
            notices = [notice] * (drawn < wanted)
            return time_ordered(np.asarray(dataset.time), drawn, groups), notices
        if scheme == "halves" and groups is None:
            return stratified(y, wanted, seed=self.seed), []
        if (fewest := np.bincount(y, minlength=2).min()) < 3:
            raise InputError(f"Validation needs 3 or more rows of each class, not {fewest}.")
        is_halves = scheme == "halves"
        rows = np.ones((wanted if is_halves else math.ceil(wanted / self.num_folds), len(y)), bool)
        k = 2 if is_halves else self.num_folds
        repeats = folds(y, k, seed=self.seed, within=Splits(rows, ~rows), groups=groups)
        if is_halves:
            return Splits(repeats.train[:, 0], repeats.test[:, 0]), []
        allowed = repeats.train.shape[1]
        drawn = wanted if wanted < allowed else len(rows) * allowed
        notices = [f"The rare class allows only {allowed} folds, not {k}."] * (allowed < k)
        if drawn != wanted:
            notices += [f"There are {drawn} splits, not {wanted}, to test each row equally often."]
        return Splits(*(masks.reshape(-1, len(y))[:drawn] for masks in repeats)), notices


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """A data set with the splits that all methods share. `Protocol.trial` makes one.

    Attributes:
        dataset: The rows.
        protocol: How methods are tuned.
        scheme: The kind of validation that drew the splits.
        splits: Masks [split, n].
        folds: Masks [split, fold, n] inside each training part.
        numbers: Each split's number.
        tags: Further columns for its rows of the results, which tell trials of one data set apart.
        notices: What the user should know about the splits and the encoding, as sentences.
        gives_folds: Whether our own estimators get `folds`, as they would get the groups or the
            time that a user named. Otherwise they look for related rows themselves.
    """

    dataset: Dataset
    protocol: Protocol
    scheme: str
    splits: Splits
    folds: Splits
    numbers: tuple[int, ...]
    tags: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notices: tuple[str, ...] = ()
    gives_folds: bool = False

    @property
    def test_ratio(self) -> float:
        """Test rows per training row, which says how much the splits overlap."""
        return float(self.splits.test.sum() / self.splits.train.sum())

    @property
    def description(self) -> str:
        """Its splits in words, such as `20 stratified half splits`."""
        splits = count(len(self.numbers), _SCHEMES.get(self.scheme, f"{self.scheme} split"))
        if self.scheme in ("stratified", "grouped"):
            folds = round(1 + 1 / self.test_ratio)
            return f"{splits} of repeated {self.scheme} {folds}-fold cross-validation"
        return splits + ", with groups kept together" * (self.dataset.groups is not None)

    def subset(self, at: slice | list[int]) -> Self:
        """Takes some of the splits.

        Args:
            at: Their positions. A slice copies no masks.

        Returns:
            The same trial with those splits alone, which keep their numbers.
        """
        outer, inner = (Splits(s.train[at], s.test[at]) for s in (self.splits, self.folds))
        numbers = tuple(np.array(self.numbers)[at].tolist())
        part = dataclasses.replace(self, splits=outer, folds=inner, numbers=numbers)
        vars(part)["_encoder"] = self._encoder
        return part

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return Encoder.fit(self.dataset.features)

    @property
    def width(self) -> int:
        """The most columns that a split encodes to."""
        return self._encoder.width

    def encoded(self, position: int) -> np.ndarray:
        """Encodes and scales all rows with the levels, means and scales of one training part.

        Which columns are numbers, text or IDs is a matter of reading the table, so it is the same
        on every split. Patterns are centred and then scaled as a whole, by one deviation.

        Args:
            position: The split's place among `splits`.

        Returns:
            Rows [n, width].
        """
        return self.rows(position)

    def rows(self, position: int, columns: str = "encoded") -> Any:
        """Gives all rows in the form that a method asks for, without the ID-like columns.

        Args:
            position: The split's place among `splits`.
            columns: `"encoded"` for the array of `encoded`, and `"unscaled"` for the same columns
                in their own units. `"raw"` for the data frame as it was read. `"native"` for a data
                frame as boosting libraries take it: gaps stay, text is categorical with the
                training part's levels, and a date becomes its day number, weekday, month and hour.

        Returns:
            An array or a data frame, with a row for each of the data set's.
        """
        check_name("form of columns", columns, FORMS)
        features = self.dataset.features
        train = self.splits.train[position]
        if columns in ("encoded", "unscaled") and self.dataset.pattern_shape:
            x = features.to_numpy(np.float64)
            deviation = np.sqrt(x[train].var(0).mean()) or 1
            return x if columns == "unscaled" else (x - x[train].mean(0)) / deviation
        if columns in ("encoded", "unscaled"):
            encoder = self._encoder.refit(features[train])
            # A training part may lack a level, which needs no notice.
            return encoder.transform(features, notices=[], scaled=columns == "encoded")
        features = features.loc[:, [c.is_needed for c in self._encoder.columns]]
        if columns == "raw":
            mark_text_columns(features, (c.name for c in self._encoder.columns if c.kind == "text"))
            return features
        return native_columns(features, train)

    def at_ratios(self, ratios: Sequence[int]) -> list["Trial"]:
        """Undersamples the training majority, and leaves the minority and the test rows alone.

        Args:
            ratios: Numbers of majority rows per minority row. Those too high for the data are left
                out.

        Returns:
            A trial per ratio, tagged `ratio`. Its training rows include those at any lower ratio.
        """
        if self.dataset.classes:
            raise InputError("Ratios are between two classes. Name one with --positive.")
        rare, (train, test) = self.dataset.y.astype(bool), self.splits
        minority, majority = (train & rare).sum(1), (train & ~rare).sum(1)
        highest = int((majority // minority.clip(min=1)).min())
        limit = f"{self.dataset.name} allows ratios up to {highest}:1"
        if min(ratios) > highest:
            raise InputError(f"{limit}. Give lower --ratios.")
        notices = (f"{limit}, so higher ones are left out.",) * (max(ratios) > highest)
        turn = np.zeros(train.shape, int)  # When each majority row joins; minority rows have 0.
        for number, places, rows in zip(self.numbers, turn, train & ~rare, strict=True):
            random = np.random.default_rng([self.protocol.seed, 4, number])
            places[rows] = 1 + random.permutation(rows.sum())
        trials = []
        for ratio in (ratio for ratio in ratios if ratio <= highest):
            smaller = Splits(train & (turn <= ratio * minority[:, None]), test)
            trial = self.protocol.trial_on(self.dataset, smaller, self.scheme)
            joined = (*self.notices, *trial.notices, *notices)
            trials.append(dataclasses.replace(trial, tags={"ratio": ratio}, notices=joined))
        return trials


def check_metric(kind: str, metric: Metric, multiclass: bool) -> None:
    """Refuses a name that is no `"metric"`, or no `"criterion"`, for so many classes."""
    graded = [n for n in metrics.FURTHER_NAMES if metrics.input_of(n) == "probabilities"]
    valid = [*metrics.MULTICLASS_NAMES, *graded]
    valid += [] if multiclass else [*BINARY_METRICS, *metrics.FURTHER_NAMES]
    if kind == "metric":
        valid += [f"own_{name}" for name in graded] + ([] if multiclass else [*_TUNED])
    if isinstance(metric, str):
        name = metric.partition("=")[0] if callable(metrics.find(metric)) else metric
        check_name(kind + " for several classes" * multiclass, name, dict.fromkeys(valid))


def needs_calibration(metric: Metric) -> bool:
    """Whether a metric of two classes takes Platt's probabilities, or a tuned threshold."""
    return metric in _TUNED or metrics.input_of(metric) == "probabilities"


def metric_settings(wanted: Mapping[str, Metric]) -> dict[str, Any]:
    """The `calibrate` that some metrics need, and as `criterion` the first, if it can be one."""
    settings = {"calibrate": any(map(needs_calibration, wanted.values()))}
    first = next(iter(wanted.values()), "own_")
    is_criterion = not needs_calibration(first) and not str(first).startswith("own_")
    return settings | ({"criterion": first} if is_criterion else {})


def _with_relations(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """Gives the data the groups and time that its rows show, and drops oversampled rows."""
    from ucml_jax.data._related import find_relations  # It loads much of SciPy.

    groups = None if dataset.groups is None else np.unique(dataset.groups, return_inverse=True)[1]
    found = find_relations(dataset.features, dataset.y, groups=groups, time=dataset.time)
    if not found.description:
        return dataset, []
    is_real = np.ones(len(dataset.y), bool) if found.sources is None else found.sources[:, 0] < 0
    columns = {"y": dataset.y, "groups": found.groups, "time": found.time}
    kept: dict[str, Any] = {n: None if v is None else v[is_real] for n, v in columns.items()}
    kept["features"] = dataset.features[is_real].reset_index(drop=True)
    kept["notices"] = tuple(n for n in dataset.notices if getattr(n, "kind", "") != "validation")
    steps = ["keep related rows together"] * (found.groups is not None)
    steps += ["test on later rows"] * (found.time is not None)
    steps += ["leave the oversampled rows out"] * (not is_real.all())
    text = f"{found.description} The splits {' and '.join(steps)}."
    text += " If the rows are independent, --validation=stratified gives plain ones."
    return dataclasses.replace(dataset, **kept), [Notice("validation", text)]


def _check_class_sizes(dataset: Dataset) -> None:
    """Among several classes, a tiny one is often a misspelling, so it is named."""
    for name, size in zip(dataset.classes, np.bincount(dataset.y), strict=False):
        if size < 3:
            raise InputError(
                f"Validation needs 3 or more rows of each class, but {quote(name)} has {size}. "
                "Correct it if it is misspelt, delete its rows, or name one class with --positive "
                "to find it against the rest."
            )


def _time_folds(dataset: Dataset, splits: Splits, num_folds: int) -> Splits:
    """Each split's folds in time order. An early one with few rare rows has some that are empty."""
    masks = np.zeros((2, len(splits.train), num_folds, len(dataset.y)), bool)
    for at, (train, test) in enumerate(zip(*splits, strict=True)):
        with contextlib.suppress(InputError):
            part = Splits(train[None], test[None])
            own = folds(dataset.y, num_folds, within=part, groups=dataset.groups, time=dataset.time)
            masks[:, at, : own.train.shape[1]] = own.train[0], own.test[0]
    return Splits(*masks)


def _choose_scheme(dataset: Dataset, asked: str) -> str:
    """Resolves `auto`, and refuses a scheme that does not suit the data."""
    needs = {
        "time": (dataset.time, "--time=COLUMN"),
        "grouped": (dataset.groups, "--groups=COLUMN or --keep_duplicates_together"),
        "supplied": (dataset.folds, "a folder of KEEL folds"),
    }
    if asked == "auto":
        return next((name for name, (held, _) in needs.items() if held is not None), "stratified")
    if asked in needs and needs[asked][0] is None:
        raise InputError(f"--validation={asked} needs {needs[asked][1]}.")
    if dataset.time is not None and asked != "time":
        raise InputError(f"--validation={asked} would ignore --time. Give --validation=time.")
    if dataset.groups is not None and asked == "supplied":
        raise InputError("Supplied folds cannot keep groups together. Give --validation=grouped.")
    return "grouped" if asked == "stratified" and dataset.groups is not None else asked
