"""The trials, methods and metrics that an experiment's settings name."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ucml_jax import data, metrics
from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax._core.metric_names import Metric, macro_form, named_metrics
from ucml_jax.study.methods import Contender
from ucml_jax.study.methods._import_path import imported_function
from ucml_jax.study.methods._registry import OWN_METHODS, contenders, registry
from ucml_jax.study.protocol import BINARY_METRICS, Protocol, Trial, check_metric, metric_settings


def load_trials(config: Mapping[str, Any], *, multiclass: bool = False) -> list[Trial]:
    """Loads each data set, and draws its splits and the folds inside them.

    Args:
        config: From `ConfigFlags.load`: `dataset`, the reading flags and the fields of `Protocol`.
        multiclass: The experiment takes data with several classes, as in `data.load`.

    Returns:
        A trial per data set. Unless `validation` was set, one with a time is split by it, and one
        that comes as KEEL folds keeps them.
    """
    settings = {f.name: config[f.name] for f in dataclasses.fields(Protocol) if f.name in config}
    settings["criterion"] = imported_function("metric", config["criterion"])
    implied = metric_settings(
        {name: imported_function("metric", name) for name in config["metrics"]}
    )
    settings["calibrate"] = config["calibrate"] or implied["calibrate"]
    if config.get("tunes_by_metric"):
        settings["criterion"] = implied.get("criterion", settings["criterion"])
    protocol = Protocol(**settings)
    if not config["dataset"]:
        raise InputError("No data set is named. Give at least one, such as --dataset=glass5.")
    # A named data set's own groups or time divide it, but a user would not know to give them.
    is_named = any(map(config["reading"].get, ("groups", "time", "keep_duplicates_together")))
    trials = []
    for dataset in data.load_all(config["dataset"], **config["reading"], multiclass=multiclass):
        scheme = protocol.validation
        if config["keep_supplied_folds"] and scheme != "auto":
            scheme = "supplied" if dataset.folds is not None and dataset.groups is None else scheme
            scheme = "time" if dataset.time is not None else scheme
        trial = dataclasses.replace(protocol, validation=scheme).trial(dataset)
        trials.append(dataclasses.replace(trial, gives_folds=trial.gives_folds and is_named))
    return trials


def load_methods(config: Mapping[str, Any]) -> list[Contender]:
    """Looks the methods up, and changes their grids.

    Args:
        config: From `ConfigFlags.load`: `methods`, `grids` by method, and then `--grid`.

    Returns:
        The methods, each with the grid over which it is tuned.
    """
    grids = config["grids"]
    found = {c.name: c.with_grid(grids.get(c.name, {})) for c in contenders(config["methods"])}
    for name in grids.keys() - found.keys() - OWN_METHODS.keys():
        if ":" not in name and "+" not in name and name not in registry():
            raise unknown_name("method in grids", name, found | registry())
    changes: dict[str, dict[str, Any]] = {name: {} for name in found}
    for target, values in config["grid"].items():
        method, _, parameter = target.rpartition(".")
        if method and method not in found:
            raise unknown_name("method in --grid", method, found)
        named = [found[method]] if method else list(found.values())
        takers = [each for each in named if parameter in each.parameters]
        if not takers:
            valid = dict.fromkeys(name for each in named for name in each.parameters)
            raise unknown_name("parameter", parameter, valid)
        for each in takers:
            changes[each.name][parameter] = values
    return [each.with_grid(changes[name]) for name, each in found.items()]


def load_metrics(names: Iterable[Metric], multiclass: bool) -> dict[str, Metric]:
    """Looks the metrics up.

    Args:
        names: The config's `metrics`: built-in names, or `module:function`.
        multiclass: Whether the data has several classes.

    Returns:
        Each metric by its column in the results, as `evaluate` takes them.
    """
    valid = [*(() if multiclass else BINARY_METRICS), *metrics.MULTICLASS_NAMES]
    found: dict[str, Metric] = {}
    for name in dict.fromkeys(macro_form(name, valid) for name in list(names) or [""]):
        metric = imported_function("metric", name)
        check_metric("metric", metric, multiclass)
        column = str(getattr(name, "__name__", name)).rpartition(":")[2]
        if column in found:
            raise InputError(f"Two metrics are called {column}. Rename one of them.")
        found[column] = metric
    return named_metrics(found)
