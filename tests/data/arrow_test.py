import decimal

import numpy as np
import pyarrow as pa
import pytest

from ucml_jax.data._read.frames import plain_type

WORDS = ["a", None, "longer than a view holds inline", "a"]
ID = 10**37 + 1


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (pa.array(WORDS, pa.string_view()), pa.array(WORDS)),
        (pa.array(WORDS, pa.large_string()), pa.array(WORDS)),
        (pa.array(WORDS).dictionary_encode(), pa.array(WORDS)),
        (
            pa.DictionaryArray.from_arrays([0, None, 2, 0], pa.array(WORDS, pa.string_view())),
            pa.array(WORDS),
        ),
        (pa.array([3, 4, 3]).dictionary_encode(), pa.array([3, 4, 3])),
        (pa.array([ID, None], pa.decimal128(38, 0)), pa.array([str(ID), None])),
        (pa.array([decimal.Decimal("1.25")]), pa.array([decimal.Decimal("1.25")])),
        (pa.array(np.float16([0.5])), pa.array(np.float32([0.5]))),
    ],
)
def test_storage_types_become_plain_and_keep_their_values(stored, expected, chunked):
    if chunked:
        stored, expected = pa.chunked_array([stored] * 2), pa.chunked_array([expected] * 2)
    assert plain_type(stored).equals(expected)
