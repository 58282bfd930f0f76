"""The flags and configs of an experiment binary. Importing this defines no flag and loads no JAX.

Settings come from `configs/common.py`, then the experiment's own, then `--config`, then the flags.
"""

import csv
import dataclasses
import os
import runpy
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from absl import flags, logging

from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax._runtime import settings as _runtime
from ucml_jax._runtime import table_flags
from ucml_jax._runtime.command_line import (
    bundled_folder,
    exit_on_error,
    own_flags,
    parse_command,
    parse_value,
)

__all__ = ["EVALUATE_FLAGS", "ConfigFlags", "define", "define_list", "exit_on_error", "read_config"]

EVALUATE_FLAGS = (
    *("num_inner_folds", "criterion", "tune_threshold", "calibrate", "reference"),
    *("store", "fresh", "reuse", "workers", "timeout", "search", "time_stages", "rope"),
)
"""The flags to leave out of an experiment that never calls `Experiment.evaluate`."""


class _ListFlag(flags.Flag):
    def parse(self, argument: Any) -> None:
        earlier = self.value if self.present else []
        is_file = self.name == "dataset" and isinstance(argument, str) and os.path.isfile(argument)
        super().parse([argument] if is_file else argument)  # A file's name may hold commas.
        self.value = [*(earlier or ()), *(self.value or ())]


def define_list(name: str, default: Sequence[Any], summary: str) -> None:
    """Defines a flag for a list divided by commas, whose uses add up and replace the default.

    Args:
        name: The flag's name.
        default: Its value when it is not given.
        summary: Its help text.
    """
    parser, serializer = flags.ListParser(), flags.CsvListSerializer(",")
    flags.DEFINE_flag(_ListFlag(parser, serializer, name, default, summary))


_LIST, _TEXT, _INTEGER = define_list, flags.DEFINE_string, flags.DEFINE_integer

_SHARED: dict[str, tuple[Any, str]] = {
    "dataset": (_LIST, "Names, files or folders of KEEL folds; or all, held_out, field, ..."),
    "methods": (_LIST, "Names, compositions (smote+linear), groups (peers), module:attribute."),
    "metrics": (
        _LIST,
        "Metrics to report and test, or module:function. The first decides who is best.",
    ),
    "validation": (
        _TEXT,
        "halves, stratified, grouped, time, supplied, or auto to suit the data and any related "
        "rows in it. Unless it is given, KEEL folds are kept, and data with a time is split by it.",
    ),
    "num_splits": (_INTEGER, "How many pairs of training and test rows."),
    "one_split_above": (_INTEGER, "A data set with more rows than this gets a single split."),
    "num_folds": (_INTEGER, "The k of k-fold validation, and the default of num_inner_folds."),
    "num_inner_folds": (
        _INTEGER,
        "The folds inside each training part, on which methods are tuned.",
    ),
    "seed": (_INTEGER, "Decides the splits and every method's random draws."),
    "output_dir": (_TEXT, "The folder for results, tables and figures."),
    "criterion": (_TEXT, "The metric by which settings are chosen inside each training part."),
    "search": (_INTEGER, "Tune each method over this many random settings, by the first metric."),
    "tune_threshold": (_TEXT, "Choose all thresholds by a rule, such as f1, gmean or recall=0.9."),
    "calibrate": (flags.DEFINE_bool, "Also report tuned F1 and G-mean, and Brier scores."),
    "reference": (_TEXT, "The method that others are tested against; ucml, or else the first."),
    "rope": (flags.DEFINE_float, "The largest difference that Bayesian tests call equivalent."),
    "time_stages": (flags.DEFINE_bool, "Time JAX methods' tuning, fitting and scoring apart."),
    "store": (_TEXT, "A folder of finished cells that runs can share; output_dir by default."),
    "fresh": (flags.DEFINE_bool, "Compute every cell again, even those in the store."),
    "reuse": (flags.DEFINE_bool, "Reuse the stored cells of your own code too."),
    "workers": (_INTEGER, "Worker processes; one per core by default, and 0 for none."),
    "timeout": (flags.DEFINE_float, "Seconds after which a cell is stopped; no limit by default."),
    "scheduler": (_TEXT, "Run on the Dask cluster at this address, such as tcp://HOST:8786."),
}
_GRID = "[METHOD.]PARAMETER=VALUE,... replaces or adds a grid axis; one value fixes it"
_PATTERN_SHAPE = "The columns are the entries of a matrix of this shape, such as 28x28, row by row."
_CONFIG = "A config file of settings to change, or smoke for a quick run. Flags override it."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConfigFlags:
    """An experiment's command line, as `define` returns it.

    Attributes:
        name: The experiment's name.
        description: The text of `--help`.
        arguments: The names of its positional arguments.
        defaults: Its settings when the user changes none.
    """

    name: str
    description: str
    arguments: Sequence[str]
    defaults: dict[str, Any]

    @exit_on_error()
    def parse(self, argv: Sequence[str]) -> list[str]:
        """The `flags_parser` for `absl.app.run`, which reports a bad flag in one line.

        Args:
            argv: The command line.

        Returns:
            The program's name and its positional arguments.
        """
        rest = parse_command(flags.FLAGS, argv, self.arguments, self.description)
        if getattr(flags.FLAGS, "only_check_args", False):
            sys.exit(0)
        if not flags.FLAGS["verbosity"].present:  # absl would show every library's INFO lines.
            logging.set_verbosity(logging.WARNING)
        return rest

    def load(self) -> dict[str, Any]:
        """Merges the configs and flags, and gives JAX a compilation cache and a device per core.

        Returns:
            The settings by name. Any flag that is named for a setting overrides it.
        """
        values, defined = flags.FLAGS, own_flags(flags.FLAGS)
        changes = self._changes(values.config) if values.config else {}
        if "scheduler" in defined and values.scheduler is not None:
            # The flag overrides a config's own way of running.
            changes = {n: value for n, value in changes.items() if n not in ("workers", "timeout")}
        config: dict[str, Any] = {"experiment": self.name} | self.defaults | changes
        config["grids"] = self.defaults["grids"] | config["grids"]
        for name in self.defaults.keys() & defined:
            if name in changes and not defined[name].present:
                _apply(defined[name], changes[name])
            config[name] = defined[name].value
        if "grid" in defined:
            config["keep_supplied_folds"] = (
                "validation" in defined and not values["validation"].present
            )
            config["grid"] = dict(map(_axis, values.grid))
            reading = table_flags.label_options(values) | table_flags.reading_options(values)
            config["reading"] = reading | {
                n: values[n].value for n in ("positive", "pattern_shape")
            }
        if config["search"] and "criterion" in defined and not defined["criterion"].present:
            config["tunes_by_metric"] = config["criterion"] == read_config("common")["criterion"]
        _runtime.configure_jax()
        return config

    def _changes(self, name_or_path: str) -> dict[str, Any]:
        """The settings in `--config`. A section named for an experiment applies to it alone."""
        config = read_config(name_or_path)
        names = {self.name, *(path.stem for path in bundled_folder("experiments").glob("*.py"))}
        sections = {name: config.pop(name, {}) for name in names - self.defaults.keys()}
        _check_dict(self.name, sections.get(self.name, {}), "{'num_splits': 5}")
        config |= sections.get(self.name, {})
        for name in config.keys() - self.defaults.keys():
            raise unknown_name(f"setting in {Path(name_or_path).name}", name, self.defaults)
        _check_dict("grids", config.get("grids", {}), "{'svc': {'C': [1, 10]}}", dict)
        _check_dict("families", config.get("families", {}), "{'wine': ['wineq']}", list | tuple)
        return config


