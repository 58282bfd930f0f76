"""The experiments as a researcher uses them: copied, edited, and beside their own code."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from absl import flags

from ucml_jax.cli import _command, main

ROOT = Path(__file__).parents[2]


def finished(process):
    printed, errors = process.communicate(timeout=300)
    return process.returncode, printed, errors


@pytest.mark.slow
def test_a_copied_binary_runs_elsewhere_and_reports_mistakes_in_a_line(launch, smoke, tmp_path):
    shutil.copy(ROOT / "experiments" / "reproduce.py", tmp_path / "my_study.py")
    arguments = "my_study.py", "--config=smoke", "--methods=logreg"
    status, printed, errors = finished(launch(*arguments, "--output_dir=mine"))
    assert status == 0, errors
    assert "Logistic regression  measured" in printed
    assert [line.split()[0] for line in errors.splitlines()] == ["2", "[2/2]", "Took"]  # No logs.
    smoke("reproduce", "--methods=logreg")
    assert (tmp_path / "mine/results.csv").read_text() == (tmp_path / "results.csv").read_text()
    for mistake in ("--no_such_flag", "--dataset=abalone91"):
        status, _, errors = finished(launch(*arguments, mistake))
        assert (status, errors[:6], errors.count("\n")) == (2, "error:", 1)


@pytest.mark.slow
def test_an_edit_to_the_h_weights_changes_the_next_runs_numbers(launch, tmp_path):
    for name in (
        "ucml_jax",
        "configs",
        "experiments",
    ):  # The current folder comes first on `sys.path`.
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))

    def reproduce():
        arguments = "-m", "experiments.reproduce", "--config=smoke", "--output_dir=out"
        status, _, errors = finished(launch(*arguments))
        assert status == 0, errors
        return pd.read_csv(tmp_path / "out/results.csv").set_index("method")["roc_auc"], errors

    before, _ = reproduce()
    assert "0 cells to compute, 4 found" in reproduce()[1]
    with (tmp_path / "ucml_jax/ucml/_matrices.py").open("a") as source:
        source.write("\ndef one_minus_alpha(squared, sigma2):\n    return squared**3 / sigma2\n")
    after, errors = reproduce()
    assert "2 cells to compute, 2 found" in errors
    assert "Recomputing ucml, since 'ucml_jax.ucml._matrices' changed." in errors
    assert list(after["ucml"]) != list(before["ucml"])
    assert list(after["logreg"]) == list(before["logreg"])


def test_a_users_own_experiments_folder_works_beside_ours(launch, tmp_path):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "mine.py").write_text("print('my own')")
    assert finished(launch("-m", "experiments.mine"))[:2] == (0, "my own\n")
    assert "--num_splits" in finished(launch("-m", "experiments.reproduce", "--help"))[1]


def test_a_new_experiment_is_one_binary_and_one_config(smoke, tmp_path, monkeypatch, capsys):
    for name in ("experiments", "configs"):
        shutil.copytree(ROOT / name, tmp_path / name)
        source = (ROOT / name / "reproduce.py").read_text("utf-8").replace('"ucml"', '"svc"')
        (tmp_path / name / "mine.py").write_text(source.replace("reproduce", "mine"), "utf-8")
    for module in ("cli._command", "study.flags"):
        monkeypatch.setattr(f"ucml_jax.{module}.bundled_folder", tmp_path.joinpath)
    assert main(["--help"]) == 0
    assert "  mine " in capsys.readouterr().out
    assert "SVM measured" in smoke("mine", "--dataset=glass5")[1]


def test_the_example_experiment_reports_the_gain_in_its_results(smoke, tmp_path, monkeypatch):
    example = {"weighting": ROOT / "examples" / "own_experiment.py"}
    monkeypatch.setattr(_command, "experiments", lambda: example)
    assert smoke("weighting", "--strengths=0.5")[0] == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert set(results["params"]) == {'{"C": 0.5}'}
    means = results.pivot_table("gmean", "dataset", "method", sort=False)
    gain = pd.read_csv(tmp_path / "tables/gain.csv")["gain"]
    assert list(gain) == pytest.approx(list(means["weighted"] - means["plain"]), abs=1e-3)
    assert gain.mean() > 0


def test_the_command_leaves_its_callers_flags_and_arguments_alone(capsys):
    arguments = list(sys.argv)
    flags.DEFINE_string("seed", "mine", "The caller's own.", short_name="s")
    try:
        assert [main([name, "--help"]) for name in ("suite", "suite", "benchmark")] == [0] * 3
        assert "The caller's own" not in capsys.readouterr().out
        assert (flags.FLAGS["s"].default, "num_splits" in flags.FLAGS, sys.argv) == (
            "mine",
            False,
            arguments,
        )
    finally:
        flags.FLAGS.remove_flag_values(["seed", "s"])


def test_only_checking_the_flags_runs_nothing(launch, tmp_path):
    assert finished(launch("-m", "experiments.suite", "--only_check_args")) == (0, "", "")
