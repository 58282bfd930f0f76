"""Runs docs/tutorial.md, block by block."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from ucml_jax import cli, estimators

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorial_leads_to_ranked_cases_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(block, names)
        elif language == "sh":
            assert cli.main(shlex.split(block)[1:]) == 0
    printed = capsys.readouterr().out
    assert "our own cross-validated blend" in printed
    assert "Left out as ID-like" in printed

    assert "Possible leak: 'recovered' alone, by its gaps" in printed
    assert printed.count("Possible leak") == 1
    drift = "Broken feed: 'amount' is about 100 times as large as in training"
    assert (printed.count(f"Note: {drift}"), printed.count(drift)) == (1, 2)  # Also from Python.

    cases = pd.read_csv("cases.csv", dtype={"claim_id": str})
    truth = names["claims"].set_index("claim_id").loc[cases["claim_id"]]
    assert list(cases["line"]) == [int(claim) - 2998 for claim in cases["claim_id"]]
    assert (truth["outcome"][:15] == "fraud").mean() >= 0.7
    assert cases["reason_1"].isin(["amount", "days_insured", "channel"]).all()
    in_python = sorted(names["model"].predict_proba(names["new"])[:, 0], reverse=True)
    assert list(cases["probability"]) == pytest.approx(in_python[:25], rel=1e-4)
    retrained = estimators.load("retrained.ucml")
    assert (retrained.fitted_.class_sizes.sum(), retrained.threshold) == (3000, "budget=5%")
    assert "recovered" not in retrained.feature_names_in_

    page = Path("report.html").read_text("utf-8")
    assert page.count("<img") == 5
    assert page.index("<tr><td>amount") < page.index("<tr><td>region")


@pytest.mark.slow
def test_the_estimators_page_example_runs():
    names = {}
    page = TUTORIAL.with_name("estimators.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["model"].predict(names["test"]).mean() == pytest.approx(0.02, abs=0.015)
