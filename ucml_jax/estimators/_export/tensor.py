"""Spox's graph values with NumPy's operators, so that a graph reads like the code that scores."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import spox
from spox.opset.ai.onnx import v21 as op


def _binary(operator: Callable[..., spox.Var], **attributes: Any) -> Callable[..., "Tensor"]:
    return lambda a, b: a.apply(operator, b, **attributes)


class Tensor:
    """A value in a graph. A number or an array that meets one becomes a constant of its type."""

    def __init__(self, var: spox.Var) -> None:
        self.var = var
        self.dtype = var.unwrap_tensor().dtype
        self.shape: Any = var.unwrap_tensor().shape

    @property
    def width(self) -> int:
        """The size of the last axis."""
        return self.shape[-1]

    @classmethod
    def of(cls, value: Any, dtype: Any = None) -> "Tensor":
        """A constant, unless the value is in the graph already."""
        return value if isinstance(value, Tensor) else cls(op.const(np.asarray(value, dtype)))

    def apply(self, operator: Callable[..., spox.Var], *others: Any, **attributes: Any) -> Self:
        """The result of an ONNX operator whose first input this is."""
        inputs = [Tensor.of(other, self.dtype).var for other in others]
        return type(self)(operator(self.var, *inputs, **attributes))

    __add__ = _binary(op.add)
    __sub__ = _binary(op.sub)
    __mul__ = _binary(op.mul)
    __truediv__ = _binary(op.div)
    __mod__ = _binary(op.mod)
    __matmul__ = _binary(op.matmul)
    __xor__ = _binary(op.bitwise_xor)
    __rshift__ = _binary(op.bit_shift, direction="RIGHT")
    __and__ = _binary(op.and_)
    __lt__ = _binary(op.less)
    __le__ = _binary(op.less_or_equal)
    __gt__ = _binary(op.greater)
    __ge__ = _binary(op.greater_or_equal)

    def __abs__(self) -> Self:
        return self.apply(op.abs)

    def transpose(self) -> Self:
        return self.apply(op.transpose)

    def astype(self, dtype: Any) -> Self:
        return self if self.dtype == dtype else self.apply(op.cast, to=dtype)

    def clip(self, low: float, high: float = np.inf) -> Self:
        return self.apply(op.clip, low, high)

    def take(self, places: Any, axis: int = 1) -> Self:
        return self.apply(op.gather, Tensor.of(places, np.int64), axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> Self:
        return self.apply(op.reduce_sum, Tensor.of([axis], np.int64), keepdims=int(keepdims))

    def unsqueeze(self, axis: int) -> Self:
        return self.apply(op.unsqueeze, Tensor.of([axis], np.int64))

    def replaced(self, mask: "Tensor", value: Any) -> "Tensor":
        """`np.where(mask, value, self)`."""
        return mask.apply(op.where, Tensor.of(value, self.dtype), self)

    def filled(self, value: float) -> "Tensor":
        """With `value` in place of NaN."""
        return self.replaced(self.apply(op.isnan), value)


def argument(dtype: Any) -> Tensor:
    """An input with one value for each row."""
    return Tensor(spox.argument(spox.Tensor(dtype, ("rows",))))


def concatenate(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    return Tensor(op.concat([part.var for part in parts], axis=axis))


def column_stack(columns: Sequence[Tensor]) -> Tensor:
    return concatenate([column.unsqueeze(1) for column in columns])


def map_rows(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Applies a function to one row at a time, so that its memory does not grow with the rows."""
    (results,) = op.scan([x.var], body=lambda row: [function(Tensor(row)).var], num_scan_inputs=1)
    return Tensor(results)


def padded(rows: Sequence[Sequence[float]], fill: float = np.nan) -> np.ndarray:
    """Rows of different lengths as one array."""
    width = max(map(len, rows), default=0)
    return np.array([[*row, *[fill] * (width - len(row))] for row in rows])
