"""The machines, the learned bandwidths and the blend, against SciPy and scikit-learn."""

import jax
import numpy as np
import pytest
from scipy import linalg, optimize, special, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.svm import LinearSVC

from ucml_jax import InputError, Method, Status, auto, deep, training_set, transforms, ucml
from ucml_jax.auto import _members, _relevance
from ucml_jax.auto._machines import machines_of
from ucml_jax.auto._views import apply_views

KEY = jax.random.key(0)
MEMBERS = auto.members(scaler=None).with_params(num_landmarks=48)
METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock", "exponential": "euclidean"}


def planted(seed, rows=400):
    """The rare class is a disc in the first two of eight columns."""
    x = np.random.default_rng(seed).normal(size=(rows, 8)).astype(np.float32)
    return x, (x[:, :2] ** 2).sum(1) < 0.2


@pytest.fixture(scope="module")
def model():
    return jax.tree.map(np.asarray, MEMBERS.train(KEY, training_set(*planted(0)))[0])


@pytest.mark.slow
def test_each_machine_is_a_squared_hinge_svm_on_its_kernel(model):
    (x, y), (new, _) = planted(0), planted(1)
    knots, scores = model.machines.views.knots, jax.jit(auto.member_scores)(model, new)
    whitening = linalg.inv(linalg.sqrtm(np.cov(x.T, bias=True) + 0.03 * np.eye(8)))

    def ranks(rows):
        return np.sign(rows[:, None] - knots).sum(1)

    views = {
        "standard": lambda rows: rows,
        "whitened": lambda rows: rows @ whitening,
        "ranked": lambda rows: ranks(rows) / ranks(x).std(0),
        "learned": lambda rows: rows * model.machines.views.relevance,
        "screened": lambda rows: rows * model.machines.views.screening,
    }
    for machine, ours in zip(machines_of(model.machines), scores.T, strict=True):
        marks = model.machines.landmarks[auto.VIEWS.index(machine.view)]
        rows = np.vstack([views[machine.view](np.vstack([x, new])), marks])
        if machine.kernel == "linear":
            features = rows[:800]
        else:
            apart = cdist(rows, marks, METRICS[machine.kernel])
            near = np.exp(-machine.gamma * apart / apart[:400].mean())
            features = near[:800] @ linalg.inv(linalg.sqrtm(near[800:] + 1e-3 * np.eye(48)))
        features = (features - features[:400].mean(0)) / np.sqrt(features[:400].var(0).sum())
        weight = np.where(y, 1, (y.sum() / (~y).sum()) ** machine.balance)
        svm = LinearSVC(C=1 / (2 * machine.c), intercept_scaling=100, dual=False, tol=1e-8)
        expected = svm.fit(features[:400], y, weight).decision_function(features[400:])
        np.testing.assert_allclose(ours, expected, atol=0.03, err_msg=machine.name)


def test_no_landmark_or_knot_is_a_training_row_or_value(model):
    x, _ = planted(0)
    machines = model.machines
    viewed = np.asarray(apply_views(machines.views, auto.VIEWS, x))
    for view, landmarks, rows in zip(auto.VIEWS, machines.landmarks, viewed, strict=True):
        spread = rows.std(0)
        assert cdist(landmarks / spread, rows / spread).min() > 0.2, view
    assert not np.isin(machines.views.knots, x).any()
    np.testing.assert_allclose(machines.landmarks[0], machines.views.knots, atol=1e-6)


def test_learned_bandwidths_find_the_planted_columns(model):
    relevance, (x, y) = model.machines.views.relevance, planted(1)
    assert relevance[:2].min() > 3 * relevance[2:].max()
    scores = jax.jit(auto.member_scores)(model, x)
    precision = [average_precision_score(y, column) for column in scores.T]
    assert auto.member_names(model)[np.argmax(precision)].startswith(("learned", "screened"))


def test_screening_finds_a_shift_and_a_spread_among_hundreds_of_columns():
    x, y = np.random.default_rng(0).normal(size=(600, 300)), np.arange(600) < 60
    x[y, 0], x[y, 1] = x[y, 0] + 1, x[y, 1] / 10
    weights = jax.jit(_relevance.screening)(np.pad(x, ((0, 0), (0, 20))), y, y | True)
    values = x.clip(-3, 3)[:, 0]
    evidence = sum(600 * stats.pearsonr(v, y).statistic ** 2 for v in (values, abs(values)))
    assert weights[0] == pytest.approx(np.sqrt(evidence - 2 * np.log(300)) + 1 / 30, rel=1e-3)
    assert set(np.argsort(weights)[-2:].tolist()) == {0, 1}
    assert np.median(weights) == pytest.approx(1 / 30)


