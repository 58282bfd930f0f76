"""Generated tables with a curved class boundary and a known best score."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

# The majority is standard normal. In the first six columns, the minority is an even mixture of
# three Gaussians, which lie on different sides of it and differ in spread.
_CENTRES = np.array(
    [
        [2.0, 1.5, 1.5, 0.0, 0.0, 0.0],
        [1.5, -1.5, 0.0, 2.0, 0.0, 0.0],
        [0.5, 0.0, -1.5, 0.0, 1.5, 1.5],
    ]
)
_SPREADS = np.array([0.6, 0.8, 1.2])
_FEWEST = 20


class Size(NamedTuple):
    """The shape of a table."""

    rows: int
    columns: int
    positives: int

    def scaled(self, share: float) -> "Size":
        """With a share of the rows and, if there are many, of the columns."""
        positives = max(_FEWEST, round(self.positives * share))
        rows = max(10 * _FEWEST, round(self.rows * share))
        return Size(rows, max(min(self.columns, 30), round(self.columns * share)), positives)

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns:,}, {self.positives:,} positive"


FRAUD = Size(284_807, 30, 492)
RARE = Size(1_000_000, 30, 999)
COMMON = Size(1_000_000, 30, 90_909)
WIDE = Size(3_000, 1_500, 150)


def generate(size: Size, *seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Float64 rows and their labels."""
    random = np.random.default_rng(seed)
    x, y = random.standard_normal((size.rows, size.columns)), np.zeros(size.rows, bool)
    rare = random.choice(size.rows, size.positives, replace=False)
    cluster, signal = random.integers(len(_CENTRES), size=len(rare)), slice(_CENTRES.shape[1])
    x[rare, signal] = x[rare, signal] * _SPREADS[cluster, None] + _CENTRES[cluster]
    y[rare] = True
    return x, y


def best_scores(x: np.ndarray) -> np.ndarray:
    """The log of the classes' likelihood ratio, than which no score ranks better."""
    dim = _CENTRES.shape[1]

    def log_density(centre: np.ndarray | float, spread: float) -> np.ndarray:
        return -((x[:, :dim] - centre) ** 2).sum(1) / (2 * spread**2) - dim * np.log(spread)

    clusters = list(itertools.starmap(log_density, zip(_CENTRES, _SPREADS, strict=True)))
    return special.logsumexp(clusters, axis=0, b=1 / len(clusters)) - log_density(0, 1)
