"""The axes of the core's fitted arrays, field by field, by which model files check them."""

from typing import Any

FEATURE_MAP: tuple[Any, ...] = ("landmarks width", "", "landmarks landmarks", "landmarks")
NETWORK: tuple[Any, ...] = ("width hidden", "hidden", "hidden")


def multiset(columns: str, soft: bool = True) -> tuple[Any, ...]:
    """The axes of a `ucml.Model`, given the name of the columns that it projects."""
    units = f"rows {4 if soft else 3} sets"
    return f"sets {columns} 3", "sets" if soft else None, units, units, "bool sets"
