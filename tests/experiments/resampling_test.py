import json

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss

from ucml_jax import data, study


@pytest.mark.slow
def test_each_cell_is_that_of_scikit_learn_at_the_chosen_penalty(smoke, tmp_path):
    status, printed, _ = smoke("resampling")
    assert status == 0
    results = pd.read_csv(tmp_path / "results.csv")
    trial = study.Protocol(num_splits=2, num_folds=2).trial(data.load("ecoli4"))
    cells = results.query("dataset == 'ecoli4' and split == 1").set_index("treatment")
    x = trial.encoded(1)
    y = trial.dataset.y
    train, test = (masks[1] for masks in trial.splits)
    for treatment, costs in {"plain": None, "weighted_cross_entropy": "balanced"}.items():
        cell = cells.loc[treatment]
        peer = LogisticRegression(C=1 / json.loads(cell["params"])["l2"], class_weight=costs)
        p = peer.set_params(tol=1e-8).fit(x[train], y[train]).predict_proba(x[test])[:, 1]
        assert cell["average_precision"] == pytest.approx(average_precision_score(y[test], p), 0.01)
        assert cell["own_brier"] == pytest.approx(brier_score_loss(y[test], p), 0.01)

    means = results.groupby("treatment").mean(numeric_only=True)
    assert means["recall"]["random_over"] > means["recall"]["plain"]
    table = pd.read_csv(tmp_path / "tables" / "changes_linear.csv", index_col=0)
    change = means["f1"]["random_over"] - means["tuned_f1"]["plain"]
    assert table["F1, own threshold"]["random_over"] == pytest.approx(change, abs=1e-4)
    assert "means over 2 data sets" in printed
    assert (tmp_path / "figures" / "resampling.png").exists()


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--methods=smote+linear", "takes linear and network"), ("--treatments=smot", "smote_enn")],
)
def test_an_unknown_learner_or_treatment_is_refused(smoke, flag, message):
    status, _, errors = smoke("resampling", flag)
    assert status == 2
    assert message in errors
