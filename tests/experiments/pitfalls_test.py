import numpy as np
import pandas as pd
import pytest


@pytest.mark.slow
def test_each_pitfall_misleads_on_data_that_holds_no_signal(smoke, tmp_path):
    """Labels are independent of the rows, and every row stands four times."""
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=list("abcd"))
    pd.concat([rows.assign(rare=rows.index < 24)] * 4).to_csv(tmp_path / "noise.csv", index=False)
    flags = f"--dataset={tmp_path / 'noise.csv'}", "--target=rare"
    status, printed, _ = smoke("pitfalls", *flags)
    assert status == 0
    means = pd.read_csv(tmp_path / "results.csv").groupby("method").mean(numeric_only=True)
    assert means["roc_auc"]["duplicates_right"] < 0.65 < 0.9 < means["roc_auc"]["duplicates_wrong"]
    assert means["f1"]["prevalence_wrong"] == means["balanced_f1"]["prevalence_right"]
    assert means["f1"]["threshold_wrong"] >= means["f1"]["threshold_right"]
    assert means["mean_probability"]["calibration_right"] == pytest.approx(0.12, abs=0.02)
    assert means["mean_probability"]["calibration_wrong"] > 0.4
    assert f"noise {means['brier']['calibration_right']:.3f} ±" in printed

    rows.assign(rare=rows.index < 24).to_csv(tmp_path / "noise.csv", index=False)
    assert smoke("pitfalls", *flags)[0] == 0
    auc = pd.read_csv(tmp_path / "results.csv").groupby("method")["roc_auc"].mean()
    assert auc["duplicates_right"] == auc["duplicates_wrong"]
    assert auc["duplicates_wrong"] == auc["copies_right"] < auc["copies_wrong"]
    assert auc["resampling_right"] < 0.65 < 0.85 < auc["resampling_wrong"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--methods=ucml", "one classifier with probabilities"),
        ("--grid=n_estimators=1,2", "tunes nothing"),
        ("--keep_duplicates_together", "groups the duplicates itself"),
    ],
)
def test_settings_that_it_cannot_honour_are_refused(smoke, flag, message):
    status, _, errors = smoke("pitfalls", flag)
    assert status == 2
    assert message in errors
