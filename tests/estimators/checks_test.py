"""scikit-learn's own checks. Padding lets nearly all of them share one compiled program."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from ucml_jax.estimators import AutoClassifier, EMatMHKSClassifier, UCMLClassifier


def exemptions(estimator):
    reason = "Neighbours and folds are made of rows, so a weight of 2 is not a second row."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        AutoClassifier(effort="small", n_landmarks=32, threshold=0.5, cv=2),
        UCMLClassifier(threshold=0.5, cv=2),
        EMatMHKSClassifier(threshold=0.5, cv=2),
    ],
    expected_failed_checks=exemptions,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
