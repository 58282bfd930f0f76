import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from ucml_jax.baselines import _chc
from ucml_jax.baselines._eusboost import EUSBoostClassifier, SubsetFitness, yule_q


def literal_q(first, second):
    (neither, only_second), (only_first, both) = np.bincount(2 * first + second).reshape(2, 2)
    agree, differ = both * neither, only_first * only_second
    return (agree - differ) / (agree + differ)


@pytest.mark.parametrize("density", [0.05, 0.5])
def test_fitness_matches_leave_one_out_neighbours_and_the_papers_formula(density, rng, blobs):
    x, y = blobs(300, 20)
    subset, earlier = rng.random(300) < density, rng.random((3, 300)) < 0.5
    reference = y == 1
    reference[y == 0] = subset
    neighbour = KNeighborsClassifier(1).fit(x[reference], y[reference])
    predicted = neighbour.predict(x)
    predicted[reference] = y[reference][neighbour.kneighbors()[1][:, 0]]
    gmean = np.sqrt(predicted[y == 1].mean() * (1 - predicted[y == 0].mean()))
    base = gmean - 0.2 * abs(1 - subset.sum() / 20)
    diverse = base * (1 / 0.7) * (10 / 15) - max(literal_q(subset, e) for e in earlier) * 0.7

    fitness, bits = SubsetFitness(x, y), _chc.pack(subset[None])
    assert fitness.base(bits)[0] == pytest.approx(base)
    assert fitness.diverse(bits, _chc.pack(earlier), 0.7)[0] == pytest.approx(diverse)


def test_crossover_exchanges_half_the_differences_and_favours_zeros(rng):
    parents = np.tile([[1, 0, 1, 0], [0, 1, 1, 0]], 4000).astype(bool)
    children = _chc.unpack(_chc.crossover(*_chc.pack(parents)[:, None], rng))
    agreed = parents[0] == parents[1]
    np.testing.assert_array_equal(children[:, agreed], parents[:, agreed])
    assert (parents & ~children).sum() == 4000
    assert (~parents & children).sum() == pytest.approx(1000, rel=0.1)


def test_the_search_finds_a_planted_subset_within_its_budget(rng):
    planted, batches = _chc.pack(rng.random(70) < 0.15), []

    def fitness(subsets):
        batches.append(len(subsets))
        return -_chc.count(subsets ^ planted)

    np.testing.assert_array_equal(_chc.search(fitness, 70, 50, 5000, rng), planted)
    assert 5000 <= sum(batches) < 5100


def test_subsets_are_near_balance_unlike_each_other_and_beat_random_ones(rng, blobs):
    x, y = blobs(200, 20)
    model = EUSBoostClassifier(n_estimators=3, evaluations=3000, random_state=0).fit(x, y)
    bits, fitness = _chc.pack(model.subsets_), SubsetFitness(x, y)
    random_subsets = _chc.pack(rng.random((3000, 200)).argsort(axis=1) < 20)
    assert abs(model.subsets_[0].sum() - 20) <= 2
    assert fitness.base(bits[:1]) > fitness.base(random_subsets).max()
    assert (yule_q(bits, bits, 200)[np.triu_indices(3, 1)] == -1).all()


def test_member_weights_are_those_of_adaboost_m2(blobs):
    x, y = blobs(200, 20, gap=3)
    model = EUSBoostClassifier(n_estimators=4, evaluations=1000, random_state=0).fit(x, y)
    mislabels, votes, rows = np.full(220, 1 / 220), np.zeros((220, 2)), np.arange(220)
    for tree, weight in zip(model.estimators_, model.estimator_weights_, strict=True):
        h = tree.predict_proba(x)
        pseudo_loss = 0.5 * mislabels @ (1 - h[rows, y] + h[rows, 1 - y])
        beta = min(pseudo_loss / (1 - pseudo_loss), 1)
        assert weight == pytest.approx(np.log(1 / beta), abs=1e-6)
        mislabels *= beta ** (0.5 * (1 + h[rows, y] - h[rows, 1 - y]))
        mislabels /= mislabels.sum()
        votes += np.log(1 / beta) * h
    np.testing.assert_array_equal(model.predict(x), votes.argmax(axis=1))
