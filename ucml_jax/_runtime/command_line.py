"""What the table commands and the experiment binaries share: parsing, help and error messages."""

import ast
import contextlib
import io
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from ucml_jax._base.errors import InputError
from ucml_jax._base.signals import lasting_interrupts
from ucml_jax._runtime.interrupts import retrying_interrupts


def bundled_folder(name: str) -> Path:
    """`configs` or `experiments`: inside the package once installed, and beside it in a clone."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def own_flags(values: flags.FlagValues) -> dict[str, flags.Flag]:
    """A program's flags by name, without those that libraries define as they are imported."""
    by_module = values.flags_by_module_dict().items()
    theirs = {
        f for module, each in by_module if module.startswith(("absl.", "chex.")) for f in each
    }
    return {name: values[name] for name in values if values[name] not in theirs}


def parse_command(
    values: flags.FlagValues, argv: Sequence[str], arguments: Sequence[str], description: str
) -> list[str]:
    """Parses the flags and returns the rest of `argv`, or prints the help and exits.

    `arguments` names the positional ones. A last one that ends in `...` takes many.
    """
    usage = " ".join([Path(argv[0]).name, *arguments, "[flags]"])
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(argv):
        listed = flags.FlagValues()
        for flag in set(own_flags(values).values()):
            listed[flag.name] = flag
        print(f"usage: {usage}\n\n{description}\nflags:\n{listed.get_help('  ', False)}")
        sys.exit(0)
    program, *given = values(list(argv))
    surplus = len(given) - len(arguments)
    if surplus < 0:
        raise InputError(f"{arguments[len(given)]} is missing. Usage: {usage}")
    if surplus > 0 and not any(argument.endswith("...") for argument in arguments):
        raise InputError(f"Unexpected argument {given[-surplus]!r}. Usage: {usage}")
    return [program, *given]


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """Reports a user's mistake in one line, and exits with status 2. It can decorate a `main`."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show ± or users' text.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with lasting_interrupts(), retrying_interrupts():
            yield
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, flags.Error, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


def parse_value(text: str) -> Any:
    """A number, a shape such as 2x5 or (2, 5), true, false or none; anything else stays text."""
    if shape := re.fullmatch(r"([0-9]+)[x×]([0-9]+)", text):
        return int(shape[1]), int(shape[2])
    if text.lower() in ("true", "false", "none"):
        return ast.literal_eval(text.capitalize())
    for number in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            return number(text) if math.isfinite(number(text)) else text
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        if isinstance(value := ast.literal_eval(text), str | tuple | list):
            return value if isinstance(value, str) else tuple(value)
    return text
