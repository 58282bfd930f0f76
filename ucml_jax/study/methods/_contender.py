"""A method as a study sees it, whether it is a JAX record or a scikit-learn estimator."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from ucml_jax import sweep
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.method import Method, checked_axes, listed_axes
from ucml_jax.data import Dataset
from ucml_jax.study.methods._identity import fingerprint
from ucml_jax.study.protocol import FORMS

Values = Sequence[Any] | Callable[[int, tuple[int, int] | None], Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Contender:
    """A named method, with the grid over which it is tuned inside each training part.

    Attributes:
        name: Its name in `results.csv`.
        method: A `Method` record, or an unfitted scikit-learn classifier. Either gets label 1 for
            the positive class, or several classes numbered from 0.
        grid: Values by parameter. In place of values there may be a function of the number of
            encoded columns and the data set's `pattern_shape`.
        label: Its name in tables and figures; `name` by default.
        note: What a reader of its results should know.
        version: Change it so that stored cells are not reused, after a change that the store cannot
            see, such as in a file that the method reads.
        columns: The form in which it gets the rows, as in `Trial.rows`: `"encoded"`, or for a
            classifier also `"unscaled"`, `"native"` or `"raw"`. A record that has chosen a scaler,
            or `scaler=None`, gets what that scaler should see: unscaled rows, or patterns.
        space: What a protocol with `search` draws from, by parameter: a list of values, or a
            distribution with `rvs`, as SciPy's have. The grid's other axes are drawn from too.
    """

    name: str
    method: Any
    grid: Mapping[str, Values] = dataclasses.field(default_factory=dict)
    label: str = ""
    note: str = ""
    version: str = "1"
    columns: str = dataclasses.field(default="encoded", kw_only=True)
    space: Mapping[str, Any] = dataclasses.field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        needs = ("fit", "predict", "get_params")
        if not self.is_record and not all(hasattr(self.method, name) for name in needs):
            raise InputError(
                f"{self.name} is a {type(self.method).__name__}. A method must be a "
                "ucml_jax.Method or a scikit-learn classifier."
            )
        forms = ("encoded",) if self.is_record else FORMS
        check_name(f"form of columns for {self.name}", self.columns, forms)
        for name, values in (*self.grid.items(), *self.space.items()):
            check_name(f"{self.name} parameter", name, self.parameters)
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
    def multiclass(self) -> bool:
        """Whether it takes more than two classes. An estimator does unless its tags deny it."""
        if self.is_record:
            return self.method.multiclass
        tags = getattr(self.method, "__sklearn_tags__", lambda: None)()
        return getattr(getattr(tags, "classifier_tags", None), "multi_class", True)

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's default."""
        return self.method.params if self.is_record else self.method.get_params()

    def with_grid(self, axes: Mapping[str, Values]) -> Self:
        """Changes the grid.

        Args:
            axes: Axes to add or replace. An axis of one value fixes its parameter.

        Returns:
            A copy with that grid. A search draws those parameters from these values too.
        """
        space = {name: values for name, values in self.space.items() if name not in axes}
        return dataclasses.replace(self, grid={**self.grid, **axes}, space=space)

    def grid_for(self, width: int, pattern_shape: tuple[int, int] | None) -> dict[str, list[Any]]:
        """Works out the axes that depend on the data.

        Args:
            width: The number of encoded columns.
            pattern_shape: The data set's, if it holds images.

        Returns:
            Each axis's values.
        """
        return {
            name: list(values(width, pattern_shape) if callable(values) else values)
            for name, values in self.grid.items()
        }

    def draw(
        self, width: int, pattern_shape: tuple[int, int] | None, count: int, seed: int
    ) -> list[dict[str, Any]]:
        """Draws different settings for a random search.

        Args:
            width: As for `grid_for`.
            pattern_shape: As for `grid_for`.
            count: How many. There are fewer only if the space has fewer.
            seed: Decides the draws.

        Returns:
            The settings. In the first, the parameters of `space` have the method's defaults.
        """
        space = {**self.grid_for(width, pattern_shape), **self.space}
        drawn = sweep.draw(space, 20 * count, seed=seed) if space else [{}]
        drawn[0] |= {name: self.parameters[name] for name in self.space}
        return list({repr(setting): setting for setting in drawn}.values())[:count]


def fingerprint_of(contender: Contender) -> tuple[dict[str, Any], frozenset[str]]:
    """Its settings as JSON values, with hashes for functions, and the modules that it uses."""
    found = {name: vars(contender)[name] for name in ("method", "version", "columns")}
    return fingerprint(found | {"grid": list(contender.grid.items())})


def check_suitable(dataset: Dataset, contenders: Iterable[Contender]) -> None:
    """Refuses methods that do not suit the data's classes.

    Args:
        dataset: The data.
        contenders: The methods. On several classes, each must take that many. On two, records and
            the competitors that we implement need the positive class to be the smaller.
    """
    if dataset.classes:
        if unfit := ", ".join(each.name for each in contenders if not each.multiclass):
            raise InputError(
                f"{dataset.name} has {len(dataset.classes)} classes, too many for {unfit}. "
                "Use methods that take several, such as ucml_multiclass, ucml_ovo and auto, "
                "or name one class with --positive."
            )
        return
    ours = (c for c in contenders if c.is_record or getattr(c.method, "_needs_minority", False))
    if dataset.y.mean() > 0.5 and (unfit := ", ".join(each.name for each in ours)):
        raise InputError(
            f"{dataset.name}: The positive class {dataset.positive!r} is the larger one, but it "
            f"must be the smaller for {unfit}. Name the rare class with --positive, or use "
            "methods that take either, such as auto and logreg."
        )
