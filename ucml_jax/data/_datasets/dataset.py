"""A classification problem, ready to be split."""

import dataclasses

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax.data._datasets.arrays import check_patterns


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Features as they were read, neither imputed nor scaled, and their labels.

    `load` makes one from a name or a file, and `from_arrays` from arrays.

    Attributes:
        name: The data set's name, or its file's without the extension.
        features: Numbers are float64, and columns whose levels the file declares are categorical.
            Other text has a string dtype, so that its levels are learnt from training rows.
        y: 1 for the positive class, which is the rarer one unless it was named, else 0. With
            several classes, each row's place in `classes`.
        positive: The positive class's label; of several classes, the rarest's.
        sha256: A hash of the raw file and of any options that it was loaded with.
        pattern_shape: (p, q) for matrix patterns, whose columns are then in column-major order.
        groups: A code for each row. Rows that share one belong on one side of a split.
        time: A number for each row, by which rows sort from earliest to latest.
        folds: For KEEL's supplied folds, the fold in which each row is a test row, from 0.
        notices: What the user should know about the data, as sentences.
        classes: If there are more than two, their labels from the commonest to the rarest.
    """

    name: str = "data"
    features: pd.DataFrame
    y: np.ndarray
    positive: str = "1"
    sha256: str = ""
    pattern_shape: tuple[int, int] | None = None
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    folds: np.ndarray | None = None
    notices: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.features, pd.DataFrame):
            raise InputError(
                f"A Dataset's features are a pandas data frame, not {type(self.features).__name__}."
                " For rows [n, dim] or patterns [n, p, q], use data.from_arrays(x, y)."
            )
        for name in ("y", "groups", "time", "folds"):
            values = getattr(self, name)
            if values is not None and np.shape(values) != (len(self.features),):
                raise InputError(
                    f"{self.name}: {name} has shape {np.shape(values)}, but needs a value for each "
                    f"of {len(self.features):,} rows."
                )
        if self.pattern_shape is not None:
            check_patterns(self.name, self.features, self.pattern_shape)

    @property
    def patterns(self) -> np.ndarray:
        """The features as matrices [n, p, q], unscaled, if there is a `pattern_shape`."""
        if self.pattern_shape is None:
            raise InputError(f"{self.name} holds no matrix patterns. Load it with a pattern_shape.")
        p, q = self.pattern_shape
        return self.features.to_numpy(np.float64).reshape(-1, q, p).swapaxes(1, 2)
