"""Records a release's manual, files and results, in a folder that the tests then hold us to.

Run it once, with the release installed, and never write its folder again:

    python tests/released/record.py tests/released/COMMIT
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ucml_jax import cli, data, estimators, study

TESTS = Path(__file__).resolve().parent.parent
SCORING = ("predict", "predict_proba", "decision_function")

# The table and the flags with which `ucml fit` writes each model file.
MODELS = {
    "auto_mixed": "claims --positive=fraud --param=effort=small --param=n_landmarks=16",
    "ucml_classes": "claims --method=ucml --keep_rows",
    "ematmhks_classes": "claims --method=ematmhks --threshold=f1",
    "date_format": "spelled --method=ematmhks --positive=fraud --prevalence=0.02 --thousands=. "
    "--decimal=, --missing=-999 --date_format=%d/%m/%Y",
    "day_first": "spelled --method=ematmhks --positive=fraud --thousands=. --decimal=,",
    "kernel": "claims --method=ematmhks --positive=fraud --param=kernel=rbf --param=n_landmarks=8",
    "deep": "claims --method=deep_ucml --positive=fraud --param=hidden_units=16 --param=n_sets=2 "
    "--param=steps=40 --keep_rows",
    "trees_panel": "panel --param=families=trees --param=effort=small --groups=customer "
    "--time=filed --amount=amount --threshold=recall=60%",
    "history": "panel --param=families=trees --param=effort=small --drop=filed",
}


def outputs(model, table):
    """What a loaded model gives on a table's file and, if pandas can read that, on its frame."""
    with tempfile.TemporaryDirectory() as scratch:
        path = estimators.predict_file(model, table, Path(scratch) / "out.csv").path
        found = pd.read_csv(path).to_dict("list")
    if "spelled" not in table.name:
        found |= {name: getattr(model, name)(pd.read_csv(table)).tolist() for name in SCORING}
    return found | {"threshold_": np.asarray(model.threshold_).tolist()}


def fitted_attributes(model):
    """The names of an estimator's attributes, such as `classes_`."""
    return [name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name)]


def run_study(store):
    """Fills a store with the cells of a JAX method and of an estimator."""
    trial = study.Protocol(num_splits=2, num_folds=2, calibrate=True).trial(data.load("glass5"))
    return study.evaluate([trial], study.contenders(["ucml", "logreg"]), store=store, workers=0)


def write_tables(folder, rows, seed, last_day):
    """Writes claims of three classes, plainly and as a German spreadsheet spells them."""
    random = np.random.default_rng(seed)
    outcome = np.resize(["fraud", "error", "ok", "ok", "ok", "ok"], rows)
    fraud, error = outcome == "fraud", outcome == "error"
    plain = pd.DataFrame(
        {
            "amount": (random.normal(2000, 300, rows) + 500 * fraud).round(2),
            "age": (random.normal(40, 9, rows) + 15 * error).round(),
            "channel": np.where(random.random(rows) < 0.2 + 0.5 * fraud, "web", "shop"),
            "outcome": outcome,
        }
    )
    plain.loc[::7, "age"] = np.nan
    plain.to_csv(folder / "claims.csv", index=False)
    days, months = random.integers(1, last_day + 1, rows), random.integers(1, 8, rows) + 5 * fraud
    plain.assign(
        amount=[f"{each:,.2f}".translate(str.maketrans(",.", ".,")) for each in plain["amount"]],
        age=plain["age"].fillna(-999).astype(int),
        filed=[f"{day:02}/{month:02}/2024" for day, month in zip(days, months, strict=True)],
    ).to_csv(folder / "spelled.csv", sep=";", index=False)


def write_panel(folder, months, seed):
    """Writes monthly rows of 60 customers, of whom a quarter are mostly fraudulent."""
    random = np.random.default_rng(seed)
    month, customer = np.divmod(np.arange(60 * months), 60)
    fraud = random.random(len(month)) < np.where(customer % 4, 0.02, 0.9)
    table = pd.DataFrame(
        {
            "customer": [f"C{each}" for each in customer],
            "filed": [f"2024-{each + 1:02}-01" for each in month],
            "amount": random.normal(2000 + 300 * fraud, 300).round(2),
            "outcome": np.where(fraud, "fraud", "ok"),
        }
    )
    table.to_csv(folder / "panel.csv", index=False)


def _fit_models(folder, scratch):
    write_tables(scratch, 120, seed=0, last_day=28)
    write_tables(folder, 12, seed=1, last_day=12)  # Only the model knows the order of these dates.
    write_panel(scratch, 8, seed=0)
    write_panel(folder, 1, seed=1)
    for name, arguments in MODELS.items():
        stem, *flags = arguments.split()
        table = folder / f"{stem}.csv"
        path = folder / f"{name}.ucml"
        flags += ["--target=outcome", "--folds=2", f"--model={path}"]
        assert cli.main(["fit", str(scratch / table.name), *flags]) == 0
        model = estimators.load(path)
        yield {
            "model": path.relative_to(TESTS).as_posix(),
            "table": table.relative_to(TESTS).as_posix(),
            "attributes": fitted_attributes(model),
            "outputs": outputs(model, table),
        }


def record_models(folder):
    """Writes the `MODELS`, and what each predicts for some new rows."""
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f"{json.dumps(each)}\n" for each in _fit_models(folder, Path(scratch))]
    (folder / "predictions.jsonl").write_text("".join(lines), "utf-8")


def manual_of(root):
    """The Python and shell blocks of each page, and each example, under their files' names."""
    parts = {}
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        blocks = re.findall(r"```(?:python|sh)\n.*?```", page.read_text("utf-8"), re.S)
        parts[page] = "\n\n".join(block for block in blocks if "--8<--" not in block)
    for path in sorted(root.glob("examples/*.py")):
        parts[path] = f"```python\n{path.read_text('utf-8')}```"
    named = {path.relative_to(root).as_posix(): text for path, text in parts.items() if text}
    return "\n".join(f"=== {name}\n\n{text}\n" for name, text in named.items())


def record(folder):
    """Writes a release's folder, which must not exist yet."""
    folder.mkdir()
    (folder / "manual.txt").write_text(manual_of(TESTS.parent), "utf-8")
    record_models(folder)
    with tempfile.TemporaryDirectory() as scratch:
        assert cli.main(["reproduce", "--dataset=abalone19", f"--output_dir={scratch}"]) == 0
        shutil.copy(Path(scratch, "results.csv"), folder)
    run_study(folder)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
