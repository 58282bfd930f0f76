"""Reducing Arrow's many ways to store a value to the few that typing knows."""

from typing import TypeVar

import pyarrow as pa

Column = TypeVar("Column", pa.Array, pa.ChunkedArray)

_EXACT_DIGITS = 15  # float64 holds every whole number of so many digits.
_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
}


def plain_type(array: Column) -> Column:
    """Gives the same values in a plain type, which depends on the stored type alone.

    Every kind of string becomes `string`, and a dictionary is decoded. Whole decimals that may
    be too long for float64, as databases store IDs, are spelled out, so that no digit is lost.
    """
    stored = array.type
    if pa.types.is_dictionary(stored):
        # The values are made plain first, since Arrow cannot decode a dictionary of views.
        values = plain_type(pa.array([], stored.value_type)).type
        return array.cast(pa.dictionary(stored.index_type, values)).cast(values)
    if pa.types.is_decimal(stored) and stored.scale == 0 and stored.precision > _EXACT_DIGITS:
        return array.cast(pa.string())
    if isinstance(stored, pa.BaseExtensionType) or stored not in _PLAIN:
        return array
    return array.cast(_PLAIN[stored])
