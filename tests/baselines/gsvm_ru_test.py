import numpy as np
import pytest
from sklearn.svm import SVC

from ucml_jax.baselines._gsvm_ru import Granules, GSVMRUClassifier, choose_aggregation

LINE = np.concatenate([-np.arange(1.0, 6), [1, 2]])[:, None], np.repeat([0, 1], [5, 2])


@pytest.mark.parametrize(
    ("rounds", "combine", "majority"),
    [(1, False, [-1]), (3, False, [-3]), (3, True, [-1, -2, -3]), (9, False, [-5])],
)
def test_granules_peel_the_majority_from_the_boundary_inwards(rounds, combine, majority):
    granules = Granules(*LINE, SVC(kernel="linear", C=1e3))
    assert LINE[0][granules.rows(rounds, combine), 0].tolist() == [*majority, 1, 2]


def test_discarding_granules_moves_the_boundary_towards_the_majority():
    svm = Granules(*LINE, SVC(kernel="linear", C=1e3)).fit(4, combine=False)
    assert svm.decision_function([[(1 - 4) / 2]]) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("discard", "combine", "expected"),
    [
        ([5, 6, 7, 7, 9], [5, 5, 9, 9, 9], (3, False)),
        ([5, 6, 9, 9, 9], [5, 7, 6, 9, 9], (2, True)),
        ([5, 4, 9, 9, 9], [5, 3, 9, 9, 9], (1, False)),
        ([1, 3, 4, 5, 6], [1, 2, 9, 9, 9], (5, False)),
    ],
)
def test_round_two_fixes_the_operation_and_no_gain_stops(discard, combine, expected):
    assert choose_aggregation(lambda r, c: (combine if c else discard)[r - 1], 5) == expected


def test_the_final_svm_sees_all_the_minority_and_little_of_the_majority(blobs):
    x, y = blobs(600, 20, gap=4)
    svm = GSVMRUClassifier(random_state=0).fit(x, y).estimator_
    assert svm.shape_fit_[0] < 200
    assert svm.shape_fit_[0] / (2 * svm.class_weight_[1]) == pytest.approx(20)
