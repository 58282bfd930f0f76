import itertools
import json
import re
import runpy
import zipfile

import numpy as np
import pandas as pd
import pytest
from absl import flags

from ucml_jax import data, study
from ucml_jax._runtime.command_line import own_flags
from ucml_jax.cli import main
from ucml_jax.cli._command import experiments

RECORD, ESTIMATOR = "tests.study.plug_ins:centroid_record", "tests.study.plug_ins:tuned_centroids"
COLUMNS = (
    "dataset,method,split,tp,fp,fn,tn,precision,recall,f1,f2,balanced_precision,balanced_f1,"
    "balanced_f2,gmean,roc_auc,average_precision,params,status"
)


def names_in(binary):
    try:
        return runpy.run_path(str(experiments()[binary]))
    finally:
        flags.FLAGS.remove_flag_values(own_flags(flags.FLAGS))


def figures(folder):
    names = {path.name for path in (folder / "figures").iterdir()}
    return {name[:-4] for name in names if {name[:-3] + "png", name[:-3] + "pdf"} <= names}


@pytest.fixture
def table(tmp_path):
    """A user's file, in which only a curved boundary finds the faults."""
    x = np.random.default_rng(0).normal(size=(400, 2))
    label = np.where(np.hypot(*x.T) < 0.55, "fault", "ok")
    columns = {"a": x[:, 0], "b": x[:, 1], "site": np.arange(400) // 8, "state": label}
    pd.DataFrame(columns).to_csv(tmp_path / "pc1.csv", index=False, sep=";", decimal=",")
    return tmp_path / "pc1.csv"


@pytest.mark.slow
def test_reproduce(smoke, tmp_path):
    status, printed, progress = smoke("reproduce")
    assert status == 0
    first = (tmp_path / "results.csv").read_text()
    assert first.splitlines()[0] == COLUMNS
    ours = pd.read_csv(tmp_path / "results.csv").query("method == 'ucml'")
    assert ours["roc_auc"].min() > 0.7
    assert f"UCML balanced {ours['balanced_precision'].mean():.3f} ±" in printed
    assert "UCML paper, Table 5 0.81 ± 0.02 0.89 ± 0.04 0.86 ± 0.03" in printed
    assert "each method minus UCML" in printed
    assert "[4/4]" in progress
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["data"] == {"glass5": data.load("glass5").sha256}
    timings = pd.read_csv(tmp_path / "timings.csv")
    assert (timings["compile_seconds"] <= timings["seconds"]).all()

    smoke("reproduce", "--fresh", "--methods=ucml,logreg")
    assert (tmp_path / "results.csv").read_text() == first
    assert "0 cells to compute" in smoke("reproduce", "--metrics=mcc")[2]
    assert pd.read_csv(tmp_path / "results.csv")["mcc"].notna().all()


@pytest.mark.slow
def test_ablation(smoke, tmp_path):
    status, printed, _ = smoke("ablation")
    assert status == 0
    assert "F1 in the paper 0.83 0.86" in printed
    correlations = pd.read_csv(tmp_path / "correlations.csv")
    kept, dropped = correlations["with_constraint"], correlations["without_constraint"]
    assert pd.concat([kept, dropped]).between(0, 1).all()
    assert (kept != dropped).all()


@pytest.mark.slow
def test_sigma(smoke, tmp_path):
    assert smoke("sigma")[0] == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results["sigma2_scale"]) == [2.0**power for power in range(-3, 4)] * 2
    assert figures(tmp_path) == {"sigma_glass5_ucml"}


@pytest.mark.slow
def test_sweep_with_an_added_axis(smoke, tmp_path):
    status, printed, _ = smoke("sweep", "--grid=rho=0.5,0.99", "--metrics=roc_auc")
    assert status == 0
    means = pd.read_csv(tmp_path / "results.csv").groupby(["c", "rho"])["roc_auc"].mean()
    assert list(means.index) == [(1, 0.5), (1, 0.99), (10, 0.5), (10, 0.99)]
    assert f"MHKS c={means.idxmax()[0]}," in printed
    assert figures(tmp_path) == {"sweep_glass5_mhks"}


