"""The columns of `--calibrate`, against scikit-learn by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from tests.study.plug_ins import Centroids, centroid_record
from ucml_jax.study import Contender, Protocol, evaluate

COLUMNS = ["tuned_f1", "tuned_gmean", "brier", "own_brier"]


def gmean(y, predicted):
    return np.sqrt(metrics.recall_score(y, predicted, average=None).prod())


def tuned(metric, y, held_out):
    """The best threshold midway between two scores. A tie goes to the widest gap."""
    scores = np.unique(held_out)
    cuts = (scores[1:] + scores[:-1]) / 2
    merits = [round(metric(y, held_out >= cut), 10) for cut in cuts]
    return max(zip(merits, np.diff(scores), cuts, strict=True))[-1]


def test_the_columns_come_from_the_training_rows_folds(make_dataset, tmp_path):
    trial = Protocol(num_splits=1, calibrate=True).trial(make_dataset(gap=1.0))
    model = LogisticRegression(class_weight="balanced")
    first, stored = (
        evaluate([trial], [Contender("logreg", model)], workers=0, store=tmp_path).frame
        for _ in range(2)
    )
    (train,), (test,) = trial.splits
    x, y = trial.encoded(0), trial.dataset.y
    folds = [
        (np.flatnonzero(fit[train]), np.flatnonzero(held[train]))
        for fit, held in zip(trial.folds.train[0], trial.folds.test[0], strict=True)
    ]
    held_out = cross_val_predict(model, x[train], y[train], cv=folds, method="decision_function")
    platt = CalibratedClassifierCV(model, cv=folds, ensemble=False).fit(x[train], y[train])
    scores = model.fit(x[train], y[train]).decision_function(x[test])
    expected = [
        *(f(y[test], scores >= tuned(f, y[train], held_out)) for f in (metrics.f1_score, gmean)),
        *(
            metrics.brier_score_loss(y[test], m.predict_proba(x[test])[:, 1])
            for m in (platt, model)
        ),
    ]
    assert list(first.loc[0, COLUMNS]) == pytest.approx(expected, abs=1e-5)
    assert first["tuned_f1"][0] != first["f1"][0]
    assert stored["reused"].all()
    pd.testing.assert_frame_equal(stored[COLUMNS], first[COLUMNS])


def test_a_record_and_an_estimator_agree_and_have_no_brier_score_of_their_own(make_dataset):
    trial = Protocol(num_splits=2, calibrate=True).trial(make_dataset())
    both = [Contender("record", centroid_record), Contender("estimator", Centroids())]
    values = evaluate([trial], both, workers=0).frame[COLUMNS].to_numpy()
    np.testing.assert_allclose(values[:2], values[2:], atol=1e-5)
    assert np.isnan(values).tolist() == [[False, False, False, True]] * 4


class SelfValidating(Centroids):
    def fit(self, x, y):
        self.held_out_decision_function_ = 100.0 + y
        return super().fit(x, y)


def test_an_estimators_own_held_out_scores_replace_the_folds(make_dataset):
    trial = Protocol(num_splits=1, calibrate=True).trial(make_dataset())
    cell = evaluate([trial], [Contender("own", SelfValidating())], workers=0).frame.iloc[0]
    assert (cell["fits"], cell["tuned_f1"]) == (1, 0)  # No test score reaches 100.5.
