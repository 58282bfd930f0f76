"""Random search (Bergstra and Bengio, 2012): distributions, and settings drawn from them.

The distributions have SciPy's `rvs`, so SciPy's serve in their place, and they serve in
scikit-learn's `RandomizedSearchCV`.
"""

import dataclasses
import math
import numbers
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.limits import MAX_GRID_CELLS
from ucml_jax._core.method import is_count, listed_axes


class Distribution(Protocol):
    """What `draw` needs of a distribution. The frozen ones of `scipy.stats` have it."""

    def rvs(self, size: int | None = None, random_state: Any = None) -> Any:
        """Draws values.

        Args:
            size: How many, or `None` for a single one.
            random_state: A NumPy generator or a seed.

        Returns:
            The values, or the value.
        """


@dataclasses.dataclass(frozen=True, repr=False)
class _Range:
    kind: str
    low: float
    high: float

    def __post_init__(self) -> None:
        ends = self.low, self.high
        number = numbers.Integral if "integers" in self.kind else numbers.Real
        if not all(isinstance(end, number) and math.isfinite(end) for end in ends):
            noun = "integers" if "integers" in self.kind else "finite numbers"
            raise InputError(f"The ends of {self} must be {noun}.")
        if self.low > self.high:
            raise InputError(f"{self} is empty: give the lower end first.")
        if "log" in self.kind and self.low <= 0:
            raise InputError(f"The ends of {self} must be positive.")

    def __repr__(self) -> str:
        return f"{self.kind}({self.low!r}, {self.high!r})"

    def rvs(self, size: int | None = None, random_state: Any = None) -> Any:
        share = _uniform_draws(size, random_state)
        is_whole = "integers" in self.kind
        end = self.high + 1 if is_whole else self.high
        if "log" in self.kind:
            values = np.exp((1 - share) * math.log(self.low) + share * math.log(end))
        else:
            values = (1 - share) * self.low + share * end
        if is_whole:
            values = np.floor(values).astype(int)
        values = np.clip(values, self.low, self.high)
        return values.item() if size is None else values


@dataclasses.dataclass(frozen=True, repr=False)
class _Choice:
    values: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"choice({list(self.values)!r})"

    def rvs(self, size: int | None = None, random_state: Any = None) -> Any:
        places = _Range("integers", 0, len(self.values) - 1).rvs(size, random_state)
        return self.values[places] if size is None else [self.values[i] for i in places]


def uniform(low: float, high: float) -> Distribution:
    """Numbers spread evenly over a range.

    Args:
        low: The least value.
        high: The greatest value.

    Returns:
        A distribution, for `draw`.
    """
    return _Range("uniform", low, high)


def log_uniform(low: float, high: float) -> Distribution:
    """Numbers whose logarithms are spread evenly, as suits a penalty or a learning rate.

    Args:
        low: The least value, above zero.
        high: The greatest value.

    Returns:
        A distribution, for `draw`.
    """
    return _Range("log_uniform", low, high)


def integers(low: int, high: int) -> Distribution:
    """Equally likely integers.

    Args:
        low: The least value.
        high: The greatest value, which is included.

    Returns:
        A distribution, for `draw`.
    """
    return _Range("integers", low, high)


def log_integers(low: int, high: int) -> Distribution:
    """Integers, each i with a probability in proportion to log((i + 1) / i), as suits a size.

    Args:
        low: The least value, above zero.
        high: The greatest value, which is included.

    Returns:
        A distribution, for `draw`.
    """
    return _Range("log_integers", low, high)


def choice(values: Iterable[Any]) -> Distribution:
    """Equally likely values of any kind.

    Args:
        values: The values.

    Returns:
        A distribution, for `draw`.
    """
    return _Choice(tuple(listed_axes({"choice": values})["choice"]))


def draw(
    space: Mapping[str, Distribution | Iterable[Any]], count: int, *, seed: int = 0
) -> list[dict[str, Any]]:
    """Draws the settings of a random search, which `run` and `select` take as their grid.

    Each parameter has its own random stream. So a larger `count` keeps the earlier settings, and a
    further parameter leaves the others' values as they were.

    >>> from ucml_jax import sweep
    >>> settings = sweep.draw({"c": sweep.log_uniform(1e-3, 1e3), "k": [5, 10]}, 20)
    >>> len(settings), list(settings[0])
    (20, ['c', 'k'])

    Args:
        space: A distribution for each parameter, such as `log_uniform` or one of `scipy.stats`. A
            list stands for `choice`. Each distinct value of a structural parameter is compiled, so
            give such a parameter few values.
        count: How many settings to draw. They are independent, so they may repeat.
        seed: The same seed gives the same settings.

    Returns:
        The settings, of plain Python values.
    """
    if not is_count(count) or count > MAX_GRID_CELLS:
        raise InputError(f"count must be an integer from 1 to {MAX_GRID_CELLS:,}, not {count!r}.")
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be an integer from 0 up, not {seed!r}.")
    columns = {}
    for name, given in space.items():
        source = given if hasattr(given, "rvs") else choice(listed_axes({name: given})[name])
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        values = source.rvs(size=count, random_state=random)
        columns[name] = values.tolist() if isinstance(values, np.ndarray) else values
    return [{name: values[i] for name, values in columns.items()} for i in range(count)]


def _uniform_draws(size: int | None, random_state: Any) -> Any:
    is_generator = hasattr(random_state, "random")  # scikit-learn passes a `RandomState`.
    return (random_state if is_generator else np.random.default_rng(random_state)).random(size)