@pytest.mark.slow
def test_a_failed_setting_shows_in_a_sweep_and_is_not_the_best(smoke):
    status, printed, _ = smoke("sweep", f"--methods={RECORD}", "--grid=shift=-200,0")
    assert status == 0
    assert "-200 undefined (0 of 2)" in printed
    assert "shift=0 " in printed
    assert "non_finite 2 no" in printed


def test_imbalance_ratio(smoke, tmp_path):
    assert smoke("imbalance_ratio")[0] == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results["ratio"]) == [1] * 4 + [8] * 4
    assert (results["fp"] + results["tn"]).nunique() == 1
    assert figures(tmp_path) == {"ratio_glass5"}


@pytest.mark.slow
def test_suite(smoke, tmp_path):
    status, printed, _ = smoke("suite")
    assert status == 0
    results = pd.read_csv(tmp_path / "results.csv")
    means = results.pivot_table("average_precision", "dataset", "method")
    assert f"SVM {means.rank(axis=1, ascending=False)['svc'].mean():.2f}" in printed
    assert "Friedman" in printed
    for_paper = (tmp_path / "tables/comparison_average_precision.tex").read_text()
    assert all(rf"\textbf{{{best:.3f} $\pm$" in for_paper for best in means.max(axis=1))
    assert figures(tmp_path) == {"ranks_average_precision", "bayesian_average_precision"}
    by_family = pd.read_csv(tmp_path / "tables/families_average_precision.csv", index_col=0)
    ranks = means.rank(axis=1, ascending=False)["svc"]
    glass = ranks[["glass4", "glass5"]].mean()
    expected = [ranks["ecoli4"], glass, (glass + ranks["ecoli4"]) / 2]
    assert list(by_family.loc["SVM"]) == pytest.approx(expected, abs=0.051)
    losses = pd.read_csv(tmp_path / "tables/losses_average_precision.csv")
    assert set(losses["Data set"]) == set(means.index[means["logreg"] < means.max(axis=1)])
    tuned = pd.read_csv(tmp_path / "tables/calibrated.csv", index_col=0).loc["SVM", "Brier"]
    assert tuned == pytest.approx(results.query("method == 'svc'")["brier"].mean(), abs=1e-4)


@pytest.mark.slow
def test_parts_scores_the_blend_that_a_study_scores(smoke, tmp_path):
    grouped = "--keep_duplicates_together"  # So the inner folds are the study's.
    status, printed, _ = smoke("parts", grouped)
    parts = pd.read_csv(tmp_path / "results.csv").set_index("method")["roc_auc"]
    assert status == 0
    assert "plain mean" in printed
    assert list(parts["kernels without learned"]) != list(parts["kernels alone"])
    settings = "--grid=n_landmarks=32", grouped, "--dataset=glass5,glass4", "--seed=1"
    assert smoke("suite", "--methods=auto_small", *settings)[0] == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(parts["all members"]) == pytest.approx(list(results["roc_auc"]))
    assert list(results["brier"]) == pytest.approx(list(results["own_brier"]), abs=1e-4)


def test_a_failing_method_is_never_ranked(smoke):
    status, printed, progress = smoke("suite", "--methods=logreg,tests.study.plug_ins:Awkward")
    assert status == 0
    assert "2 FAILED" in progress
    assert "not ranked" in printed
    assert "Awkward error 6 no" in printed
    assert "RuntimeError: no luck" in printed


@pytest.mark.slow
def test_compare_sets_a_leading_baseline_against_ours(smoke, table, tmp_path, monkeypatch):
    monkeypatch.setattr("ucml_jax.study.methods.OWN_METHODS", {"logreg": None})
    reading = "--target=state", "--groups=site", "--tune_threshold=f1", "--num_splits=4"
    status, printed, _ = smoke("compare", table, "--calibrate", *reading)
    assert status == 0
    assert re.search(r"4 folds of repeated grouped \d-fold cross-validation", printed)
    assert re.search(r"pc1: (a baseline, SVM, wins|there is no clear winner)\.", printed)
    results = pd.read_csv(tmp_path / "results.csv")
    assert results["params"].str.contains("threshold").all()
    assert list(results["tuned_f1"]) == list(results["f1"])
    assert figures(tmp_path) == {"scores_pc1"}


