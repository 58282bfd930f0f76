"""The speed benchmark: every figure is a ratio to a peer that was timed in the same run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from ucml_jax._errors import InputError, unknown_name
from ucml_jax.study._benchmark import _commands, _device, _solvers
from ucml_jax.study._benchmark._measure import Comparison, Workload
from ucml_jax.study._environment import environment
from ucml_jax.study._experiment import tell
from ucml_jax.study._tables import Table, write_text

_COMPARISONS = {
    "ucml": _solvers.ucml_against_dense,
    "hokashyap": _solvers.hk_against_numpy,
    "newton": _solvers.newton_against_linear_svc,
    "command": _commands.command_against_ensembles,
}
_TABLES = {"memory": _commands.peak_memory, "device": _device.device_times}

_METHOD = (
    "Our solvers use every core, and their warm time is a median. Their peers use float64 and run "
    "once; the NumPy loop is serial. Whole commands are medians on both sides."
)


def benchmark(config: Mapping[str, Any]) -> None:
    """Runs the cases in `config`, then prints and saves their tables."""
    for case in set(config["cases"]) - {*_COMPARISONS, *_TABLES}:
        raise unknown_name("case", case, [*_COMPARISONS, *_TABLES])
    jax.config.update("jax_enable_compilation_cache", False)  # It would hide the compile times.
    workload = Workload(config["dataset"], config["num_splits"], config["seed"], config["repeats"])
    rows: list[Comparison] = []
    tables = []
    for case in config["cases"]:
        tell(f"Measuring {case}")
        if case in _TABLES:
            tables.append(_TABLES[case](workload))
        else:
            rows += _COMPARISONS[case](workload)
    if rows:
        notes = [_METHOD]
        if {"hokashyap", "newton"} & set(config["cases"]):
            notes.append(_solvers.memberships_note(workload))
        tables.insert(0, _speed_table(workload, rows, notes))

    folder = Path(config["output_dir"])
    for table in tables:
        print(table.text(), end="\n\n")
        table.save(folder)
    manifest = {"config": dict(config), "data": workload.dataset.sha256} | environment()
    write_text(json.dumps(manifest, indent=2), folder / "manifest.json")
    if differing := [row.case for row in rows if not row.agrees]:
        raise InputError(f"The answers differ in {', '.join(differing)}, so that ratio is void.")


def _speed_table(workload: Workload, rows: list[Comparison], notes: list[str]) -> Table:
    return Table(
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
