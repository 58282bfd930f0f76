"""Runs the examples on the manual's pages about studies."""

import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language="python"):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)


def names_of(source):
    names = {}
    exec(source, names)
    return names


@pytest.mark.slow
def test_the_binary_runs_and_its_results_can_be_analysed(launch, tmp_path, monkeypatch, capsys):
    binary, calls = blocks("experiments.md")
    (tmp_path / "my_study.py").write_text(binary)
    flags = "--config=smoke", "--methods=svc,logreg", "--dataset=glass4,glass5"
    printed, errors = launch("my_study.py", *flags, "--output_dir=results/suite").communicate()
    assert "Recall: each method minus SVM" in printed, errors
    monkeypatch.chdir(tmp_path)
    names_of(*blocks("statistics.md"))
    auc = pd.read_csv("results/suite/results.csv").groupby(["dataset", "method"])["roc_auc"].mean()
    assert f"glass4 & {auc['glass4', 'svc']:.3f} &" in capsys.readouterr().out
    assert {path.name for path in tmp_path.glob("paper/*.pdf")} == {"ranks.pdf", "bayes.pdf"}
    assert names_of(calls)["results"].frame["roc_auc"].mean() > 0.8


@pytest.mark.slow
def test_a_study_from_python_prints_its_table(capsys):
    assert not names_of(blocks("studies.md")[0])["results"].frame["failed"].any()
    assert "Data set & smote+linear & logreg & svc" in capsys.readouterr().out


def test_the_config_the_search_and_the_table(smoke, tmp_path):
    assert set(names_of(*blocks("protocol.md"))["results"].frame["fits"]) == {8 * 5 + 1}
    assert "Data set & {$C$-SVM} & logreg" in names_of(*blocks("results.md"))["table"].latex()
    (tmp_path / "settings.py").write_text(blocks("studies.md")[1])
    flags = "--methods=logreg", "--dataset=glass5", "--workers=0"
    _, printed, _ = smoke("reproduce", f"--config={tmp_path / 'settings.py'}", *flags)
    assert "over 10 stratified half splits" in printed


@pytest.mark.slow
def test_the_extensions_run_from_python_and_by_name(smoke, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("\n".join(blocks("extending.md")))
    frame = runpy.run_path(str(tmp_path / "mine.py"), run_name="__main__")["results"].frame
    assert list(frame["cost"]) == list(frame["fp"] + 20 * frame["fn"])
    assert frame.groupby("method")["roc_auc"].mean().min() > 0.6
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    status, printed, _ = smoke(*blocks("extending.md", "sh")[0].split()[1:])
    assert status == 0
    assert pd.read_csv(tmp_path / "results.csv")["cost"].notna().all()
    assert all(label in printed for label in ("k-NN", "jitter + Linear", "hinge + Linear"))
