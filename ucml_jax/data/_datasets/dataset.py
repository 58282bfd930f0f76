"""A classification problem, ready to be split."""

import dataclasses

import numpy as np
import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Features as they were read, neither imputed nor scaled, and their labels.

    Attributes:
        name: The data set's name, or its file's without the extension.
        features: Numbers are float64, and columns whose levels the file declares are categorical.
            Other text has a string dtype, so that its levels are learnt from training rows.
        y: 1 for the positive class, which is the rarer one unless it was named, else 0. With
            several classes, each row's place in `classes`.
        positive: The positive class's label; of several classes, the rarest's.
        sha256: A hash of the raw file and of any options that it was loaded with.
        pattern_shape: (p, q) for images, whose columns are then in column-major order.
        groups: A code for each row. Rows that share one belong on one side of a split.
        time: A number for each row, by which rows sort from earliest to latest.
        folds: For KEEL's supplied folds, the fold in which each row is a test row, from 0.
        notices: What the user should know about the data, as sentences.
        classes: If there are more than two, their labels from the commonest to the rarest.
    """

    name: str
    features: pd.DataFrame
    y: np.ndarray
    positive: str
    sha256: str
    pattern_shape: tuple[int, int] | None = None
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    folds: np.ndarray | None = None
    notices: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
