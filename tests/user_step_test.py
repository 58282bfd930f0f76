"""The rules by which a user's function adds parameters to a record."""

import dataclasses

import jax
import numpy as np
import pytest

from ucml_jax import InputError, Method, training_set
from ucml_jax._core.parts import WithStep, user_step

COLUMN_WEIGHTS = np.array([1.0, 10.0])


def leading_sum(x, offset=100.0, *, scale=2.0, rows=3, weights=COLUMN_WEIGHTS):
    return offset + scale * (x[:rows] @ weights).sum()


def _prepare(step, key, data, params):
    return step.bind(params)(data.x)


def _fit(state, params):
    return state, None


def record_with(function):
    step = user_step("summary", function, ["x"])
    record = Method(prepare=WithStep(_prepare, step), fit=_fit, score=max, params={"c": 1.0})
    return step.add_to(record, in_prepare=True)


def test_floats_are_traced_and_ints_are_structural():
    record, data = record_with(leading_sum), training_set(np.ones((4, 2)), [0, 0, 0, 1])
    assert record.params == {"c": 1.0, "scale": 2.0, "rows": 3}
    assert record.structural == ("rows",)

    def train(scale):
        return record.train(jax.random.key(0), data, scale=scale, rows=2)[0]

    assert jax.vmap(train)(np.array([1.0, 3.0])).tolist() == [122, 166]


def test_records_are_equal_when_their_functions_are():
    assert len({record_with(leading_sum), record_with(leading_sum)}) == 1
    assert record_with(lambda x: 1.0) != record_with(lambda x: 2.0)


@dataclasses.dataclass
class Unhashable:
    def __call__(self, x):
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, *, c=2.0: x, "parameter c, which the method has already"),
        (lambda x, *, rate: x, "with a default for any other parameter.*rate"),
        (lambda x, *, rate=np.nan: x, "rate must be a finite number"),
        (lambda: 0, r"summary must be a function of \(x\)"),
        ("gaussian", "summary must be a function"),
        (Unhashable(), "hashable"),
    ],
)
def test_a_function_that_cannot_serve_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        record_with(function)
