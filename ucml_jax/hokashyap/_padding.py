"""The family on padded rows, where its shape and its membership are numbers.

Compiling takes hundreds of times as long as a small fit. So on small tables a study runs one
program for EMatMHKS, MatMHKS and MHKS at every shape. The solver is the same, with u and v padded.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from ucml_jax._core.learner import IgnoresZeroColumns
from ucml_jax._core.method import Axes, Method, Padded, Shape, accept
from ucml_jax.hokashyap._fit import Info
from ucml_jax.hokashyap._patterns import chosen_shape, matrix_shapes, traced_shape
from ucml_jax.hokashyap._problem import Model, Problem, flat_weights

TRACED_MEMBERSHIPS = ("entropy", "balanced", "uniform")

_ROOMS = (8, 32)  # The lengths that u and v are padded to.


class Padding(IgnoresZeroColumns):
    """`Method.pad_columns` for the family. It gives the record the parameter `room`."""

    def __call__(self, method: Method, values: Axes, shape: Shape, wide: Shape) -> Padded | None:
        """The record and values with numbers for names and shapes, unless it needs them static."""
        every = {name: values.get(name, (value,)) for name, value in method.params.items()}
        if not (
            self == self.of(method)
            and set(every["membership"]) <= set(TRACED_MEMBERSHIPS)
            and set(every["rank"]) == {1}
            and set(every["smooth_along"]) == {None}
        ):
            return None
        own = (1, shape[0]) if len(shape) == 1 else (shape[0], shape[1])
        sides = tuple(chosen_shape(each, own) for each in every["shape"])
        # The vector takes the room of the usual matrices, so as to find their program.
        usual = [own] if own[0] > 1 else matrix_shapes(own[1])
        longest = max(map(max, [each for each in sides if each[0] > 1] or usual))
        if longest > _ROOMS[-1] or min(map(math.prod, sides)) < math.prod(shape):
            return None
        numbers = {
            "shape": sides,
            "membership": tuple(map(TRACED_MEMBERSHIPS.index, every["membership"])),
            "room": (min(room for room in _ROOMS if room >= longest),),
        }
        record = dataclasses.replace(
            method,
            params={**method.params, **{name: each[0] for name, each in numbers.items()}},
            structural=(*(name for name in method.structural if name not in numbers), "room"),
            check=accept,
        )
        return record, {name: numbers.get(name, each) for name, each in values.items()}


def solve_at_traced_shape(
    solve: Callable[[Problem], tuple[Model, Info]], problem: Problem, sides: jax.Array, room: int
) -> tuple[Model, Info]:
    """Solves at the shape `sides`, and gives the weights u vᵀ as a vector machine's."""
    dim = len(problem.signed) - 1
    traced = traced_shape(sides, dim)

    def solve_within(shape: tuple[int, int]) -> tuple[Model, Info]:
        shaped = dataclasses.replace(problem, shape=shape, grid=shape, traced=traced)
        model, info = solve(shaped)
        weights = flat_weights(shaped, model)[:-1]
        return Model(jnp.ones(1, weights.dtype), weights, model.bias), info

    return jax.lax.cond(
        sides[0] == 1, lambda: solve_within((1, dim)), lambda: solve_within((room, room))
    )