def define(
    name: str,
    description: str | None = None,
    *,
    settings: dict[str, Any] | None = None,
    arguments: Sequence[str] = (),
    without: Collection[str] = (),
    shared: bool = True,
) -> ConfigFlags:
    """Defines `--config` and the flags that experiments share, on absl's global `FLAGS`.

    Args:
        name: The experiment's name. Its defaults are in `configs/NAME.py`, if there is one.
        description: The text of `--help`, usually the binary's `__doc__`.
        settings: Further defaults, so that a binary can do without a config file.
        arguments: The names of its positional arguments. A last one such as `FILE...` takes many.
        without: The settings that get no flag, such as `EVALUATE_FLAGS`.
        shared: If false, only `--config` is defined.

    Returns:
        The object that parses the command line and loads the settings.
    """
    defaults = {"dataset": [], "methods": [], "output_dir": f"results/{name}"}
    defaults |= read_config("common")
    if (bundled_folder("configs") / f"{name}.py").is_file():
        defaults |= read_config(name)
    defaults |= settings or {}
    flags.DEFINE_string("config", None, _CONFIG)
    if shared:
        for setting, (define_flag, summary) in _SHARED.items():
            if setting not in without:
                define_flag(setting, defaults[setting], summary)
        if "num_folds" not in without:
            flags.DEFINE_alias("folds", "num_folds")  # As `ucml fit` spells it.
        flags.DEFINE_multi_string("grid", [], _GRID)
        flags.DEFINE_string("pattern_shape", None, _PATTERN_SHAPE)
        table_flags.define_label_flags(flags.FLAGS)
        table_flags.define_reading_flags(flags.FLAGS)
    text = description or ""
    return ConfigFlags(name=name, description=text, arguments=arguments, defaults=defaults)


def read_config(name_or_path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads one config file, whose `get_config()` returns an `ml_collections.ConfigDict`.

    Args:
        name_or_path: The name of one in `configs/`, such as `smoke`, or a Python file's path.

    Returns:
        Its settings.
    """
    path = Path(name_or_path)
    if not path.suffix:
        path = bundled_folder("configs") / f"{name_or_path}.py"
    if not path.is_file():
        raise InputError(f"There is no config {name_or_path}. Give smoke, or a Python file's path.")
    try:
        return runpy.run_path(str(path))["get_config"]().to_dict()
    except Exception as error:  # The user's file can raise anything.
        raise InputError(
            f"Cannot read the config {path}: {type(error).__name__}: {error}. "
            "It must define get_config(), which returns an ml_collections.ConfigDict."
        ) from error


def _check_dict(name: str, setting: Any, example: str, item_type: Any = object) -> None:
    if not isinstance(setting, dict) or not all(isinstance(v, item_type) for v in setting.values()):
        raise InputError(f"The config's {name} must be a dict like {example}, not {setting!r}.")


def _apply(flag: flags.Flag, setting: Any) -> None:
    """Checks a config's setting as its flag would be, and sets the flag."""
    if setting is None:
        if flag.default is not None:
            raise InputError(f"The config's {flag.name} cannot be None. Set it, or leave it out.")
    elif isinstance(flag, _ListFlag) and not isinstance(setting, str | list | tuple):
        raise InputError(f"The config's {flag.name} must be a list, not {setting!r}.")
    else:
        flag.parse(list(setting) if isinstance(setting, tuple) else setting)
        flags.FLAGS.validate_all_flags()


def _axis(text: str) -> tuple[str, list[Any]]:
    name, _, listed = text.partition("=")
    items = [item.strip() for row in csv.reader(listed.splitlines()) for item in row]
    if not name.strip() or not items or not all(items):
        raise InputError(f"Cannot read --grid={text}. Write it like --grid=c=0.1,1,10.")
    return name.strip(), [parse_value(item) for item in items]
