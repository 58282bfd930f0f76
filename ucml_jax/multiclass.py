"""Two-class methods on several classes: each class against the rest, or against each other class.

>>> import jax, numpy as np
>>> from ucml_jax import hokashyap, multiclass, training_set
>>> y = np.repeat([0, 1, 2], [60, 20, 10])
>>> x = np.random.default_rng(0).normal(size=(90, 3)) + 6 * np.eye(3)[y]
>>> method = multiclass.one_vs_rest(hokashyap.method("mhks"))
>>> model, _ = method.train(jax.random.key(0), training_set(x, y))
>>> print(method.score(model, 6 * np.eye(3)).argmax(1))
[0 1 2]
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import chunked_vmap, einsum, keep_rows, on_cpu
from ucml_jax._core.method import Method, Params, prepared
from ucml_jax._core.status import Info, Status, status_of
from ucml_jax._core.training_set import Bounds, TrainingSet

__all__ = ["Model", "one_vs_one", "one_vs_rest"]


class Model(NamedTuple):
    """The model of a wrapped method.

    Attributes:
        models: The two-class models, stacked along a leading axis of problems.
        sides: For each problem and class [problems, classes], 1 if the class was on the minority
            side, -1 if it was on the majority side, and 0 if it was left out.
    """

    models: Any
    sides: jax.Array


def one_vs_rest(method: Method) -> Method:
    """Fits a two-class method once for each class, against all the others.

    A class's score is its model's score less the threshold. A class that outnumbers the rest is
    the majority of its problem, and its score is negated.

    Args:
        method: A two-class method. Problem k, of class k, trains with `fold_in(key, k)`.

    Returns:
        A method with `multiclass` and the same parameters, whose model is a `Model`. Its status is
        the highest code of any problem.
    """
    return _wrapped(method, pairwise=False)


def one_vs_one(method: Method) -> Method:
    """Fits a two-class method once for each pair of classes, with the smaller as the minority.

    A class's score is the number of pairs that it wins, plus s / (3|s| + 3), where s sums its
    margins over the threshold. So margins only break ties, as in scikit-learn's
    `OneVsOneClassifier`.

    Args:
        method: A two-class method. Problem k of (0, 1), (0, 2), ..., (1, 2), ... trains with
            `fold_in(key, k)`, on the rows of its two classes alone.

    Returns:
        A method with `multiclass` and the same parameters, whose model is a `Model`. Its status is
        the highest code of any problem.
    """
    return _wrapped(method, pairwise=True)


@dataclasses.dataclass(frozen=True)
class _Wrapper:
    """Holds the functions, so that wrapping the same method twice compiles once."""

    method: Method
    threshold: float
    pairwise: bool

    def problems(self, bounds: Any) -> tuple[np.ndarray, Bounds]:
        """Each problem's sides before the smaller is made positive, and the bounds of them all."""
        count = bounds.num_classes
        each = np.eye(count, dtype=np.int32)
        if count == 2:
            return each[1:] - each[:1], bounds
        if not self.pairwise:
            return 2 * each - 1, bounds.against_rest
        pairs = itertools.combinations(each, 2)
        return np.array([second - first for first, second in pairs]), bounds.against_one

    def prepare(self, key: jax.Array, data: TrainingSet, params: Params) -> tuple[Any, ...]:
        codes, bounds = self.problems(data.bounds)
        sizes = data.class_masks().sum(1)
        sides = jnp.asarray(codes)
        if len(codes) > 1:  # Of two classes, label 1 is the minority already.
            is_larger = (sides.astype(sizes.dtype) * sizes[None]).sum(1) > 0
            sides = jnp.where(is_larger[:, None], -sides, sides)

        def prepare_one(index: jax.Array) -> Any:
            side = jnp.where(data.mask, sides[index][data.y], 0)
            columns = [data.x, data.weight]
            if self.pairwise and len(codes) > 1:
                rows = jnp.argsort(side == 0, stable=True)[: data.bounds.pair_rows]
                columns = [each[rows] for each in columns]
                side = side[rows]
            x, weight = (keep_rows(side != 0, each) for each in columns)
            two = TrainingSet(x, side > 0, side != 0, weight, bounds, data.thinning)
            return prepared(self.method, jax.random.fold_in(key, index), two, params)

        states = _each(prepare_one, jnp.arange(len(codes), dtype=jnp.int32), len(codes))
        return states, sides, sizes.min() > 0

    def fit(self, state: tuple[Any, ...], params: Params) -> tuple[Model, Info]:
        def fit_one(own: Any) -> tuple[Any, jax.Array]:
            model, info = self.method.fit(own[0], params)
            return model, jnp.asarray(status_of(info), jnp.int32)

        states, sides, has_all_classes = state
        models, codes = _each(fit_one, (states, sides), len(sides))
        status = jnp.where(has_all_classes, codes.max(), int(Status.MISSING_CLASS))
        return Model(models, sides), Info(status)

    def score(self, model: Model, x: jax.Array) -> jax.Array:
        scores = _each(lambda own: self.method.score(own[0], x), model, len(model.sides))
        margins = scores.astype(jnp.result_type(scores, float)) - self.threshold
        sides = jnp.asarray(model.sides, margins.dtype)
        if not self.pairwise and len(sides) > 1:
            return (margins * jnp.diagonal(sides)[:, None]).T
        total = einsum("pn,pc->nc", margins, sides)
        if not self.pairwise:
            return total
        winners = jnp.where(margins >= 0, 1, -1).astype(sides.dtype)
        wins = (einsum("pn,pc->nc", winners, sides) + sides.shape[1] - 1) / 2
        return wins + total / (3 * abs(total) + 3)

    def workspace(self, params: Params, bounds: Any, dim: int) -> int:
        codes, own = self.problems(bounds)
        state = 4 * own.minority * (own.ratio + 1) * self.method.width(params, dim)
        return len(codes) * (state + self.method.workspace(params, own, dim))


_WRAPPERS: dict[_Wrapper, _Wrapper] = {}


def _wrapped(method: Method, pairwise: bool) -> Method:
    if not isinstance(method, Method) or method.multiclass:
        raise InputError("Only a two-class ucml_jax.Method can be wrapped. Use this one as it is.")
    parts = _Wrapper(dataclasses.replace(method, params={}), float(method.threshold), pairwise)
    parts = _WRAPPERS.setdefault(parts, parts)  # Bound methods compare by identity.
    return dataclasses.replace(
        method,
        prepare=parts.prepare,
        fit=parts.fit,
        score=parts.score,
        workspace=parts.workspace,
        threshold=0.0,
        multiclass=True,
        logits=False,
    )


def _each(function: Callable[[Any], Any], problems: Any, count: int) -> Any:
    # A CPU takes them in turn: a batch of LAPACK calls can hang, and solvers wait for the slowest.
    return chunked_vmap(function, problems, 1 if on_cpu() else count)