@pytest.mark.slow
@pytest.mark.parametrize("has_svc", [False, True])
def test_compare_leaves_svc_out_of_a_large_table_unless_it_is_named(
    smoke, tmp_path, monkeypatch, write_config, has_svc
):
    y = np.arange(20_001) % 10 == 0
    pd.DataFrame({"a": np.arange(len(y)) % 7 + 20.0 * y, "y": y}).to_csv(
        tmp_path / "t.csv", index=False
    )
    monkeypatch.setattr(
        "ucml_jax.study.load_methods", lambda _: study.contenders(["logreg", "svc"]), raising=False
    )
    named = ["--methods=logreg,svc"] * has_svc
    config = write_config(workers=0, num_splits=1)
    status, printed, _ = smoke("compare", tmp_path / "t.csv", "--target=y", config, *named)
    assert status == 0
    assert ("svc" in set(pd.read_csv(tmp_path / "results.csv")["method"])) == has_svc
    assert ("svc is left out, since it is very slow above 20,000 rows" in printed) != has_svc


@pytest.fixture
def keel_folder(tmp_path):
    """Three supplied folds of 90 rows."""
    folder, random = tmp_path / "toy-3-fold", np.random.default_rng(0)
    rows = [
        f"{random.normal() + (i % 5 == 0):.4f}, {'negative' if i % 5 else 'positive'}"
        for i in range(90)
    ]
    head = ["@relation toy", "@attribute a real", "@attribute Class {positive, negative}", "@data"]
    folder.mkdir()
    for fold in range(3):
        for part, is_test in {"tra": False, "tst": True}.items():
            kept = [row for i, row in enumerate(rows) if (i % 3 == fold) == is_test]
            (folder / f"toy-3-{fold + 1}{part}.dat").write_text("\n".join(head + kept))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "scheme", "tested"),
    [([], "3 supplied folds", 30), (["--validation=halves"], "2 stratified half splits", 45)],
)
def test_keel_folds_are_kept_unless_validation_is_given(
    smoke, keel_folder, tmp_path, given, scheme, tested
):
    assert smoke("suite", f"--dataset={keel_folder},glass5", "--methods=logreg,svc", *given)[0] == 0
    results = pd.read_csv(tmp_path / "results.csv").query("dataset != 'glass5'")
    assert set(results[["tp", "fp", "fn", "tn"]].sum(axis=1)) == {tested}
    tables = [" ".join(path.read_text().split()) for path in (tmp_path / "tables").glob("*.txt")]
    assert len(tables) > 5
    assert all(scheme in table for table in tables)


def test_a_zip_of_keel_folds_is_a_list_of_data_sets(smoke, keel_folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "sets.zip", "w") as archive:
        for name, path in itertools.product(["a", "b"], keel_folder.iterdir()):
            archive.write(path, f"{name}-3-fold/{path.name.replace('toy', name)}")
    sources = f"--dataset={tmp_path / 'sets.zip'},{keel_folder}"
    assert smoke("suite", sources, "--methods=logreg,svc")[0] == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert results.groupby("dataset").size().to_dict() == {"a": 6, "b": 6, "toy": 6}


def test_notices_of_the_splits_are_printed(smoke):
    _, _, errors = smoke("compare", "glass5", "--methods=logreg", "--folds=10", "--num_splits=10")
    assert "note: glass5: The rare class allows only 9 folds, not 10." in errors


@pytest.mark.parametrize("name", ["results.csv", "timings.csv", "tables/problems.csv"])
def test_a_study_never_overwrites_its_input(smoke, table, tmp_path, name):
    (tmp_path / "tables").mkdir()
    before, path = table.read_bytes(), table.rename(tmp_path / name)
    status, _, errors = smoke("compare", path, "--target=state")
    assert (status, path.read_bytes()) == (2, before)
    assert "would overwrite an input" in errors


