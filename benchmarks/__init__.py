"""The speed benchmark: every figure is a ratio to a peer that was timed in the same run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax._base.files import write_text
from ucml_jax._base.text import print_status
from ucml_jax.estimators import METHODS
from ucml_jax.study.output import TextTable
from ucml_jax.study.running._environment import environment

from . import (
    _commands,
    _device,
    _field,
    _files,
    _latency,
    _limits,
    _reading,
    _rivals,
    _scale,
    _serving,
    _shapes,
    _solvers,
    _tables,
    _toolkit,
)
from ._measure import Comparison, Plan, Workload

__all__ = ["run"]

_COMPARISONS = {
    "ucml": _solvers.ucml_against_dense,
    "hokashyap": _solvers.hk_against_numpy,
    "newton": _solvers.newton_against_linear_svc,
    "smote": _toolkit.smote_against_grid_search,
    "network": _toolkit.network_against_mlp,
    "command": _commands.command_against_forest,
}
_TABLES = {"memory": _commands.peak_memory, "device": _device.device_times}
_GENERATED = {
    "scale": _scale.large_tables,
    "forest": _rivals.against_forest,
    "auto": _rivals.against_lightgbm,
    "field": _field.against_catboost,
    "study": _commands.study_against_forest,
    "family": _commands.family_against_forest,
    "tables": _tables.against_catboost,
    "imblearn": _toolkit.scores_against_imblearn,
    "latency": _latency.one_row,
    "serving": _serving.one_record,
    "limits": _limits.limits_against_exact,
    "search": _rivals.search_against_sklearn,
    "stream": _files.streaming,
    "read": _reading.reading_times,
    "refusals": _reading.refusals,
    "shapes": _shapes.many_shapes,
    "startup": _files.start_up,
}

_METHOD = (
    "Our solvers use every core, and their warm time is a median. Their peers use float64 and run "
    "once; the NumPy loop is serial. Whole commands are medians on both sides, and their peers "
    "keep their default of one job."
)


def run(config: Mapping[str, Any]) -> None:
    """Runs the cases in `config`, and prints and saves their tables.

    Args:
        config: The settings of `configs/benchmark.py`.
    """
    cases = [*_COMPARISONS, *_TABLES, *_GENERATED]
    methods = list(config["estimators"] or METHODS)
    for noun, given, known in (("case", config["cases"], cases), ("estimator", methods, METHODS)):
        for name in set(given) - set(known):
            raise unknown_name(noun, name, known)
    plan = Plan(config["seed"], config["repeats"], config["share"], methods)
    jax.config.update("jax_enable_compilation_cache", False)  # It would hide the compile times.
    workload = Workload(config["dataset"], config["num_splits"], config["seed"], config["repeats"])
    rows: list[Comparison] = []
    folder = Path(config["output_dir"])

    def report(table: TextTable) -> None:
        print(table.text(), end="\n\n", flush=True)
        table.save(folder)

    for case in config["cases"]:
        print_status(f"Measuring {case}")
        if case in _GENERATED:
            report(_GENERATED[case](plan))
        elif case in _TABLES:
            report(_TABLES[case](workload))
        else:
            rows += _COMPARISONS[case](workload)
    if rows:
        notes = [_METHOD]
        if {"hokashyap", "newton"} & set(config["cases"]):
            notes.append(_solvers.memberships_note(workload))
        report(_speed_table(workload, rows, notes))
    manifest = {"config": dict(config), "data": workload.dataset.sha256} | environment()
    write_text(json.dumps(manifest, indent=2), folder / "manifest.json")
    if differing := [row.case for row in rows if not row.agrees]:
        raise InputError(f"The answers differ in {', '.join(differing)}, so that ratio is void.")


def _speed_table(workload: Workload, rows: list[Comparison], notes: list[str]) -> TextTable:
    return TextTable(
        "speed",
        f"Seconds on {workload.dataset.name}, {workload.num_splits} splits",
        ["Case", "Ours", "Compile", "Peer", "Peer's", "Times faster"],
        [
            [
                row.case,
                f"{row.ours:.3g}",
                "" if row.compile is None else f"{row.compile:.1f}",
                row.peer,
                f"{row.theirs:.3g}",
                f"{row.theirs / row.ours:.1f}",
            ]
            for row in rows
        ],
        [f"{row.case}: {row.note}" for row in rows if row.note] + notes,
    )
