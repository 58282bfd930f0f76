"""Reading a parameter's value, as `--param` and `--grid` take it."""

import ast
import contextlib
import math
import re
from typing import Any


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
