"""`ucml fit`, `adjust`, `predict` and `evaluate`, on tables small enough to share one program."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError, cli, estimators, report
from ucml_jax.data._read import header, source


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, rare = np.random.default_rng(0), np.arange(200) % 10 == 3
    table = pd.DataFrame(
        {
            "id": [f"{row:03}" for row in range(200)],
            "size": (random.normal(size=200) + 6 * rare).round(3),
            "visits": random.integers(9, size=200),
            "colour": random.choice(["red", "blue", ""], 200),
            "label": np.where(rare, "bad", "good"),
        }
    )
    table.to_csv("train.csv", index=False)
    return table


@pytest.fixture
def ucml(capsys):
    def run(command, status=0):
        assert cli.main(command.split()) == status
        captured = capsys.readouterr()
        if status:
            assert captured.err.splitlines()[-1].startswith("error: ")
        return " ".join((captured.err if status else captured.out).split())

    return run


@pytest.fixture
def fitted(table, ucml):
    return ucml("fit train.csv --target=label --model=m --method=ematmhks --folds=2")


def predictions():
    return pd.read_csv("out.csv", dtype={"id": str, "visits": str})


def test_fit_prints_counts_and_predict_keeps_rows_and_ids(table, fitted, ucml):
    assert "Positive 'bad': 20 rows (10.0%)" in fitted
    assert "Caught 20 Missed 0 False alarms 0 Rightly passed 180" in fitted
    assert "chosen on these same scores" in fitted
    new = table.drop(columns="label").iloc[::-1, ::-1].astype(object)
    new.iloc[0, :3] = None
    new.to_csv("new.csv", index=False)
    assert "Wrote 200 rows" in ucml("predict new.csv --model=m --output=out.csv --keep=ID,visits")
    out = predictions()
    assert list(out.columns) == ["id", "visits", "prediction", "probability"]
    assert list(out["id"]) == list(table["id"][::-1])
    assert list(out["visits"][1:]) == list(table["visits"][-2::-1].astype(str))
    assert list(out["prediction"]) == list(table["label"][::-1])
    assert list(out["probability"]) == pytest.approx(estimators.load("m").predict_proba(new)[:, 0])


def test_chunks_give_the_same_predictions(table, fitted, ucml, monkeypatch):
    table.loc[150, "colour"] = "green"
    table.reindex([*range(100), -1, *range(100, 200)]).to_csv("new.csv", index=False)
    totals = f"Total,{table['size'].sum()},{table['visits'].sum()},any,any\n"
    Path("totals.csv").write_text(Path("train.csv").read_text() + totals)
    command, outputs = "predict new.csv --model=m --output=out.csv --reasons=2 --keep=id", []
    for head, cells in ((1000, 10**6), (5, 250)):
        monkeypatch.setattr(header, "HEAD_ROWS", head)
        monkeypatch.setattr(source, "BATCH_CELLS", cells)
        printed = ucml(command)
        assert "Wrote 201 rows" in printed
        assert "1 in 'colour' ('green')" in printed
        assert "Scored 1 row without any value (the first is line 102)" in printed
        assert "line 202: this looks like a totals" in ucml(command.replace("new", "totals"), 2)
        outputs.append(Path("out.csv").read_text())
    assert outputs[0] == outputs[1]
    out = predictions().drop(index=100).reset_index()
    assert list(out["id"]) == list(table["id"])
    assert set(out["reason_1"][table["label"] == "bad"]) == {"size"}


@pytest.mark.parametrize("flag", ["", "--date_format=%d/%m/%Y"])
def test_trainings_spellings_of_numbers_and_dates_apply_to_later_files(table, ucml, flag):
    table["visits"] = 1000 + 111 * table["visits"]
    table["day"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(200) // 8, "D")
    table = table.drop(columns="colour")
    local = table.assign(visits=table["visits"].map("{:,}".format).str.replace(",", "."))
    style = {"index": False, "sep": "\t", "decimal": ",", "date_format": "%d/%m/%Y"}
    local.to_csv("train.csv", **style)
    ucml(f"fit train.csv --target=label --model=m --method=ematmhks --folds=2 --thousands=. {flag}")
    expected = estimators.load("m").predict_proba(table[:90])[:, 0]

    local[:90].to_csv("new.csv", **style)  # No day is past the 12th.
    ucml("predict new.csv --model=m --output=out.csv --keep=visits,day")
    assert list(predictions()["probability"]) == pytest.approx(expected)
    assert predictions().iloc[0, :2].tolist() == [local["visits"][0], "01/03/2024"]
    assert "Caught 9 Missed 0 False alarms 0" in ucml("evaluate new.csv --model=m")

    table[:90].to_csv("new.csv", index=False, date_format="%m/%d/%Y")
    ucml("predict new.csv --model=m --output=out.csv --decimal=. --date_format=%m/%d/%Y")
    assert list(predictions()["probability"]) == pytest.approx(expected)


def test_an_empty_column_is_refused_unless_training_had_gaps_in_it(table, fitted, ucml):
    for command in ("predict new.csv --model=m --output=out.csv", "evaluate new.csv --model=m"):
        table.assign(size=None).rename(columns=str.upper).to_csv("new.csv", index=False)
        assert "empty in all 200 rows: 'size'" in ucml(command, status=2)
        table.assign(colour=None).to_csv("new.csv", index=False)
        assert "empty in every row: 'colour'." in ucml(command)
        assert "empty in every row" not in ucml(command.replace("new", "train"))


def test_only_an_earlier_output_of_the_same_kind_is_replaced(table, fitted, ucml):
    table.to_csv("new.csv", index=False)
    commands = {
        "m": "fit new.csv --target=label --method=ematmhks --folds=2 --model=",
        "n": "adjust --model=half --output=",
        "out.csv": "predict new.csv --model=half --keep=id --reasons=1 --output=",
        "page.html": "evaluate new.csv --model=half --output=",
    }
    ucml("adjust --model=m --output=half")
    for output, command in commands.items():
        Path(output).write_text("")
        for _ in range(2):
            ucml(command + output)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for output, command in commands.items():
        for other in ("train.csv", "page.html" if output != "page.html" else "m"):
            assert "is not an earlier" in ucml(command + other, status=2)
    with pytest.raises(InputError, match="not an earlier predictions file"):
        estimators.predict_file(estimators.load("m"), "new.csv", "train.csv")
    with pytest.raises(InputError, match="not an earlier model file"):
        estimators.save(estimators.load("m"), "train.csv")
    with pytest.raises(InputError, match="not an earlier report file"):
        report.write_html(report.evaluate_file(estimators.load("m"), "new.csv"), "m")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_target_out_of_reach_keeps_the_fit_for_adjust(table, ucml):
    table.assign(size=np.random.default_rng(0).normal(size=200) + (table["label"] == "bad")).to_csv(
        "train.csv", index=False
    )
    fit = "fit train.csv --target=label --model=m --method=ematmhks --folds=2 --drop=colour"
    assert "saved to m.fallback" in ucml(f"{fit} --threshold=precision=70%", status=2)
    assert not Path("m").exists()
    assert estimators.load("m.fallback").fitted_.recipe["drop"] == ["colour"]
    assert "Caught 10 Missed 10" in ucml(
        "adjust --model=m.fallback --output=m --threshold=recall=50% --confidence=none"
    )
    ucml("adjust --model=m --confidence=90%")
    model = estimators.load("m")
    assert (model.threshold, model.confidence) == ("recall=50%", 0.9)
    assert (model.predict(pd.read_csv("train.csv")) == "bad")[table["label"] == "bad"].sum() > 10


def test_of_two_classes_of_similar_size_one_is_positive(table, ucml):
    table.assign(label=(np.arange(200) < 101) * 1).to_csv("train.csv", index=False)
    assert "The positive class is '1'" in ucml("inspect train.csv --target=label")
    ucml("fit train.csv --target=label --model=m --method=ematmhks --folds=2 --prevalence=5%")
    model = estimators.load("m")
    assert (model.classes_.tolist(), model.pos_label_) == ([0, 1], 1)


def test_trainings_spellings_of_a_gap_apply_to_later_files(table, ucml):
    table.loc[::9, "size"] = -999
    table.to_csv("train.csv", index=False)
    ucml(
        "fit train.csv --target=label --model=m --method=ucml --keep_rows --folds=2 --missing=-999"
    )
    ucml("predict train.csv --model=m --output=out.csv")
    expected = estimators.load("m").predict_proba(table.replace(-999, np.nan))[:, 0]
    assert list(predictions()["probability"]) == pytest.approx(expected)


def test_adjust_changes_the_threshold_and_prevalence_without_the_data(fitted, ucml):
    Path("train.csv").unlink()
    before = Path("m").read_bytes()
    half = "--threshold=recall=50% --confidence=none"
    assert ucml("adjust --model=m") in fitted
    assert "Caught 10 Missed 10" in ucml(f"adjust --model=m {half} --output=half")
    assert Path("m").read_bytes() == before
    assert "Rows flagged at 1.0% prevalence 0.50%" in ucml("adjust --model=half --prevalence=1%")
    assert estimators.load("half").prevalence == 0.01
    assert "shifted" not in ucml("adjust --model=half --prevalence=training")


def test_groups_time_params_and_fallbacks_are_shown(table, ucml):
    table.assign(day=np.arange(200) // 4, shop=np.arange(200) // 10).to_csv(
        "train.csv", index=False
    )
    fit = "fit train.csv --target=label --model=m --method=ematmhks --folds=3"
    assert "3 stratified folds of whole groups" in ucml(f"{fit} --groups=shop --drop=day")
    assert "folds in time order" in ucml(f"{fit} --time=day --drop=shop")
    assert "day" not in estimators.load("m").feature_names_in_
    printed = ucml(f"{fit} --param=max_steps=1 --positive=good")
    assert "EMatMHKSClassifier(max_steps=1)" in printed
    assert "Status max_steps" in printed
    assert "Positive 'good'" in printed


def test_three_classes_together_or_one_against_the_rest(table, ucml):
    odd = np.arange(200) % 10 == 5
    table = table.assign(label=table["label"].mask(odd, "=odd"), visits=table["visits"] + 30 * odd)
    table.to_csv("train.csv", index=False)
    fit = "fit train.csv --target=label --model=m --method=ematmhks --folds=2"
    assert "=odd 20 0 0 180" in ucml(fit)
    ucml("predict train.csv --model=m --output=out.csv --reasons=1")
    out = predictions()
    assert list(out["prediction"]) == list(table["label"].replace("=odd", "'=odd"))
    assert list(out["probability"]) == list(out.filter(like="probability_").max(axis=1))
    assert set(out["reason_1"][odd]) == {"visits"}
    assert "are 'bad'" in ucml("evaluate train.csv --model=m --positive=BAD")

    assert "Finding 'bad' against 'good', '=odd'" in ucml(f"{fit} --positive=bad")
    assert list(estimators.load("m").classes_) == ["bad", "not bad"]
    assert "Caught 20 Missed 0 False alarms 0" in ucml("evaluate train.csv --model=m")


def test_a_model_from_python_serves_the_command(table, ucml):
    y = (table["label"] == "bad").astype(int)
    model = estimators.EMatMHKSClassifier(cv=2).fit(table[["size", "visits"]].to_numpy(), y)
    estimators.save(model, "m")
    new = table[["size", "id", "visits"]].assign(visits=[9999, *table["visits"][1:]])
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    ucml("predict new.csv --model=m --output=out.csv --keep=id --missing=9999")
    expected = model.predict_proba([[table["size"][0], np.nan]])[0, 1]
    assert predictions()["probability"][0] == pytest.approx(expected)
    assert list(predictions()["prediction"]) == list(y)
    table[["size", "visits"]].assign(y=y * 1.0).to_csv("new.csv", index=False)
    assert "Caught 20 Missed 0" in ucml("evaluate new.csv --model=m --target=y")


def test_evaluate_knows_the_training_rows_and_other_spellings(table, fitted, ucml):
    assert "look like the training rows" in ucml("evaluate train.csv --model=m")
    table[:100].assign(label=table["label"].str.upper()).to_csv("new.csv", index=False)
    printed = ucml("evaluate new.csv --model=m")
    assert "Caught 10 Missed 0" in printed
    assert "training rows" not in printed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv --target=label", "--model=FILE is missing"),
        ("fit train.csv --target=label --model=train.csv", "would overwrite an input"),
        ("fit train.csv --target=label --model=.", "not a regular file"),
        ("fit train.csv --target=label --model=train.csv/m", "cannot be written in"),
        ("fit train.csv --target=lable --model=m", "Choose from: id, size"),
        (
            "fit train.csv --target=label --model=m --method=svm",
            "Choose from: auto, ucml, ematmhks",
        ),
        ("fit train.csv --target=label --model=m --threshold=recall=90", "recall=20%"),
        ("fit train.csv --target=label --model=m --param=c=1", "Unknown --param 'c'"),
        ("fit train.csv --target=label --model=m --param=effort=big", "Unknown effort"),
        ("fit train.csv --target=label --model=m --prevalence=5", "such as 0.02 or 2%"),
        ("fit train.csv --target=label --model=m --method=ucml", "--keep_rows"),
        ("fit train.csv --target=label --model=m --folds=1", "from 2 to 100, or rows"),
        ("fit train.csv --target=label --model=m --confidence=90", "--confidence cannot be"),
        ("predict train.csv --model=train.csv --output=out.csv", "not a ucml_jax model"),
        ("predict train.csv --model=m --output=m", "would overwrite an input"),
        ("predict train.csv --model=m --output=out.xlsx", "Use .csv"),
        ("predict train.csv --model=m --output=out.csv --keep=name", "Unknown --keep column"),
        ("predict short.csv --model=m --output=out.csv", "missing: 'size'"),
        ("predict wrong.csv --model=m --output=out.csv", "line 201"),
        ("evaluate short.csv --model=m --target=colour", "missing: 'size', 'colour'"),
        ("evaluate train.csv --model=m --target=id", "limit on classes"),
        ("evaluate typo.csv --model=m --output=out.html", "'bda' are not among the model's"),
        ("evaluate train.csv --model=m --positive=good", "It finds 'bad'"),
        ("adjust --model=m --threshold=2", "between 0 and 1"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(table, fitted, ucml, command, message):
    table.drop(columns="size").to_csv("short.csv", index=False)
    table.assign(size=[*table["size"][:-1], "12 kg"]).to_csv("wrong.csv", index=False)
    table.replace("bad", "bda").to_csv("typo.csv", index=False)
    Path("out.csv").write_text("prediction,probability\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in ucml(command, status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_and_choose_threshold_load_nothing_heavy():
    code = """
import sys
from ucml_jax import cli
assert not any(cli.main([name, "--help"]) for name in ("fit", "predict", "evaluate", "adjust"))
assert "pandas" not in sys.modules
from ucml_jax.estimators import choose_threshold
assert not {"jax", "sklearn"} & set(sys.modules)
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert all(word in result.stdout for word in ("--groups", "--reasons", "--cost", "budget=2%"))
