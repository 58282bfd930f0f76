"""Training on a sample of a large class, and the other limits on large data."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ucml_jax import InputError
from ucml_jax.estimators import EMatMHKSClassifier, UCMLClassifier, load, save
from ucml_jax.estimators._families import sampling
from ucml_jax.estimators._families.padding import padded_rows, padded_width, shared_bounds
from ucml_jax.estimators._fitting.spec import Shape


@pytest.mark.parametrize("limits", [(10, 50), (None, 50), (10, None), (30, 5), (99, 999)])
def test_a_sample_lies_in_its_part_and_keeps_each_class_total(limits):
    random = np.random.default_rng(0)
    y, parts, weight = random.random(400) < 0.1, random.random((3, 400)) < 0.8, random.random(400)
    parts[-1] = parts.any(0)
    samples = sampling.sampled(y, parts, limits, seed=1)
    assert np.array_equal(samples, sampling.sampled(y, parts, limits, seed=1))
    rare, common = sampling.sizes_of(y, parts[-1])
    kept = min(rare, limits[0] or rare)
    assert sampling.sizes_of(y, samples[-1]) == (kept, min(common, max(kept, limits[1] or common)))
    for part, sample in zip(parts, samples, strict=True):
        assert not (sample & ~part).any()
        weights, thinning = sampling.scaled_up(y, weight, part, sample)
        assert np.bincount(y[sample], weights) == pytest.approx(np.bincount(y[part], weight[part]))
        assert thinning / y[sample].mean() - thinning == pytest.approx(1 / y[part].mean() - 1)


def test_the_folds_that_calibrate_a_sampled_fit_have_its_class_ratio():
    """Early periods have few rows. If each filled the limit, it would be the more imbalanced."""
    y, parts = np.arange(40_000) % 40 == 0, np.arange(40_000) < np.c_[[10_000, 20_000, 40_000]]
    samples = sampling.sampled(y, parts, (1_000, 4_000), seed=0)
    assert [y[sample].mean() for sample in samples] == pytest.approx([0.2] * 3, rel=0.1)


def test_a_sampled_fit_is_close_to_the_whole_one_and_validates_every_row(blobs):
    x, y = blobs(30, 470, gap=1)
    options = {"membership": "balanced", "balance": 0.5, "threshold": "method", "cv": 2}
    whole, some = (EMatMHKSClassifier(max_class_rows=n, **options).fit(x, y) for n in (None, 120))
    first, second = (model.fitted_.heads[0].model for model in (whole, some))
    assert second.bias == pytest.approx(first.bias, abs=0.1)
    assert "Trained on a random 120 of the 470 majority rows" in some.notices_[0]
    assert "Cross-validated on 500 rows" in some.summary()
    assert some.predict_proba(x)[:, 1].mean() == pytest.approx(0.06, rel=0.2)
    assert whole.notices_ == []


@pytest.mark.slow
def test_ucml_reports_its_limits_and_keeps_them_in_its_file(blobs, tmp_path):
    (x, y), (new, truth) = blobs(60, 440, gap=2), blobs(gap=2, seed=1)
    model = UCMLClassifier(max_set_size=40, max_sets=5, cv=2).fit(x, y)
    assert "20 of the 60 minority rows and 100 of the 440 majority rows" in model.notices_[0]
    assert "leave 5 sets of 40 rows. With both None, exact UCML has 7 of 120." in model.notices_[1]
    assert model.transform(new).shape == (200, 15)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.95
    save(model, tmp_path / "model", keep_rows=True)
    assert load(tmp_path / "model").summary() == model.summary()


@pytest.mark.parametrize(
    ("sizes", "params", "expected"),
    [
        ([9_000, 1_000], {}, (1_000, None)),
        ([284_315, 492], {}, (492, 16 * 492)),
        ([900_000, 100_000], {}, (1_000, 16_000)),
        ([900_000, 10], {}, (10, 10_240)),
        ([900_000, 50_000, 10], {}, (1_000, 16_000)),
        ([900_000, 5_000], {"max_sets": None, "max_set_size": None}, (5_000, None)),
    ],
)
def test_ucmls_automatic_limits_are_those_of_the_manual(sizes, params, expected):
    assert UCMLClassifier(**params).spec(Shape(np.array(sizes))).learner.row_limits == expected


def test_the_search_is_bounded_only_on_many_rows_and_then_says_so():
    model = EMatMHKSClassifier(shape="vector")
    for rows, bound in [(10_000, None), (10_001, 512)]:
        record = model.spec(Shape(np.array([rows - 50, 50]))).learner
        sizes = sampling.Sizes(50, rows - 50)
        assert record.method.params["max_candidates"] == bound
        assert ("among 512 near rows" in "".join(record.limit_notices(sizes, sizes))) == bool(bound)


@pytest.mark.parametrize(
    "model",
    [
        UCMLClassifier(max_sets=0),
        UCMLClassifier(max_sets="all"),
        UCMLClassifier(max_set_size=2.5),
        EMatMHKSClassifier(max_class_rows=0),
        EMatMHKSClassifier(max_candidates=3),
    ],
    ids=repr,
)
def test_a_bad_limit_is_refused_by_name(blobs, model):
    with pytest.raises(InputError, match=repr(model).partition("(")[2].partition("=")[0]):
        model.fit(*blobs())


def test_small_tables_of_any_shape_need_few_programs():
    random, programs = np.random.default_rng(0), set()
    for _ in range(200):
        rows, width = random.integers([600, 2], [2048, 33]).tolist()
        y = np.arange(rows) < rows / random.uniform(5, 100)
        padded = padded_rows(rows)
        programs.add((padded, padded_width(padded, width), *shared_bounds(y, y[None] | True)))
    assert len(programs) <= 12


def test_too_many_kernel_features_are_refused_before_any_fit(blobs):
    model = EMatMHKSClassifier(kernel="rbf", n_landmarks=4096, max_class_rows=None)
    with pytest.raises(InputError, match="102,400,000 features to train on"):
        model.fit(*blobs(1_000, 24_000))
