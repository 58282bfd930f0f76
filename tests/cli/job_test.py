"""`predict` and `evaluate` in a scheduled job: JSON, checks that fail, and rows set aside."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from ucml_jax import cli, estimators
from ucml_jax._base import limits
from ucml_jax.data._read import header, source

PREDICT = "predict new.csv --model=m --output=out.csv"
EVALUATE = "evaluate new.csv --model=m --target=fraud"


def orders(seed, rows=400):
    random = np.random.default_rng(seed)
    fraud = np.arange(rows) % 8 == 3
    days = pd.Timestamp("2024-01-13") + pd.to_timedelta(random.integers(15, size=rows), "D")
    return pd.DataFrame(
        {
            "id": [f"{row:04}" for row in range(rows)],
            "price": random.normal(50 + 12 * fraud, 5).round(2),
            "day": days.strftime("%d/%m/%Y"),
            "gift": random.random(rows) < 0.3,
            "shop": random.choice(["Köln", "web"], rows),
            "fraud": fraud * 1,
        }
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    orders(0).to_csv(folder / "train.csv", index=False)
    model = estimators.EMatMHKSClassifier(threshold="recall=80%", cv=2)
    estimators.save(estimators.fit_file(model, folder / "train.csv", target="fraud"), folder / "m")
    return folder / "m"


@pytest.fixture
def ucml(saved, tmp_path, monkeypatch, capsys):
    """Runs a command on a table, and gives its JSON. One that fails must change no file."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(saved, "m")

    def run(command, table=None, status=0):
        if table is not None:
            table.to_csv("new.csv", index=False)
        before = {path: path.read_bytes() for path in Path().iterdir()}
        capsys.readouterr()
        assert cli.main([*command.split(), "--json"]) == status
        printed = capsys.readouterr()
        record = json.loads(printed.out, parse_constant=pytest.fail)
        assert (
            record["status"]
            == {0: "ok", 2: "refused", 3: "broken_feed", 4: "missed_target"}[status]
        )
        if status:
            assert record["error"] in printed.err.splitlines()[-1]
            assert {path: path.read_bytes() for path in Path().iterdir()} == before
        return record

    return run


def kinds(record):
    return {notice["kind"] for notice in record["notices"]}


def test_json_holds_the_counts_and_figures_of_the_rows(ucml):
    new = orders(1)
    record = ucml(f"{PREDICT} --fail_on=broken_feed", new)
    out = pd.read_csv("out.csv")
    assert (record["output"], record["rows"], record["rejected"]) == ("out.csv", 400, 0)
    assert record["predicted"] == {"1": out["prediction"].sum()}

    record = ucml(f"{EVALUATE} --by=shop --against=m --fail_on=broken_feed,missed_target")
    passed, alarms, missed, caught = metrics.confusion_matrix(new["fraud"], out["prediction"]).flat
    names = "caught", "missed", "false_alarms", "passed"
    assert record["counts"] == dict(zip(names, (caught, missed, alarms, passed), strict=True))
    area = record["metrics"]["roc_auc"]
    assert area["value"] == pytest.approx(metrics.roc_auc_score(new["fraud"], out["probability"]))
    assert area["low"] < area["value"] < area["high"]
    assert record["segments"]["Köln"]["rows"] == (new["shop"] == "Köln").sum()
    assert record["differences"]["recall"]["value"] == 0
    assert ucml(EVALUATE, new[new["fraud"] == 0])["metrics"]["recall"]["value"] is None


@pytest.mark.parametrize("command", [f"{PREDICT} --rejects=bad.csv", f"{EVALUATE} --output=r.html"])
def test_a_broken_feed_fails_on_request_and_leaves_no_file(ucml, command):
    new = orders(1)
    checked = f"{command} --fail_on=broken_feed"
    cents = new.eval("price = price * 100")
    assert "'price' is about 100 times" in ucml(checked, cents, status=3)["error"]
    assert "'shop', " not in ucml(checked, new.drop(columns="shop"), status=3)["error"]
    assert "'gift', 'shop'" in ucml(checked, cents.assign(gift=None, shop=None), status=3)["error"]
    ucml(command, status=2)
    quick = checked.replace("--output=r.html", "")
    assert "drift" in kinds(ucml(quick, new.eval("price = price + 6")))
    assert "broken_feed" in kinds(ucml(quick.replace("--fail_on=broken_feed", ""), cents))


