"""What a scheduled job needs of `predict` and `evaluate`: results as JSON, and checks that fail."""

import contextlib
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from absl import flags

from ucml_jax._base.errors import BrokenFeedError, InputError, check_name
from ucml_jax._runtime import table_flags
from ucml_jax.estimators._model.rules import parse_rule

# Each check fails on the notices of its kind, with this exit status.
_CHECKS = {"broken_feed": 3, "missed_target": 4}


def define_flags(values: flags.FlagValues) -> None:
    """Defines `--json` and `--fail_on`."""
    flags.DEFINE_bool("json", False, "Print the results as one JSON object.", flag_values=values)
    table_flags.define_list(
        "fail_on",
        "Write no file, and exit with status 3 on a broken_feed, or with 4 on a missed_target.",
        values,
    )


def require_checks(values: flags.FlagValues, model: Any, targets: tuple[str, ...]) -> None:
    """Refuses a check that could never fail. `targets` are the rules that the command can judge."""
    checks = table_flags.items(values, "fail_on")
    for name in checks:
        check_name("--fail_on", name, _CHECKS)
    if "broken_feed" in checks and model.fitted_.profile is None:
        raise InputError("--fail_on=broken_feed needs a model with a profile. Fit it again.")
    if "missed_target" in checks and parse_rule(model.threshold).name not in targets:
        raise InputError(
            f"The model's threshold is {model.threshold}, and with these rows and this command "
            f"--fail_on=missed_target can judge only {', '.join(targets)}."
        )


@contextlib.contextmanager
def refusals_reported(values: flags.FlagValues) -> Iterator[None]:
    """Gives JSON for a refusal too, and fails the check of the feed if that is the cause."""
    try:
        yield
    except (InputError, OSError) as error:
        is_checked = "broken_feed" in table_flags.items(values, "fail_on")
        if is_checked and isinstance(error, BrokenFeedError):
            _fail(values, "broken_feed", str(error), {})
        if values.json:
            _print_json({"status": "refused", "error": str(error)})
        raise


def check(values: flags.FlagValues, figures: dict[str, Any], notices: Iterable[str]) -> None:
    """Ends the command if one of the checks that were asked for fails."""
    record = _record(figures, notices)
    for name in (name for name in _CHECKS if name in table_flags.items(values, "fail_on")):
        if texts := [notice["text"] for notice in record["notices"] if notice["kind"] == name]:
            _fail(values, name, " ".join(texts), record)


def show(
    values: flags.FlagValues, figures: dict[str, Any], notices: Iterable[str], text: str
) -> None:
    """Prints the results of a command that passed its checks."""
    if values.json:
        _print_json({"status": "ok", "output": values.output, **_record(figures, notices)})
    else:
        print(text)


def _record(figures: dict[str, Any], notices: Iterable[str]) -> dict[str, Any]:
    listed = [{"kind": getattr(notice, "kind", "other"), "text": notice} for notice in notices]
    return figures | {"notices": listed}


def _fail(values: flags.FlagValues, name: str, text: str, record: dict[str, Any]) -> NoReturn:
    if values.json:
        _print_json({"status": name, "error": text, **record})
    print(f"error: {text} Nothing was written.", file=sys.stderr)
    sys.exit(_CHECKS[name])


def _print_json(record: dict[str, Any]) -> None:
    print(json.dumps(_plain(record), allow_nan=False))


def _plain(value: Any) -> Any:
    """Named tuples become objects, and a figure that is undefined becomes null."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
