"""The trials and methods that an experiment's settings name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ucml_jax import data
from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax.study._metrics import load_metric
from ucml_jax.study.methods import OWN_METHODS, Contender, contenders, registry
from ucml_jax.study.protocol import Protocol, Trial


def load_trials(config: Mapping[str, Any], *, multiclass: bool = False) -> list[Trial]:
    """Loads each data set, and draws its splits and the folds inside them.

    Args:
        config: From `ConfigFlags.load`: `dataset`, the reading flags and the fields of `Protocol`.
        multiclass: The experiment takes data with several classes, as in `data.load`.

    Returns:
        A trial per data set. One that comes as KEEL folds keeps them, unless `validation` was set.
    """
    settings = {f.name: config[f.name] for f in dataclasses.fields(Protocol) if f.name in config}
    settings["criterion"] = load_metric(config["criterion"])
    protocol = Protocol(**settings)
    if not config["dataset"]:
        raise InputError("No data set is named. Give at least one, such as --dataset=glass5.")
    trials = []
    for dataset in data.load_all(config["dataset"], **config["reading"], multiclass=multiclass):
        is_plain = dataset.groups is None and dataset.time is None
        keeps_folds = config["keep_supplied_folds"] and dataset.folds is not None and is_plain
        own = dataclasses.replace(protocol, validation="supplied") if keeps_folds else protocol
        trials.append(own.trial(dataset))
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
        if ":" not in name and name not in registry():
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
