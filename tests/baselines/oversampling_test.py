import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.dummy import DummyClassifier

from ucml_jax.baselines import BASELINES
from ucml_jax.baselines._oversampling import MWMOTEClassifier, SMOTEClassifier

MWMOTE = MWMOTEClassifier(DummyClassifier())


def by_distance(rows, to):
    return np.argsort(np.linalg.norm(rows - to, axis=1))


def test_mwmote_weights_follow_the_papers_sums(blobs):
    x, y = blobs(120, 14, dim=2)
    minority, majority = x[y == 1], x[y == 0]
    kept = np.array([y[by_distance(x, row)[1:6]].any() for row in minority])
    expected = np.zeros(14)
    for border in {i for row in minority[kept] for i in by_distance(majority, row)[:3]}:
        near = by_distance(minority, majority[border])[:7]
        distances = np.linalg.norm(minority[near] - majority[border], axis=1)
        closeness = 2 * np.minimum(2 / distances, 5) / 5
        expected[near] += closeness**2 / closeness.sum()

    assert 0 < kept.sum() < 14
    np.testing.assert_array_equal(MWMOTE.supported_rows(x, y), kept)
    weights = MWMOTE.selection_weights(minority, majority, kept)
    np.testing.assert_allclose(weights, expected / expected.sum())


def test_mwmote_neither_bridges_clusters_nor_copies_noise_as_smote_does(rng):
    islands = np.repeat([[-6.0, 0], [6, 0]], 4, axis=0) + 0.1 * rng.normal(size=(8, 2))
    majority = rng.uniform([-5, -1], [5, 12], size=(400, 2))
    x = np.vstack([majority, islands, [[0, 10]]])
    y = np.repeat([0, 1], [400, 9])

    def strays(rows):
        return np.linalg.norm(np.abs(rows) - [6, 0], axis=1) > 0.5

    new_rows = MWMOTE.synthesise(x, y, rng)
    assert len(np.unique(new_rows, axis=0)) > 200
    assert not strays(new_rows).any()
    assert strays(SMOTE(random_state=0).fit_resample(x, y)[0][len(x) :]).mean() > 0.2


def test_mwmote_keeps_every_row_when_all_look_like_noise():
    x = np.arange(100.0)[:, None]
    y = (np.arange(100) % 25 == 0).astype(int)
    assert MWMOTE.supported_rows(x, y).all()


@pytest.mark.parametrize("name", ["mwmote", "jia", "smote"])
@pytest.mark.parametrize(("n_minority", "gap"), [(1, 2), (2, 2), (15, 2), (15, 50)])
def test_the_classifier_sees_level_classes(name, n_minority, gap, blobs):
    model = BASELINES[name].build().set_params(estimator=DummyClassifier(), random_state=0)
    model.set_params(**{"undersample": False} if name == "jia" else {})
    model.fit(*blobs(100, n_minority, gap=gap))
    np.testing.assert_allclose(model.estimator_.class_prior_, 0.5, atol=0.005)


def test_the_stand_in_removes_the_majority_rows_that_lie_among_the_minority():
    x = np.array([0, 1, 2, 3, 4, 21.1, 20, 21, 22, 23])[:, None]
    rows, labels = BASELINES["jia"].build().cleaned(x, np.repeat([0, 1], [6, 4]))
    assert sorted(rows[:, 0]) == [0, 1, 2, 3, 4, 20, 21, 22, 23]
    assert labels.sum() == 4


def test_the_stand_in_says_so_and_grows_only_the_border(rng):
    border, interior = np.linspace(-0.05, 0, 8), np.linspace(20, 21, 12)
    x = np.concatenate([np.linspace(-2, 0, 400), border + 1e-4, interior])[:, None]
    y = np.repeat([0, 1], [400, 20])
    assert "stand-in" in BASELINES["jia"].label
    assert BASELINES["jia"].build().synthesise(x, y, rng).max() < 1
    assert SMOTEClassifier(DummyClassifier()).synthesise(x, y, rng).max() > 20