@pytest.mark.parametrize(
    "command", ["reproduce --methods=ucml", "sweep --methods=ucml", "ablation --methods=logreg"]
)
def test_a_jax_method_is_refused_when_the_positive_class_is_the_larger(smoke, table, command):
    reading = f"--dataset={table}", "--target=state", "--positive=ok"
    status, _, errors = smoke(*command.split(), *reading)
    assert status == 2
    assert "'ok' is the larger one, but it must be the smaller for ucml." in errors


def test_grids_may_name_methods_that_are_not_run_but_not_misspelt_ones(smoke, write_config):
    grids = {"svc": {"C": [1]}, "ucml": {"ridge": [1]}, "logregg": {"C": [1]}}
    status, _, errors = smoke("reproduce", write_config(grids=grids), "--methods=logreg")
    assert status == 2
    assert "Unknown method in grids 'logregg'" in errors


def test_a_users_file_is_not_set_beside_the_paper(smoke, table):
    arguments = f"--dataset={table}", "--target=state", "--drop=site", "--methods=jia"
    status, printed, _ = smoke("reproduce", *arguments, "--grid=estimator__weight_decay=0.01")
    assert status == 0
    assert "(stand-in) measured" in printed
    assert "paper, Table" not in printed


def test_a_config_changes_defaults_and_flags_override_it(smoke, write_config, tmp_path):
    mine = write_config(num_splits=3, seed=5, workers=0, reproduce={"methods": (ESTIMATOR,)})
    assert smoke("reproduce", mine, "--seed=6")[0] == 0
    config = json.loads((tmp_path / "manifest.json").read_text())["config"]
    assert (config["num_splits"], config["seed"], config["methods"]) == (3, 6, [ESTIMATOR])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reproduce --dataset=abalone91", "abalone19"),
        ("reproduce --dataset=", "No data set"),
        ("reproduce --methods=", "No method"),
        ("reproduce --num_splits=0", "num_splits must be from 1"),
        ("reproduce --seed=-1", "seed must be from 0"),
        ("reproduce --metrics=auc", "roc_auc"),
        ("reproduce --tune_threshold=best", "gmean"),
        ("reproduce --reference=svc", "Choose from: ucml, logreg"),
        ("reproduce --timeout=5", "needs worker processes"),
        ("reproduce --config=absent.py", "no config"),
        ("reproduce --grid=svc.C=1", "Choose from: ucml, logreg"),
        ("reproduce --methods=logreg --grid=C=-1", "Every cell failed"),
        ("sweep --grid=gamma=1,2", "Unknown parameter 'gamma'. Choose from: c,"),
        ("sweep --grid=c=1,-2", "c must be positive"),
        ("sweep --grid=c", "Write it like"),
        ("sweep --methods=logreg", "needs a JAX method"),
        ("sweep --methods=hk", "has no grid"),
        ("sigma --methods=mhks", "Use ucml sweep"),
        ("imbalance_ratio --ratios=0.5", "whole numbers"),
        ("imbalance_ratio --ratios=64", "up to 20:1"),
    ],
)
def test_a_mistake_gets_one_line(smoke, arguments, message):
    status, printed, errors = smoke(*arguments.split())
    assert (status, printed) == (2, "")
    assert errors.splitlines()[-1].startswith("error:")
    assert message in errors.splitlines()[-1]


@pytest.mark.parametrize("name", sorted(experiments().keys() - {"benchmark"}))
def test_help_lists_the_flags(name, capsys):
    assert main([name, "--help"]) == 0
    listing = capsys.readouterr().out
    assert all(f"--{flag}" in listing for flag in ("output_dir", "seed", "methods", "num_splits"))