def test_a_file_longer_than_its_head_gets_one_note_on_new_levels(ucml):
    notices = ucml(PREDICT, orders(1, 2000).assign(shop=["web", "fax"] * 1000))["notices"]
    assert ["1,000 in 'shop'" in each["text"] for each in notices if "unknown" in each["text"]] == [
        True
    ]


def test_a_missed_target_fails_on_request(ucml):
    new = orders(1)
    hidden = new.eval("price = price - 12 * fraud")
    record = ucml(f"{EVALUATE} --output=r.html --fail_on=missed_target", hidden, status=4)
    assert record["metrics"]["recall"]["high"] < 0.8
    assert "missed_target" in kinds(ucml(f"{EVALUATE} --fail_on=broken_feed"))

    assert cli.main(["adjust", "--model=m", "--threshold=budget=15%"]) == 0
    for command in (PREDICT, EVALUATE):
        ucml(f"{command} --fail_on=missed_target", new)
        ucml(f"{command} --fail_on=missed_target", hidden)
        record = ucml(f"{command} --fail_on=missed_target", new.eval("price = price + 6"), 4)
        assert "overshoots its alert budget" in record["error"]


def test_a_check_that_cannot_fail_is_refused(ucml):
    new = orders(1)
    assert "only budget" in ucml(f"{PREDICT} --fail_on=missed_target", new, 2)["error"]
    ucml(f"{EVALUATE} --fail_on=missed_target", new[new["fraud"] == 0], 2)
    assert "Choose from" in ucml(f"{PREDICT} --fail_on=drift", new, 2)["error"]


FAULTS = {
    3: ("0001,12 kg,13/01/2024,True,web,0", "'price': '12 kg' is not a number"),
    5: ('0003,"1,200.50",13/01/2024,True,web,0', "grouped digits"),
    6: ("0004,inf,13/01/2024,True,web,0", "is infinite"),
    40: ("0038,50,31/02/2024,True,web,0", "is not a date"),
    41: ("0039,50,01/14/2024,True,web,0", "has the month first"),
    90: ("0088,50,13/01/2024,maybe,web,0", "neither true nor false"),
    91: ("0089,50,13/01/2024", "3 fields"),
    200: ("0198,50,13/01/2024,True,web, Bonn,0", "7 fields"),
    201: ('0199,50,13/01/2024,True,"web,0', "quoted cell"),
    300: ('0298,50,13/01/2024,True,"we"b,0', "quoted cell"),
    400: ('0398,50,13/01/2024,True,"web,0', "quoted cell"),
    402: ("Total,21000,,,,", "totals row"),
}


@pytest.mark.parametrize("chunk_rows", [7, 1000])
def test_unreadable_rows_are_set_aside_and_the_others_score_as_ever(ucml, monkeypatch, chunk_rows):
    ucml(f"{PREDICT} --keep=id", orders(1))
    expected = pd.read_csv("out.csv", dtype={"id": str}).set_axis(range(2, 402))
    lines = dict(enumerate(Path("new.csv").read_text("utf-8").splitlines(), 1))
    lines |= {line: text for line, (text, _) in FAULTS.items()}
    Path("new.csv").write_text("\n".join(lines.values()), "utf-8")
    monkeypatch.setattr(source, "BATCH_CELLS", 6 * chunk_rows)
    monkeypatch.setattr(header, "HEAD_ROWS", 30 * chunk_rows)
    ucml(PREDICT, status=2)

    record = ucml(f"{PREDICT} --keep=id --rejects=bad.csv --fail_on=broken_feed")
    assert (record["rows"], record["rejected"]) == (401 - len(FAULTS), len(FAULTS))
    out = pd.read_csv("out.csv", dtype={"id": str}, index_col="line").rename_axis(None)
    pd.testing.assert_frame_equal(out, expected.drop(list(FAULTS), errors="ignore"), atol=1e-6)
    with open("bad.csv", encoding="utf-8", newline="") as file:
        rejected = list(csv.reader(file))[1:]
    for (line, cause, text, *cells), (at, (written, words)) in zip(
        rejected, FAULTS.items(), strict=True
    ):
        assert (int(line), words in cause) == (at, True)
        assert (
            text == written.replace(", ", ",") if text else [cells] == list(csv.reader([written]))
        )


