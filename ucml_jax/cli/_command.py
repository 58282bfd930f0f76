"""Choosing a subcommand, parsing its flags and reporting a user's mistake in one line.

A subcommand NAME is the module `ucml_jax.cli._NAME`. Its docstring is its help text, and it has

- `ARGUMENTS`: the names of its positional arguments; a last one that ends in `...` takes many,
- `define_flags(values)`: defines its absl flags on the given `FlagValues`,
- `run(values, *arguments)`: does the work, importing heavy libraries only then.
"""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from absl import flags

import ucml_jax
from ucml_jax._errors import InputError, unknown_name

COMMANDS = {
    "inspect": "Show how a table is read: columns, gaps, duplicates and classes.",
    "fit": "Fit a model to a labelled table, cross-validate it and save it.",
    "predict": "Score a table with a saved model.",
    "evaluate": "Test a saved model on labelled rows, and write an HTML report.",
    "adjust": "Change a saved model's threshold or prevalence without refitting.",
    "reproduce": "Run the UCML paper's protocol and print our figures beside the paper's.",
    "sweep": "Score a method over a grid of its parameters.",
    "compare": "Compare methods on your own files, and say which wins.",
    "suite": "Rank methods over many data sets.",
    "parts": "Measure what each part of AutoClassifier contributes.",
    "ablation": "Run UCML without its components (the paper's Table 8).",
    "imbalance_ratio": "Score methods as the imbalance grows (the paper's Figures 1 and 3).",
    "sigma": "Score UCML at each kernel width (the paper's Figure 4).",
    "benchmark": "Time the library against its peers.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `ucml` with the given arguments, and returns its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show ± or users' text.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if not argv or argv[0] in ("-h", "--help", "help"):
            print(_overview())
        elif argv[0] == "--version":
            print(ucml_jax.__version__)
        else:
            _run(argv[0], argv[1:])
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, flags.Error, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _overview() -> str:
    rows = "\n".join(f"  {name:<17}{summary}" for name, summary in COMMANDS.items())
    return f"usage: ucml COMMAND [flags]\n\n{rows}\n\n`ucml COMMAND --help` lists the flags."


def _run(name: str, argv: list[str]) -> None:
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    command = importlib.import_module(f"ucml_jax.cli._{name}")
    values = flags.FlagValues()
    command.define_flags(values)
    usage = " ".join(["ucml", name, *command.ARGUMENTS, "[flags]"])
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(argv):
        listing = values.get_help(include_special_flags=False)
        listing = "\n".join(line for line in listing.splitlines() if line.startswith(" "))
        print(f"usage: {usage}\n\n{command.__doc__}\nflags:\n{listing}")
        return
    arguments = values([name, *argv])[1:]
    takes_many = any(argument.endswith("...") for argument in command.ARGUMENTS)
    surplus = len(arguments) - len(command.ARGUMENTS)
    if surplus < 0:
        raise InputError(f"{command.ARGUMENTS[len(arguments)]} is missing. Usage: {usage}")
    if surplus > 0 and not takes_many:
        raise InputError(f"Unexpected argument {arguments[-surplus]!r}. Usage: {usage}")
    command.run(values, *arguments)
