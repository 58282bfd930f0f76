"""Turning vectors into matrix patterns and back, in column-major order."""

import math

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


def check_room(shape: tuple[int, int], dim: int) -> None:
    """Refuses a shape that cannot hold `dim` values."""
    if math.prod(shape) < dim:
        choices = ", ".join(f"{p}x{q}" for p, q in matrix_shapes(dim))
        raise InputError(f"Shape {shape[0]}x{shape[1]} cannot hold {dim} features. Try {choices}.")