def test_the_top_rows_and_their_reasons_skip_those_set_aside(ucml):
    command = f"{PREDICT} --keep=id --top=5 --reasons=1"
    new = orders(1)
    ucml(command, new.drop(range(0, 400, 9)))
    expected = pd.read_csv("out.csv").drop(columns="line")
    ucml(
        f"{command} --rejects=bad.csv", new.assign(day=new["day"].mask(new.index % 9 == 0, "soon"))
    )
    out = pd.read_csv("out.csv")
    assert (out.pop("line") == out["id"] + 2).all()
    pd.testing.assert_frame_equal(out, expected, atol=1e-3)


def test_rows_of_an_arff_file_are_set_aside(ucml):
    kinds = {"price": "real", "day": "string", "gift": "real", "shop": "{Köln,web}"}
    rows = ["50,13/01/2024,1,web", "50,13/01/2024,1,fax", "50,1", "60,14/01/2024,0,Köln"]
    lines = [f"@attribute {name} {kind}" for name, kind in kinds.items()]
    Path("new.arff").write_text("\n".join(["@relation r", *lines, "@data", *rows]), "utf-8")
    ucml("predict new.arff --model=m --output=out.csv --rejects=bad.csv")
    assert pd.read_csv("out.csv")["line"].tolist() == [7, 10]
    assert pd.read_csv("bad.csv")["rejected_line"].tolist() == [8, 9]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_rows_of_other_formats_are_set_aside(ucml, suffix):
    new = orders(1, 40).astype({"price": str})
    new.loc[5, "price"] = "free"
    getattr(new, "to_parquet" if suffix == "parquet" else "to_excel")(f"new.{suffix}", index=False)
    assert ucml(f"predict new.{suffix} --model=m --output=o.csv --rejects=bad.csv")["rows"] == 39
    assert pd.read_csv("bad.csv", dtype=str)[["id", "price"]].to_numpy().tolist() == [
        ["0005", "free"]
    ]


def test_many_unreadable_rows_are_a_broken_feed(ucml, monkeypatch):
    new = orders(1)
    command = f"{PREDICT} --rejects=bad.csv"
    assert "No row can be read" in ucml(command, new.assign(price="free"), status=2)["error"]
    third = new.assign(price=new["price"].astype(str).mask(new.index % 3 == 0, "free"))
    assert "33.5% of the rows" in ucml(f"{command} --fail_on=broken_feed", third, 3)["error"]
    monkeypatch.setattr(limits, "MAX_REJECTS", 100)
    assert "More than 100 rows" in ucml(command, status=2)["error"]


def test_the_file_of_rejects_replaces_only_its_like_and_can_be_scored_once_mended(ucml):
    new = orders(1).astype({"price": str})
    new.loc[5, "price"] = "5O"
    for other in ("new.csv", "m", "out.csv", "bad.xlsx"):
        ucml(f"{PREDICT} --rejects={other}", new, status=2)
    ucml(f"{PREDICT} --rejects=bad.csv")
    Path("new.csv").write_text(Path("bad.csv").read_text("utf-8").replace("5O", "50"), "utf-8")
    assert ucml(f"{PREDICT} --rejects=bad.csv")["rows"] == 1
    assert pd.read_csv("bad.csv").empty


def test_a_rejected_row_that_is_still_one_text_is_never_scored(ucml):
    text = orders(1)[:20].to_csv(index=False).splitlines()
    text[3] += ",one,too,many"
    Path("new.csv").write_text("\n".join(text), "utf-8")
    assert ucml(f"{PREDICT} --rejects=bad.csv")["rejected"] == 1
    pd.concat([pd.read_csv("bad.csv"), orders(1)[:20]]).to_csv("new.csv", index=False)
    assert "line 2: its cells are still in" in ucml(PREDICT, status=2)["error"]
    assert ucml(f"{PREDICT} --rejects=bad.csv")["rejected"] == 1
