"""What AutoClassifier and the kernel options add to the batteries that all estimators pass."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ucml_jax import InputError, auto
from ucml_jax.estimators import AutoClassifier, EMatMHKSClassifier, UCMLClassifier, load, save

KEPT = Path(__file__).parents[1] / "version_1"


def disc(seed):
    x = np.random.default_rng(seed).normal(size=(400, 3))
    return x, (x[:, :2] ** 2).sum(1) < 0.15


@pytest.mark.slow
def test_it_shows_what_it_chose_and_a_file_keeps_that(tmp_path):
    (x, y), (new, truth) = disc(0), disc(1)
    model = AutoClassifier(effort="small", n_landmarks=32).fit(x, y)
    best = model.members_.iloc[0]
    assert best["member"].startswith(("learned", "screened"))
    assert model.members_["share"].sum() == pytest.approx(1)
    assert f"ed columns {best['share']:.0%} {best['roc_auc']:.3f}" in " ".join(
        model.summary().split()
    )
    assert roc_auc_score(truth, model.member_scores(new)[best["member"]]) > 0.97
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").summary() == model.summary()
    assert not hasattr(load(tmp_path / "model"), "held_out_decision_function_")


@pytest.mark.slow
def test_large_effort_fits_every_family_and_is_saved(tmp_path):
    (x, y), (new, truth) = disc(0), disc(1)
    model = AutoClassifier(effort="large", n_landmarks=32, cv=2).fit(x, y)
    members = model.member_scores(new)
    assert tuple(members)[:18] == auto.effort_members("large")
    assert members.shape == (400, 22)
    for scores in (model.decision_function(new), members["deep_ucml"], members["kernel_ucml"]):
        assert roc_auc_score(truth, scores) > 0.9
    with pytest.raises(InputError, match="keep_rows=True"):
        save(model, tmp_path / "model")
    save(model, tmp_path / "model", keep_rows=True)
    assert load(tmp_path / "model").member_scores(new).equals(members)


def test_held_out_scores_are_those_of_a_fit_without_the_fold():
    (x, y), fit, held = disc(0), np.arange(250), np.arange(250, 400)
    settings = {"effort": "small", "n_landmarks": 32, "blend": "best", "families": "kernels"}
    model = AutoClassifier(**settings, cv=[(fit, held)]).fit(x, y)
    alone = AutoClassifier(**settings).fit(x[fit], y[fit]).member_scores(x[held])
    assert np.isnan(model.held_out_decision_function_[fit]).all()
    members = model.held_out_member_scores_
    assert tuple(members) == auto.effort_members("small")
    assert members.iloc[fit].isna().all(axis=None)
    assert members.iloc[held].to_numpy() == pytest.approx(alone.to_numpy(), abs=1e-5)
    assert auto.fit_blend(members, y, "best").share.argmax() == list(members).index(
        model.members_["member"][0]
    )
    expected = alone[model.members_["member"][0]]
    assert np.array_equal(np.argsort(model.held_out_decision_function_[held]), np.argsort(expected))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["auto", "auto_large", "kernel_ucml", "kernel_ematmhks"])
def test_version_1_files_still_open(name):
    """These files must never be written again: every release has to read them."""
    rows, model = pd.read_csv(KEPT / "disc.csv"), load(KEPT / f"{name}.ucml")
    assert model.predict_proba(rows)[:, 1] == pytest.approx(rows[name], rel=2e-2, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("linear", [UCMLClassifier, EMatMHKSClassifier])
def test_a_kernel_finds_a_disc_and_is_saved(linear, tmp_path):
    (x, y), (new, truth) = disc(0), disc(1)
    model = linear(kernel="rbf", gamma=2, n_landmarks=16, cv=2).fit(x, y)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.9
    save(model, tmp_path / "model", keep_rows=linear is UCMLClassifier)
    assert np.array_equal(load(tmp_path / "model").predict_proba(new), model.predict_proba(new))
    if linear is UCMLClassifier:
        assert model.transform(new).shape == (400, 3 * round((~y).sum() / y.sum()))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AutoClassifier(effort="max"), "effort"),
        (AutoClassifier(blend="top"), "blend"),
        (AutoClassifier(families="forests"), "families"),
        (AutoClassifier(n_landmarks=0.5), "n_landmarks"),
        (UCMLClassifier(kernel="poly"), "kernel"),
        (EMatMHKSClassifier(balance=2), "balance"),
    ],
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*disc(0))
