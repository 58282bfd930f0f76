"""The tree members, by the effort level from which each takes part."""

from typing import Any, NamedTuple

from ucml_jax.auto import EFFORTS

# From this many rows, trees are twice as large and learn twice as fast, which halves the rounds.
_MANY_ROWS = 20_000
# Past this many rare rows, the best number of rounds keeps growing, so the rate grows to hold it.
_MANY_RARE_ROWS = 20_000
_MOST_HASTE = 3
_FEW_ROWS = 1_000
# A tree looks at no more features than this, and a wider table gets coarser bins.
_MOST_FEATURES = 256


class Member(NamedTuple):
    """Boosted trees: whether they see target statistics, and their settings in LightGBM's names."""

    uses_statistics: bool
    num_leaves: int
    learning_rate: float
    feature_fraction: float
    lambda_l2: float = 1.0
    min_data_in_leaf: int = 10
    bagging_fraction: float = 0.8
    extra_trees: bool = False

    def params(self, rows: int, rare_rows: int, features: int) -> dict[str, Any]:
        """Its settings for a table of this size."""
        factor = 2 if rows > _MANY_ROWS else 1
        haste = min(max(1, rare_rows / _MANY_RARE_ROWS) ** 0.5, _MOST_HASTE)
        return {name: getattr(self, name) for name in self._fields[1:]} | {
            "num_leaves": factor * self.num_leaves,
            "learning_rate": factor * haste * self.learning_rate,
            "feature_fraction": min(self.feature_fraction, _MOST_FEATURES / features),
            "min_data_in_leaf": min(self.min_data_in_leaf, 4 if rows < _FEW_ROWS else rows),
            "bagging_freq": 1,
            "max_depth": 12,
        }


def max_bin(features: int) -> int:
    """How finely numbers are told apart."""
    return 255 if features <= _MOST_FEATURES else 63


FIRST = "deep trees"
"""The member from whose errors the combinations of columns are found."""

# What each level adds to the one before. A model file holds the trees whole, so these can change.
MEMBERS = {
    "small": {
        FIRST: Member(False, 31, 0.04, 1.0, bagging_fraction=0.9),
        "shallow trees": Member(True, 4, 0.08, 0.4, lambda_l2=3.0),
    },
    "default": {
        "randomised trees": Member(True, 32, 0.06, 0.8, min_data_in_leaf=2, extra_trees=True),
    },
    "large": {"deep trees with statistics": Member(True, 24, 0.03, 0.6, lambda_l2=3.0)},
}


def members_at(effort: str) -> dict[str, Member]:
    """A level's members by name."""
    levels = EFFORTS[: EFFORTS.index(effort) + 1]
    return {name: member for level in levels for name, member in MEMBERS[level].items()}
