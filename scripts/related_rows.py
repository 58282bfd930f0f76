"""Prints the tables of docs/validation.md: AutoClassifier with no options, on related rows.

    scripts/run scripts/related_rows.py [NAME ...]

Each table's test rows are new entities or later dates. The names are those of `CASES`.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from sklearn.metrics import average_precision_score

from ucml_jax import data, enable_compilation_cache, study
from ucml_jax._base.notices import of_kind
from ucml_jax.estimators import AutoClassifier


class Case(NamedTuple):
    """Training rows, and the rows of the future."""

    x: pd.DataFrame
    y: np.ndarray
    new: pd.DataFrame
    truth: np.ndarray


def shuffled(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = data.load(name)
    order = np.random.default_rng(0).permutation(len(table.y))
    return table.features.iloc[order].reset_index(drop=True), table.y[order]


def customers(has_id: bool) -> Case:
    """800 customers of `churn` with five rows each, whose usage varies by 10%."""
    x, y = shuffled("churn")
    owner = np.repeat(np.arange(len(y)), 5)
    x, y = x.iloc[owner].reset_index(drop=True), y[owner]
    usage = [name for name in x if name.startswith("total_")]
    x[usage] = (x[usage] * np.random.default_rng(1).normal(1, 0.1, x[usage].shape)).round(2)
    if has_id:
        x["customer"] = [f"c{number}" for number in owner]
    old = owner < 800
    return Case(x[old], y[old], x[~old], y[~old])


def repeated(copies: Callable[[np.ndarray], np.ndarray]) -> Case:
    """3,000 rows of `lending`, some of them several times."""
    x, y = shuffled("lending")
    rows = np.repeat(np.arange(3000), copies(y[:3000]))
    return Case(x.iloc[rows], y[rows], x[3000:], y[3000:])


def interpolated() -> Case:
    """The numbers of those rows, after SMOTE has made five times as many positives."""
    x, y = shuffled("lending")
    x = x.select_dtypes("number")
    sampler = SMOTE(sampling_strategy={1: 5 * int(y[:3000].sum())}, random_state=0)
    grown, labels = sampler.fit_resample(x[:3000], y[:3000])
    return Case(grown, labels, x[3000:], y[3000:])


def flights() -> Case:
    """January to March, and then the next quarter."""
    table = data.load("flights")
    x = table.features
    old, new = (x["month"] <= 3).to_numpy(), x["month"].between(4, 6).to_numpy()
    dates = pd.to_datetime(x[["month", "day"]].assign(year=2013))
    x = x.drop(columns=["month", "day"]).assign(date=dates)
    return Case(x[old], table.y[old], x[new], table.y[new])


def covid() -> Case:
    """Up to day 50, and then the later days."""
    table = data.load("covid")
    x = table.features
    old = (x["pan_day"] <= 50).to_numpy()
    return Case(x[old], table.y[old], x[~old], table.y[~old])


def forecast(name: str) -> Case:
    """The first split that `ucml suite --config=forecast` makes."""
    table = data.load(name)
    scheme = "halves" if table.time is None else "time"
    train, test = study.Protocol(validation=scheme, num_splits=1).trial(table).splits
    x = table.features
    return Case(x[train[0]], table.y[train[0]], x[test[0]], table.y[test[0]])


CASES: dict[str, Callable[[], Case]] = {
    "customers": lambda: customers(has_id=True),
    "customers_without_id": lambda: customers(has_id=False),
    "oversampled": lambda: repeated(lambda y: 1 + 4 * y),
    "repeated": lambda: repeated(lambda y: 1 + (np.random.default_rng(1).random(len(y)) < 0.3)),
    "smote": interpolated,
    "flights": flights,
    "covid": covid,
    **{name: functools.partial(forecast, name) for name in data.DATASET_GROUPS["forecast"]},
}


def catboost_precision(case: Case) -> float:
    """Default CatBoost, which takes a date as its seconds, its weekday and its hour."""
    rows = pd.concat([case.x, case.new], ignore_index=True)
    for name in rows.select_dtypes(["datetime", "datetimetz"]):
        rows[f"{name} weekday"] = rows[name].dt.weekday
        rows[f"{name} hour"] = rows[name].dt.hour
        rows[name] = (rows[name] - rows[name].min()).dt.total_seconds()
    text = list(rows.select_dtypes(exclude="number"))
    rows = rows.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))
    model = CatBoostClassifier(cat_features=text, verbose=False, allow_writing_files=False)
    model.fit(rows[: len(case.y)], case.y)
    return average_precision_score(case.truth, model.predict_proba(rows[len(case.y) :])[:, 1])


def auto_figures(case: Case) -> str:
    """The reported and true average precision, the true recall, the alerts and the folds."""
    model = AutoClassifier(threshold="recall=80%").fit(case.x, case.y)
    held_out = model.held_out_decision_function_
    tested = ~np.isnan(held_out)
    reported = average_precision_score(np.asarray(case.y)[tested], held_out[tested])
    margins = model.decision_function(case.new)
    true = average_precision_score(case.truth, margins)
    recall = (margins[case.truth == 1] > 0).mean()
    found = " ".join(of_kind("validation", model.notices_))
    return f"{found} | {reported:.3f} | {true:.3f} | {recall:.0%} | {(margins > 0).mean():.0%}"


def main(names: list[str]) -> None:
    enable_compilation_cache()
    warnings.simplefilter("ignore")
    print("| Table | Found | Reported AP | True AP | True recall | Rows flagged | CatBoost's AP |")
    for name in names or CASES:
        case = CASES[name]()
        print(f"| {name} | {auto_figures(case)} | {catboost_precision(case):.3f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
