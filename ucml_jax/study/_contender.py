"""A method as a study sees it, whether it is a JAX record or a scikit-learn estimator."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from ucml_jax._errors import InputError, unknown_name
from ucml_jax._method import Method
from ucml_jax.study._identity import described
from ucml_jax.sweep._plan import checked_axes, listed_axes

Values = Sequence[Any] | Callable[[int, tuple[int, int] | None], Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Contender:
    """A named method, with the grid over which it is tuned inside each training part.

    Attributes:
        name: Its name in `results.csv`.
        method: A `Method` record, or an unfitted scikit-learn classifier. Either gets encoded and
            standardised rows, with label 1 for the positive class.
        grid: Values by parameter. In place of values there may be a function of the number of
            encoded columns and the data set's `pattern_shape`.
        label: Its name in tables and figures; `name` by default.
        note: What a reader of its results should know.
        version: Change it so that stored cells are not reused, after a change that the store cannot
            see, such as in a file that the method reads.
    """

    name: str
    method: Any
    grid: Mapping[str, Values] = dataclasses.field(default_factory=dict)
    label: str = ""
    note: str = ""
    version: str = "1"

    def __post_init__(self) -> None:
        needs = ("fit", "predict", "get_params")
        if not self.is_record and not all(hasattr(self.method, name) for name in needs):
            raise InputError(
                f"{self.name} is a {type(self.method).__name__}. A method must be a "
                "ucml_jax.Method or a scikit-learn classifier."
            )
        for name, values in self.grid.items():
            if name not in self._parameters:
                raise unknown_name(f"{self.name} parameter", name, self._parameters)
            if isinstance(values, Iterator):  # Checking it would use it up.
                raise InputError(f"The grid for {name} must be a list of values, not an iterator.")
        listed = listed_axes({n: values for n, values in self.grid.items() if not callable(values)})
        if self.is_record:
            checked_axes(self.method, listed)
        object.__setattr__(self, "label", self.label or self.name)

    @property
    def is_record(self) -> bool:
        """Whether it is a JAX record, which runs over all of a data set's splits at once."""
        return isinstance(self.method, Method)

    @property
    def _parameters(self) -> Mapping[str, Any]:
        """Each parameter's default."""
        return self.method.params if self.is_record else self.method.get_params()

    def with_grid(self, axes: Mapping[str, Values]) -> Self:
        """Adds or replaces axes of the grid. An axis of one value fixes its parameter."""
        return dataclasses.replace(self, grid={**self.grid, **axes})

    def _grid_for(self, width: int, pattern_shape: tuple[int, int] | None) -> dict[str, list[Any]]:
        """The grid's values on data with `width` encoded columns."""
        return {
            name: list(values(width, pattern_shape) if callable(values) else values)
            for name, values in self.grid.items()
        }

    def _settings(self) -> dict[str, Any]:
        """All that decides its results, as JSON values that are the same in every process."""
        found = {"method": self.method, "version": self.version, "grid": list(self.grid.items())}
        if self.is_record:
            found |= {"params": self.method.params, "threshold": self.method.threshold}
        return described(found)
