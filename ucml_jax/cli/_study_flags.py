"""The flags that the experiments share. Their defaults come from the configs."""

import csv
import os
from typing import Any

from absl import flags

from ucml_jax._errors import InputError
from ucml_jax.cli import _configs, _table_flags
from ucml_jax.cli._runtime import configure_jax
from ucml_jax.cli._values import parse_value


class _ListFlag(flags.Flag):
    """A list divided by commas. Its first use replaces the default, and later uses add to it."""

    def parse(self, argument: Any) -> None:
        earlier = self.value if self.present else []
        is_file = self.name == "dataset" and isinstance(argument, str) and os.path.isfile(argument)
        super().parse([argument] if is_file else argument)  # A file's name may hold commas.
        self.value = [*(earlier or ()), *(self.value or ())]


def _define_list(name: str, default: Any, summary: str, flag_values: flags.FlagValues) -> None:
    flag = _ListFlag(flags.ListParser(), flags.CsvListSerializer(","), name, default, summary)
    flags.DEFINE_flag(flag, flag_values)


_LIST, _TEXT, _INTEGER = _define_list, flags.DEFINE_string, flags.DEFINE_integer

_FLAGS: dict[str, tuple[Any, str]] = {
    "dataset": (_LIST, "Names, files or folders of KEEL folds; or all (the paper's), held_out."),
    "methods": (_LIST, "Names, groups (paper, fuzzy_svms, peers), or module:attribute."),
    "metrics": (_LIST, "The metrics to report on and test. The first decides who is best."),
    "validation": (_TEXT, "halves, stratified, grouped, time, supplied, or auto to suit the data."),
    "num_splits": (_INTEGER, "How many pairs of training and test rows."),
    "num_folds": (_INTEGER, "The folds inside each training part, and the k of k-fold validation."),
    "seed": (_INTEGER, "Decides the splits and every method's random draws."),
    "output_dir": (_TEXT, "The folder for results, tables and figures."),
    "ratios": (_LIST, "The numbers of majority rows per minority row to train on."),
    "criterion": (_TEXT, "The metric by which settings are chosen inside each training part."),
    "tune_threshold": (_TEXT, "Choose all thresholds by a rule, such as f1, gmean or recall=0.9."),
    "calibrate": (flags.DEFINE_bool, "Also report tuned F1 and G-mean, and Brier scores."),
    "reference": (_TEXT, "The method that others are tested against; ucml, or else the first."),
    "store": (_TEXT, "A folder of finished cells that runs can share; output_dir by default."),
    "fresh": (flags.DEFINE_bool, "Compute every cell again, even those in the store."),
    "workers": (_INTEGER, "Worker processes; one per core by default, and 0 for none."),
    "timeout": (flags.DEFINE_float, "Seconds after which a cell is stopped; no limit by default."),
    "scheduler": (_TEXT, "Run on the Dask cluster at this address, such as tcp://HOST:8786."),
}
_FOR_THE_RUNNER = (
    *("criterion", "tune_threshold", "calibrate", "reference"),
    *("store", "fresh", "workers", "timeout"),
)


def define(values: flags.FlagValues, experiment: str, *, without: tuple[str, ...] = ()) -> None:
    """Defines a flag for each of an experiment's settings, and those that read a file."""
    defaults = _configs.defaults(experiment)
    for name, (define_flag, summary) in _FLAGS.items():
        if name in defaults and name not in without:
            define_flag(name, defaults[name], summary, flag_values=values)
    flags.DEFINE_alias("folds", "num_folds", flag_values=values)  # As `ucml fit` spells it.
    summary = "A config file of settings to change, or smoke for a quick run. Flags override it."
    flags.DEFINE_string("config", None, summary, flag_values=values)
    summary = "[METHOD.]PARAMETER=VALUE,... replaces or adds a grid axis; one value fixes it"
    flags.DEFINE_multi_string("grid", [], summary, flag_values=values)
    _table_flags.define_label_flags(values)
    _table_flags.define_reading_flags(values)


def define_for_sweep(values: flags.FlagValues, experiment: str) -> None:
    """`define`, for an experiment that scores a whole grid and so neither tunes nor stores."""
    define(values, experiment, without=_FOR_THE_RUNNER)


def start(values: flags.FlagValues, experiment: str) -> dict[str, Any]:
    """Sets JAX up, and gives the experiment's settings."""
    config = _configs.defaults(experiment)
    changes = _configs.changes(experiment, values.config) if values.config else {}
    config["grids"] |= changes.pop("grids", {})
    config |= {name: changes[name] for name in changes.keys() - _FLAGS.keys()}
    if "scheduler" in values and values.scheduler is not None:
        for name in ("workers", "timeout"):  # The flag overrides a config's own way of running.
            changes.pop(name, None)
    for name in config.keys() & set(values):
        if name in changes and not values[name].present:
            _apply(values[name], changes[name])
        config[name] = values[name].value
    config["grid"] = dict(map(_axis, values.grid))
    config["reading"] = _table_flags.label_options(values) | _table_flags.reading_options(values)
    config["reading"]["positive"] = values.positive
    configure_jax()
    return config


def _apply(flag: flags.Flag, setting: Any) -> None:
    """Checks a config's setting as its flag would be, and sets the flag."""
    if setting is None:
        if flag.default is not None:
            raise InputError(f"The config's {flag.name} cannot be None. Set it, or leave it out.")
    elif isinstance(flag, _ListFlag) and not isinstance(setting, str | list | tuple):
        raise InputError(f"The config's {flag.name} must be a list, not {setting!r}.")
    else:
        flag.parse(list(setting) if isinstance(setting, tuple) else setting)


def _axis(text: str) -> tuple[str, list[Any]]:
    name, _, listed = text.partition("=")
    items = [item.strip() for row in csv.reader(listed.splitlines()) for item in row]
    if not name.strip() or not items or not all(items):
        raise InputError(f"Cannot read --grid={text}. Write it like --grid=c=0.1,1,10.")
    return name.strip(), [parse_value(item) for item in items]