@pytest.mark.parametrize(
    ("rival", "expected"),
    [
        ([0.9, 0.91, 0.9, 0.92], "a baseline, SVM, wins.*is significant"),
        ([0.9, 0.2, 0.9, 0.4], "^there is no clear winner.*could be chance"),
        ([0.9, 0.1, 0.9, 0.104], r"^there is no clear winner.*0.501 for SVM, against 0.500"),
        ([0.1, 0.11, 0.1, 0.12], "UCML wins"),
        ([0.5, 0.5, 0.5, 0.5], "tie"),
        ([0.9, 0.9, 0.9, np.nan], "Not counted, for failed .*: SVM"),
    ],
)
def test_the_verdict_is_plain(rival, expected):
    verdict = names_in("compare")["verdict"]
    frame = pd.DataFrame({"name": ["ucml"] * 4 + ["svc"] * 4, "f1": [0.5] * 4 + rival})
    frame = frame.assign(dataset="blobs", split=[0, 1, 2, 3] * 2, failed=frame["f1"].isna())
    sentence = verdict(frame.assign(method=["UCML"] * 4 + ["SVM"] * 4), "f1", 1.0)
    assert pd.Series([sentence]).str.contains(expected).all()


def test_rv_is_the_squared_correlation_and_ignores_rotation_and_scale():
    mean_rv = names_in("ablation")["mean_rv"]
    random = np.random.default_rng(0)
    single = random.normal(size=(50, 2, 1)) + random.normal(size=(50, 1, 1))
    assert mean_rv(single) == pytest.approx(np.corrcoef(single[..., 0].T)[0, 1] ** 2)
    x, rotation = random.normal(size=(50, 3)), np.linalg.qr(random.normal(size=(3, 3)))[0]
    assert mean_rv(np.stack([x, 7 * x @ rotation], axis=1)) == pytest.approx(1)


def test_a_search_states_its_spaces_and_tunes_by_the_first_metric(smoke, tmp_path):
    arguments = "compare", "glass4", "--search=3", "--metrics=roc_auc,log_loss"
    status, printed, _ = smoke(*arguments)
    assert status == 0
    assert "SVM gamma log_uniform(0.0001, 3)" in printed
    assert set(pd.read_csv(tmp_path / "timings.csv")["fits"]) == {3 * 2 + 2 + 1}
    assert pd.read_csv(tmp_path / "results.csv")["log_loss"].notna().all()
    assert "0 cells to compute" in smoke(*arguments, "--criterion=roc_auc")[2]
    assert "4 cells to compute" in smoke(*arguments, "--criterion=balanced_f1")[2]


def test_pixels_in_a_table_give_what_an_array_of_patterns_does(smoke, tmp_path):
    y = np.arange(100) % 5 == 0
    x = np.random.default_rng(0).integers(9, size=(100, 2, 3)) * [1, 5, 25] + 3 * y[:, None, None]
    np.savez(tmp_path / "images.npz", x=x, y=y)
    table = pd.DataFrame(x.reshape(100, 6)).add_prefix("p").assign(y=y)
    table.to_csv(tmp_path / "images.csv", index=False)

    def results(name, *flags):
        assert smoke("compare", tmp_path / name, "--methods=svc", *flags)[0] == 0
        return (tmp_path / "results.csv").read_text()

    as_patterns = results("images.csv", "--target=y", "--pattern_shape=2x3")
    assert results("images.npz") == as_patterns != results("images.csv", "--target=y")
    errors = smoke("compare", tmp_path / "images.csv", "--target=y", "--pattern_shape=3x3")[2]
    assert "Patterns of 3x3 need 9 columns" in errors


def test_data_with_a_time_is_split_by_it_and_may_drop_rows_without_one(smoke, table, tmp_path):
    frame = pd.read_csv(table, sep=";", decimal=",")
    frame.assign(site=frame["site"].where(frame.index > 4)).to_csv(table, index=False)
    reading = f"--dataset={table}", "--target=state", "--time=site", "--methods=logreg,svc"
    assert "--drop_missing_time" in smoke("suite", *reading)[2]
    status, printed, _ = smoke("suite", *reading, "--drop_missing_time")
    assert status == 0
    assert "2 time-ordered splits" in printed
