"""Choosing what `ucml NAME` runs: a table command, or the binary `experiments/NAME.py`.

A table command is the module `ucml_jax.cli._NAME`. Its docstring is its help text, and it has

- `ARGUMENTS`: the names of its positional arguments; a last one that ends in `...` takes many,
- `define_flags(values)`: defines its absl flags on the given `FlagValues`,
- `run(values, *arguments)`: does the work, importing heavy libraries only then.
"""

import ast
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

import ucml_jax
from ucml_jax._base.errors import unknown_name
from ucml_jax._runtime.command_line import bundled_folder, exit_on_error, own_flags, parse_command

COMMANDS = {
    "inspect": "Show how a table is read: columns, gaps, duplicates and classes.",
    "fit": "Fit a model to labelled tables, cross-validate it and save it.",
    "predict": "Score a table with a saved model.",
    "evaluate": "Test a saved model on labelled rows, and write an HTML report.",
    "adjust": "Change a saved model's threshold or prevalence without refitting.",
    "export": "Write a saved model as an ONNX file, which scores without this library.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the `ucml` command.

    Args:
        argv: Its arguments; by default, those of this process.

    Returns:
        Its exit status.
    """
    name, *rest = list(sys.argv[1:] if argv is None else argv) or ["help"]
    try:
        with exit_on_error():
            if name in ("-h", "--help", "help"):
                print(_overview())
            elif name == "--version":
                print(ucml_jax.__version__)
            elif name in COMMANDS:
                _run_command(name, [f"ucml {name}", *rest])
            elif name in experiments():
                run_binary(experiments()[name], [f"ucml {name}", *rest])
            else:
                raise unknown_name("command", name, [*COMMANDS, *experiments()])
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        return stop.code or 0
    return 0


def experiments() -> dict[str, Path]:
    """The experiment binaries by name."""
    return {path.stem: path for path in sorted(bundled_folder("experiments").glob("[!_.]*.py"))}


def run_binary(path: Path, argv: list[str]) -> None:
    """Runs a file as `__main__`, and then restores the caller's flags, logging and arguments.

    `runpy.run_path` would also hide the caller's `__main__`, from which `--methods` may import.
    """
    callers_flags, callers_argv = own_flags(flags.FLAGS), sys.argv
    handlers, level = list(logging.root.handlers), logging.root.level
    flags.FLAGS.remove_flag_values(callers_flags)
    sys.argv = argv
    try:
        code = compile(path.read_bytes(), path, "exec")
        exec(code, {"__name__": "__main__", "__file__": str(path)})
    finally:
        sys.argv, logging.root.handlers = callers_argv, handlers
        logging.root.setLevel(level)
        flags.FLAGS.remove_flag_values(own_flags(flags.FLAGS))
        for flag in set(callers_flags.values()):
            flags.FLAGS[flag.name] = flag


def _run_command(name: str, argv: list[str]) -> None:
    command, values = importlib.import_module(f"ucml_jax.cli._{name}"), flags.FlagValues()
    command.define_flags(values)
    command.run(values, *parse_command(values, argv, command.ARGUMENTS, command.__doc__ or "")[1:])


def _overview() -> str:
    summaries = COMMANDS | {
        name: (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
        for name, path in experiments().items()
    }
    rows = "\n".join(f"  {name:<16} {summary}" for name, summary in summaries.items())
    return f"usage: ucml COMMAND [flags]\n\n{rows}\n\n`ucml COMMAND --help` lists the flags."
