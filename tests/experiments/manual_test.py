import re
from pathlib import Path

import pandas as pd
import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "studies.md"


def blocks():
    return re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)


@pytest.mark.slow
def test_the_manuals_binary_and_analysis_run(launch, tmp_path, monkeypatch, capsys):
    binary, analysis, *_ = blocks()
    (tmp_path / "my_study.py").write_text(binary)
    flags = "--config=smoke", "--methods=svc,logreg", "--dataset=glass4,glass5"
    printed, errors = launch("my_study.py", *flags, "--output_dir=results/suite").communicate()
    assert "Recall: each method minus SVM" in printed, errors
    monkeypatch.chdir(tmp_path)
    exec(analysis, {})
    auc = pd.read_csv("results/suite/results.csv").groupby(["dataset", "method"])["roc_auc"].mean()
    assert f"glass4 & {auc['glass4', 'svc']:.3f} &" in capsys.readouterr().out
    assert (tmp_path / "paper" / "ranks.pdf").exists()


def test_the_manuals_examples_run(smoke, tmp_path, monkeypatch):
    config, plug_in, script, table = blocks()[2:]
    names = {}
    exec(plug_in + script + table, names)
    assert not names["results"].frame["failed"].any()
    assert "Data set & {$k$-NN} & logreg" in names["table"].latex()

    (tmp_path / "mine.py").write_text(plug_in)
    (tmp_path / "settings.py").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    flags = "--methods=mine:knn", "--dataset=glass5", "--workers=0"
    status, printed, _ = smoke("reproduce", f"--config={tmp_path / 'settings.py'}", *flags)
    assert status == 0
    assert "over 10 stratified half splits" in printed
    assert "k-NN measured" in printed
