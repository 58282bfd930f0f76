"""Turning vectors into matrix patterns and back, in column-major order."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_float, as_vectors, pad_to


def matrix_shapes(dim: int) -> list[tuple[int, int]]:
    """Lists the matrix shapes that vectors can take.

    Args:
        dim: The length of a vector.

    Returns:
        Each factoring (p, q) with both sides at least 2. A prime length is padded by one zero to
        have any, and lengths 1 and 2 stay vectors.

    >>> matrix_shapes(10), matrix_shapes(7), matrix_shapes(2)
    ([(2, 5), (5, 2)], [(2, 4), (4, 2)], [(1, 2)])
    """

    def factorings(size: int) -> list[tuple[int, int]]:
        return [(p, size // p) for p in range(2, size // 2 + 1) if size % p == 0]

    return factorings(dim) or factorings(dim + 1) or [(1, dim)]


def chosen_shape(shape: tuple[int, int] | str | None, own: tuple[int, int]) -> tuple[int, int]:
    """What the record's `shape` stands for, on patterns of shape `own` or on vectors (1, dim)."""
    if isinstance(shape, tuple):
        return shape
    if shape == "vector":
        return 1, math.prod(own)
    return own if own[0] > 1 else min(matrix_shapes(own[1]), key=sum)


def as_patterns(x: ArrayLike, shape: tuple[int, int]) -> jax.Array:
    """Fills matrices from vectors column by column, padding with zeros.

    Args:
        x: Rows [n, dim], or patterns of another shape.
        shape: (p, q), with p·q at least dim.

    Returns:
        Patterns [n, p, q].
    """
    rows = as_vectors(as_float(x))
    p, q = shape
    check_room(shape, rows.shape[1])
    rows = pad_to(rows, [len(rows), p * q])
    return jnp.swapaxes(rows.reshape(len(rows), q, p), 1, 2)


class TracedShape(NamedTuple):
    """A shape as numbers, so that one program serves all that fit in a larger, static one.

    Attributes:
        sides: p and q, as floats.
        row: The row of the pattern in which each entry of a vector lies [dim].
        column: Its column.
    """

    sides: jax.Array
    row: jax.Array
    column: jax.Array


def traced_shape(sides: jax.Array, dim: int) -> TracedShape:
    """Places `dim` entries as `as_patterns` does. Any beyond the first p·q must be zero."""
    column, row = jnp.divmod(jnp.arange(dim, dtype=jnp.int32), sides[0].astype(jnp.int32))
    return TracedShape(sides, row, column)


def check_room(shape: tuple[int, int], dim: int) -> None:
    """Refuses a shape that cannot hold `dim` values."""
    if math.prod(shape) < dim:
        choices = ", ".join(f"{p}x{q}" for p, q in matrix_shapes(dim))
        raise InputError(f"Shape {shape[0]}x{shape[1]} cannot hold {dim} features. Try {choices}.")