def test_the_gradient_is_that_of_the_gaussian_likelihood(x64):
    random = np.random.default_rng(0)
    rows, labels, logs = random.normal(size=(9, 2)), random.normal(size=9), random.normal(size=5)
    gaps = abs(rows[:, None] - rows)

    def loss(logs):
        kernel = np.exp(logs[3] - gaps[:7, :7] @ np.exp(logs[:2] + logs[2]))
        covariance = kernel + (np.exp(logs[4] - 1.2) + 0.02) * np.eye(7)
        prior = stats.norm.logpdf(logs, scale=[0.7, 0.7, 1, 1, 1]).sum()
        return -stats.multivariate_normal.logpdf(labels[:7], cov=covariance) - prior

    real = np.arange(9) < 7
    ours = jax.jit(_relevance.gradient)(logs, gaps.reshape(81, 2), labels * real, real)
    np.testing.assert_allclose(ours, optimize.approx_fprime(logs, loss), atol=1e-5)


def test_masked_rows_change_nothing(model):
    x, y = planted(0)
    mask = np.arange(400) % 5 > 0
    filled = (np.where(mask[:, None], x, fill) for fill in (np.nan, 9))
    first, second = (MEMBERS.train(KEY, training_set(rows, y, mask=mask))[0] for rows in filled)
    jax.tree.map(np.testing.assert_array_equal, first.machines, second.machines)
    assert not np.array_equal(first.machines.coefficients, model.machines.coefficients)


@pytest.mark.slow
def test_padding_that_the_machines_skip_changes_no_score():
    x, y = planted(0, rows=250)
    rows = training_set(
        np.pad(x, ((0, 774), (0, 24))), np.pad(y, (0, 774)), mask=np.arange(1024) < 250
    )
    method = auto.members(scaler=None).with_params(num_landmarks=128)
    found = auto.member_scores(method.train(KEY, rows)[0], rows.x[:250])
    expected = auto.member_scores(method.train(KEY, training_set(x, y))[0], x)
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize("function", [auto.member_scores, deep.project, ucml.soft_score])
def test_a_model_with_its_scaler_is_refused_where_that_would_be_skipped(function):
    with pytest.raises(InputError, match="scaler=None"):
        function(transforms.Composed(None, None), np.zeros((1, 2)))


def test_failures_have_a_status():
    x, y = planted(0)
    cases = {
        Status.OK: (x, y),
        Status.MISSING_CLASS: (x, y & False),
        Status.NO_VARIANCE: (0 * x, y),
        Status.NON_FINITE: (np.where(np.arange(400)[:, None] == 7, np.nan, x), y),
    }
    for status, data in cases.items():
        assert MEMBERS.train(KEY, training_set(*data))[1].status == status


def test_a_member_whose_info_is_a_dict_can_fail_the_blend(monkeypatch):
    info = {"status": int(Status.INDEFINITE)}
    failing = Method(fit=lambda data, params: ({}, info), score=lambda model, x: x[:, 0])
    members = _members.Machine("standard", "linear"), _members.Other("failing", failing, {})
    monkeypatch.setitem(_members.MEMBERS, "small", members)
    # No other test has this size, so none meets the patched program.
    method = auto.members("small", scaler=None).with_params(num_landmarks=3)
    assert method.train(KEY, training_set(*planted(0, rows=99)))[1].status == Status.INDEFINITE


@pytest.mark.slow
def test_shares_follow_the_platt_loss():
    random, y = np.random.default_rng(0), np.arange(300) < 12
    # The fifth member is constant, the sixth upside down, and the seventh has a wild row.
    gaps, scales = [2, 2.2, 1.8, 1.5, 0, -3, 2], [1, 50, 0.01, 1, 0, 1, 1]
    scores = (random.normal(size=(300, 7)) + np.outer(y, gaps)) * scales
    scores[0, 6] = 200
    target = np.where(y, 13 / 14, 1 / 290)

    def loss(column):
        def at(line):
            z = line[0] * column / column.std() + line[1]
            return (np.logaddexp(0, z) - target * z).sum()

        return optimize.minimize(at, [0, -3], bounds=[(0, None), (None, None)]).fun

    losses = np.array([loss(column) if column.any() else np.inf for column in scores.T])
    expected = special.softmax(-1.5 * losses / np.sqrt(12))
    expected *= expected >= 0.01
    blend = auto.choose_blend(scores, y)
    np.testing.assert_allclose(blend.share, expected / expected.sum(), atol=2e-3)
    np.testing.assert_allclose(blend.weights * scores.std(0), blend.share, atol=1e-5)
    assert blend.roc_auc[1] == pytest.approx(roc_auc_score(y, scores[:, 1]))
    assert auto.choose_blend(scores, y, blend="best").share[losses.argmin()] == 1
    assert auto.choose_blend(scores, y, blend="mean").share[0] == pytest.approx(1 / 6)


@pytest.mark.slow
def test_the_whole_record_validates_on_rows_that_a_member_never_saw(strict):
    method = auto.method("small").with_params(num_landmarks=48, num_folds=3)
    (x, y), (new, truth) = planted(0), planted(1)
    model, _ = method.train(KEY, training_set(x, y))
    assert roc_auc_score(truth, jax.jit(method.score)(model, new)) > 0.97
    assert model.model.blend.share[2:].sum() > 0.9
    noise, _ = method.train(KEY, training_set(x, np.random.default_rng(0).permutation(y)))
    assert noise.model.blend.roc_auc.max() < 0.65


@pytest.mark.parametrize("setting", [{"effort": "huge"}, {"blend": "top"}, {"num_folds": 1}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        auto.method().with_params(**setting)
