"""Records what a release offers and computes, in a folder that the tests then hold us to.

Run it once, with the release installed, and never write its folder again:

    python tests/released/record.py tests/released/COMMIT
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import pkgutil
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import ucml_jax
from ucml_jax import cli, configs, data, estimators, study

TESTS = Path(__file__).resolve().parent.parent
_NOT_LIBRARY = ("benchmarks", "configs", "experiments")  # A wheel puts these inside the package.
SCORING = ("predict", "predict_proba", "decision_function")

# The first model files, each with its table.
VERSION_1 = dict.fromkeys(["ucml", "ematmhks", "deep_ucml"], "rows") | dict.fromkeys(
    ["auto", "auto_large", "kernel_ucml", "kernel_ematmhks"], "disc"
)
# Further files: the table and the flags with which `ucml fit` writes each.
MODELS = {
    "auto_mixed": "claims --positive=fraud --param=effort=small --param=n_landmarks=16",
    "ucml_classes": "claims --method=ucml",
    "ematmhks_classes": "claims --method=ematmhks --threshold=f1",
    "date_format": "spelled --method=ematmhks --positive=fraud --prevalence=0.02 --thousands=. "
    "--decimal=, --missing=-999 --date_format=%d/%m/%Y",
    "day_first": "spelled --method=ematmhks --positive=fraud --thousands=. --decimal=,",
}


def public_modules(module=ucml_jax):
    """Yields the modules that have an `__all__` and no leading underscore."""
    if hasattr(module, "__all__"):
        yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_") and found.name not in _NOT_LIBRARY:
            yield from public_modules(importlib.import_module(f"{module.__name__}.{found.name}"))


def public_members(cls):
    """The names of the public members that this library gives a class."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("ucml_jax")]
    names = {name for base in ours for name in vars(base)}
    # scikit-learn adds the set_*_request methods, by rules that change with its version.
    return sorted(name for name in names if not re.fullmatch(r"_.*|set_\w+_request", name))


def api_facts():
    """Yields one line for each thing that a caller can rely on. An addition only adds lines."""
    for module in public_modules():
        for name in module.__all__:
            yield from _facts(f"{module.__name__}.{name}", getattr(module, name))
    for name in study.method_names():
        yield f"method {name}"
    for found in pkgutil.iter_modules(configs.__path__):
        module = importlib.import_module(f"ucml_jax.configs.{found.name}")
        if hasattr(module, "get_config"):
            yield from _settings(f"config {found.name}", module.get_config().to_dict())


def _facts(name, value):
    yield name
    if inspect.isclass(value):
        yield from _class_facts(name, value)
    elif callable(value):
        yield from _parameters(name, value)
    elif isinstance(value, Mapping | tuple | list):
        yield from (f"{name} has {_shown(item)}" for item in value)
    elif isinstance(value, int | float | str):
        yield f"{name} = {_shown(value)}"


def _class_facts(name, cls):
    for base in (tuple, int, ValueError, UserWarning):
        if issubclass(cls, base):
            yield f"{name} is a {base.__name__}"
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in cls)
    elif not issubclass(cls, BaseException):
        yield from _parameters(name, cls)
    fields = getattr(cls, "_fields", [])
    if dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls) if field.name[0] != "_"]
    yield from (f"{name}.{field} is field {place}" for place, field in enumerate(fields))
    for member in public_members(cls):
        if member not in fields and member not in getattr(cls, "__members__", ()):
            yield f"{name}.{member}"
            if inspect.isfunction(value := getattr(cls, member)) or inspect.ismethod(value):
                yield from _parameters(f"{name}.{member}", value)


def _parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name.startswith("_"):
            continue
        where = f" {place}" if each.kind <= each.VAR_POSITIONAL else ""
        yield f"{name}({each.name}) is {each.kind.description}{where}"
        if each.default is not each.empty:
            yield f"{name}({each.name}) = {_shown(each.default)}"
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name}({each.name}) is required"


def _settings(name, value):
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _settings(f"{name}.{key}", item)
    else:
        yield f"{name} = {value!r}"


def _shown(value):
    """A plain value in full. Others are left out, since their text may hold private names."""
    if type(value) in (tuple, list):
        return f"({', '.join(map(_shown, value))})"
    return repr(value) if value is None or isinstance(value, int | float | str) else "..."


def help_text(*arguments):
    """What `ucml ARGUMENTS --help` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        assert cli.main([*arguments, "--help"]) == 0
    return text.getvalue()


def flags_in(text):
    """Each flag of a help text with its default, or with `None` if it shows none."""
    found = {}
    for _, name, entry in re.findall(r"(?m)^( *)--([\w\[\]]+):(.*(?:\n\1 .*)*)", text):
        default = re.search(r"\(default:\s+'(.*?)'\)", entry, re.S)
        found[name] = default and re.sub(r"\n *", "", default[1])
    return found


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


def _write_tables(folder, rows, seed, last_day):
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


def _record_models(folder, scratch):
    _write_tables(scratch, 120, seed=0, last_day=28)
    _write_tables(folder, 12, seed=1, last_day=12)  # Only the model knows the order of these dates.
    first = TESTS / "estimators" / "version_1"
    tables = {first / f"{name}.ucml": first / f"{table}.csv" for name, table in VERSION_1.items()}
    for name, arguments in MODELS.items():
        table, *flags = arguments.split()
        path = folder / f"{name}.ucml"
        flags += ["--target=outcome", "--folds=2", f"--model={path}"]
        assert cli.main(["fit", str(scratch / f"{table}.csv"), *flags]) == 0
        tables[path] = folder / f"{table}.csv"
    for path, table in tables.items():
        model = estimators.load(path)
        yield {
            "model": path.relative_to(TESTS).as_posix(),
            "table": table.relative_to(TESTS).as_posix(),
            "attributes": fitted_attributes(model),
            "outputs": outputs(model, table),
        }


def record(folder):
    """Writes a release's folder, which must not exist yet."""
    folder.mkdir()
    (folder / "api.txt").write_text("".join(f"{fact}\n" for fact in api_facts()), "utf-8")
    commands = re.findall(r"(?m)^  (\w+)  ", help_text())
    flags = {command: flags_in(help_text(command)) for command in commands}
    (folder / "flags.json").write_text(json.dumps(flags, indent=1) + "\n", "utf-8")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        lines = [f"{json.dumps(each)}\n" for each in _record_models(folder, scratch)]
        (folder / "predictions.jsonl").write_text("".join(lines), "utf-8")
        assert cli.main(["reproduce", "--dataset=abalone19", f"--output_dir={scratch}"]) == 0
        shutil.copy(scratch / "results.csv", folder)
    run_study(folder)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
