"""imbalanced-learn's RUSBoost, made safe against an unlucky first sample."""

from dataclasses import dataclass

import numpy as np
from imblearn.ensemble import RUSBoostClassifier

from ucml_jax._errors import InputError
from ucml_jax.baselines._base import RareClassifier, draw_seed


@dataclass(repr=False, eq=False)
class RedrawnRUSBoostClassifier(RareClassifier):
    """RUSBoost (Seiffert et al., 2010), with a new seed whenever the library gives up.

    It does so when its first stump mislabels half of all rows, which is common at high ratios.
    """

    n_estimators: int = 50
    max_draws: int = 100

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        for _ in range(self.max_draws):
            booster = RUSBoostClassifier(
                n_estimators=self.n_estimators, random_state=draw_seed(rng)
            )
            try:
                self.estimator_ = booster.fit(x, y)
                return
            except ValueError as error:
                if "worse than random" not in str(error):
                    raise
        raise InputError(
            f"RUSBoost found no first stump better than chance in {self.max_draws} draws. "
            "Use another method on this data."
        )
