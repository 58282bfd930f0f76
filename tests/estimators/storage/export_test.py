"""Exported files score raw columns as the library does, in ONNX Runtime."""

import json
import re
import shlex
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from ucml_jax import InputError, data
from ucml_jax._base.text import value_key
from ucml_jax.cli import main
from ucml_jax.estimators import AutoClassifier, EMatMHKSClassifier, export, load, save
from ucml_jax.estimators._export import graph, scores

onnxruntime = pytest.importorskip("onnxruntime")

TESTS = Path(__file__).parents[2]
DOCS = TESTS.parent / "docs"
FIRST, SECOND = (TESTS / "estimators" / f"version_{number}" for number in (1, 2))
RELEASED = TESTS / "released" / "22a1e75"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)


def checksum(text):
    """The manual's own function."""
    names = {}
    exec(blocks("serving.md", "python")[1], names)
    return np.vectorize(names["checksum"], [np.int64])(text)


def run(path, table):
    session = onnxruntime.InferenceSession(path)
    inputs = {}
    for each in session.get_inputs():
        cells = table[each.name.removesuffix(".crc32")]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0, tz=cells.dt.tz and "UTC")) / pd.Timedelta(seconds=1)
        if each.type == "tensor(double)":
            inputs[each.name] = cells.to_numpy(float)
        else:
            texts = cells.astype("string").to_numpy(object, na_value="")
            inputs[each.name] = texts if each.type == "tensor(string)" else checksum(texts)
    return session.run(["probabilities", "label"], inputs)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def compare(path):
    def check(model, table, rows=None):
        rows = table if rows is None else rows
        assert export(model, path) < 1e-5
        probabilities, labels = run(path, table)
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-5, rtol=0)
        assert labels.tolist() == model.predict(rows).tolist()
        assert np.ptp(probabilities[:, 0]) > 0.01
        return labels

    return check


def orders(rows, seed):
    """Every kind of column. Each of 80 shops has its own rate, so the rare ones matter."""
    random = np.random.default_rng(seed)
    shop = random.integers(80, size=rows)
    hours = pd.to_timedelta(random.integers(-9000, 9000, rows), unit="h")
    table = pd.DataFrame(
        {
            "order_id": np.arange(rows),
            "price": random.lognormal(3, 3, rows).round(2),
            "age": np.where(random.random(rows) < 0.2, -999, random.integers(18, 80, rows)),
            "weight": np.where(random.random(rows) < 0.2, np.nan, random.standard_t(2, rows)),
            "shop": [f"Shop {number}" if number % 2 else f"kiosk{number}x" for number in shop],
            "paid by": random.choice(np.array(["Card", "Bank transfer", None]), rows),
            "placed": (pd.Timestamp(0, tz="Asia/Tokyo") + hours).where(random.random(rows) < 0.9),
            "void": np.nan,
        }
    )
    risk = 3.0 * (shop % 3 == 0) + (table["placed"].dt.hour < 8) + (table["age"] < 0) - 4
    return table, (risk + np.log1p(table["price"]) / 4 + random.logistic(size=rows)).to_numpy()


def later_orders():
    table, _ = orders(400, 1)
    table.loc[:40, "shop"] = table["shop"].str.upper() + " "
    table.loc[41:60, ["shop", "paid by"]] = "new"
    table.loc[61:70, ["shop", "price", "age"]] = None
    table.loc[71:75, ["price", "weight"]] = [1e30, -1e9]
    table.loc[76:80, "placed"] = pd.Timestamp("1900-02-28 23:59:59", tz="UTC")
    return table


@pytest.fixture(scope="module")
def trees():
    table, risk = orders(1200, 0)
    return AutoClassifier(effort="small", families="trees", cv="rows").fit(table, risk > 0)


def test_trees_score_gaps_codes_dates_and_rare_and_new_levels(trees, compare, path):
    columns = {column.name: column for column in trees.encoder_.columns}
    assert columns["price"].by_rank
    assert columns["age"].sentinels
    assert 0.1 < compare(trees, later_orders()).mean() < 0.9
    inputs = [each.name for each in onnx.load(path).graph.input]
    assert inputs == ["price", "age", "weight", "shop", "paid by", "placed", "shop.crc32"]


def test_a_row_scores_alike_in_any_batch(path):
    export(load(FIRST / "auto.ucml"), path)
    table = pd.read_csv(FIRST / "disc.csv")
    whole, _ = run(path, table)
    np.testing.assert_allclose(run(path, table[3:4])[0], whole[3:4], atol=1e-12)


def test_the_file_is_standard_and_holds_no_more_than_the_model(trees, path):
    export(trees, path)
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert {each.domain: each.version for each in model.opset_import} == {"": 21, "ai.onnx.ml": 5}
    shops = {shop.lower() for shop in orders(1200, 0)[0]["shop"] if shop.endswith("x")}
    named = {level for column in trees.encoder_.columns for level in column.levels} & shops
    assert {shop for shop in shops if shop.encode() in path.read_bytes()} == named < shops
    metadata = {each.key: each.value for each in model.metadata_props}
    assert json.loads(metadata["classes"]) == [False, True]
    assert "seconds since 1970-01-01 00:00 in UTC" in json.loads(metadata["inputs"])["placed"]


@pytest.mark.slow
def test_a_blend_of_every_view_and_kernel_with_three_classes(claims, compare):
    table, y = claims()
    y = np.where(table["age"] > 50, "old", y)
    model = AutoClassifier(blend="mean", n_landmarks=32, cv=2).fit(table, y)
    assert set(compare(model, claims(seed=1)[0])) == {"fraud", "ok", "old"}


def test_trees_without_a_split_give_the_base_rate(path):
    table = pd.DataFrame({"x": np.arange(6.0)})
    model = AutoClassifier(effort="small", families="trees", cv=2).fit(table, [0, 0, 1] * 2)
    export(model, path)
    np.testing.assert_allclose(run(path, table)[0], model.predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("name", ["C{}".format, lambda n: 10**6 + n**3], ids=["text", "number"])
def test_the_history_of_known_entities_counts(name, compare):
    random = np.random.default_rng(0)
    who = np.tile(np.arange(150), 6)
    table = pd.DataFrame({"customer": list(map(name, who)), "x": random.normal(size=900)})
    y = (random.random(150) < 0.25)[who].astype(int)
    model = AutoClassifier(effort="small", families="trees").fit(table, y)
    assert "history" in model.fitted_.heads[0].model
    compare(model, table.replace({name(0): name(150)}))


@pytest.mark.parametrize(
    "params",
    [
        {"threshold": "alert_cost=30", "amount": "amount", "prevalence": 0.05},
        {"pos_label": "ok", "shape": "square", "rank": 2},
        {"kernel": "rbf", "n_landmarks": 16},
    ],
    ids=["amount", "matrix", "kernel"],
)
def test_ematmhks(params, claims, compare):
    rows = claims(seed=1)[0]
    rows.loc[:9, "amount"] = [np.nan, -5] * 5
    assert set(compare(EMatMHKSClassifier(cv=2, **params).fit(*claims()), rows)) == {"fraud", "ok"}


def test_patterns_are_numbered_column_by_column(blobs, compare):
    x, y = blobs(columns=6, gap=1)
    patterns = x.reshape(-1, 3, 2).swapaxes(1, 2)
    compare(EMatMHKSClassifier(cv=2).fit(patterns, y), pd.DataFrame(x).add_prefix("x"), patterns)


def test_levels_and_gaps_match_however_they_are_spelled(compare, path):
    spellings = {
        "In store": ["in  store", " IN\u00a0STORE\t", "\ufeffIn store"],
        "Café": ["CAFÉ", "cafe\u0301"],
        "Straße": ["STRASSE"],
        "GRUSS": ["Gruß"],
        "İzmir": ["İZMIR "],
        "東京": ["\u3000東京"],
        "a.b (c)|d+": ["A.B (C)|D+"],
        "100": ["100.0", "0100", "+100.00"],
        "0.50": [".5"],
        "True": ["1", "TRUE"],
        "007": [" 007.0"],
        "7": ["7.0"],
        "2024-01-31": ["2024-01-31T00:00:00", "2024-01-31 00:00:00"],
        "": ["N/A", " null", "Unknown", "-1.0"],
        "new": ["axb (c)|d+", "07", "1000", "instore", "None", "0:100", "in\nstores"],
    }
    levels = [*spellings][:-1]
    random = np.random.default_rng(0)
    codes = np.arange(280) % len(levels)
    table = pd.DataFrame(
        {
            "kind": np.array(levels)[codes],
            "size": random.normal(size=280),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(codes, unit="D"),
        }
    )
    options = {"missing": ["unknown", "-1", "31/12/2099"]}
    y = random.random(280) < (codes + 1) / 50
    model = EMatMHKSClassifier(cv=2, read_options=options).fit(table, y)
    pairs = [(level, text) for level, texts in spellings.items() for text in texts]
    clean, typed = (pd.DataFrame({"kind": each}) for each in zip(*pairs, strict=True))
    clean = clean.assign(size=np.nan, day=pd.NaT)
    typed = typed.assign(size=-1.0, day=pd.Timestamp("2099-12-31"))
    compare(model, pd.concat([table, typed]))
    np.testing.assert_array_equal(run(path, typed)[0], run(path, clean)[0])
    assert len(np.unique(run(path, clean)[0][:, 0])) >= len(levels)


def test_the_manuals_checksum_is_the_encoders():
    texts = ["Shop  1 ", "0120", "1.50", "1e3", "9" * 40, "TRUE", "2024-01-31T00:00:00", "\ufeffẞ"]
    expected = [zlib.crc32(value_key(text).encode()) for text in texts]
    assert checksum(np.array(texts, object)).tolist() == expected


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (FIRST / "auto.ucml", FIRST / "disc.csv"),
        (FIRST / "kernel_ematmhks.ucml", FIRST / "disc.csv"),
        (FIRST / "ematmhks.ucml", FIRST / "rows.csv"),
        (SECOND / "auto_trees.ucml", SECOND / "auto_trees.csv"),
        (SECOND / "ematmhks.ucml", SECOND / "rows.csv"),
        (RELEASED / "ematmhks_classes.ucml", RELEASED / "claims.csv"),
    ],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_files_of_earlier_releases(model, rows, compare):
    model = load(model)
    encoder = model.encoder_
    compare(model, data.read_table(rows, kinds=encoder.kinds, **encoder.read_options).frame)


def test_what_cannot_be_expressed_is_refused_by_name(blobs, path):
    x, y = blobs()
    refused = {
        "A UCMLClassifier cannot be exported": load(FIRST / "ucml.ucml"),
        "with 'deep_ucml', 'kernel_ucml', which cannot": load(FIRST / "auto_large.ucml"),
        "cannot be named 'label'": EMatMHKSClassifier(cv=2).fit(
            pd.DataFrame(x, columns=["a", "b", "label"]), y
        ),
    }
    for message, model in refused.items():
        with pytest.raises(InputError, match=message):
            export(model, path)
    with pytest.raises(NotFittedError):
        export(AutoClassifier(), path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("module", "name", "fault"),
    [
        (scores, "STEPS", 1024),
        (graph, "LINEAR_RANGE", 1.0),
        (graph, "labels_of", lambda fitted: fitted.classes[::-1]),
    ],
)
def test_a_graph_that_scores_otherwise_replaces_nothing(
    trees, path, monkeypatch, module, name, fault
):
    export(trees, path)
    before = path.read_bytes()
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(InputError, match="does not score as the model does"):
        export(trees, path)
    assert path.read_bytes() == before


def test_a_missing_package_is_named(trees, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spox", None)
    with pytest.raises(InputError, match=r"pip install spox$"):
        export(trees, path)


def test_only_an_earlier_export_is_replaced(trees, path, capsys):
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="is not an earlier exported ONNX file"):
        export(trees, path)
    assert path.read_text() == "a,b\n1,2\n"
    path.write_bytes((SECOND / "auto_trees.ucml").read_bytes())
    assert main(["export", f"--model={path}", f"--output={path}"]) != 0
    assert "would overwrite an input" in capsys.readouterr().err


def test_the_command_names_the_inputs_of_checksums(trees, path, capsys):
    save(trees, path.with_suffix(".ucml"))
    assert main(["export", f"--model={path.with_suffix('.ucml')}", f"--output={path}"]) == 0
    assert "the file also takes 'shop.crc32'" in capsys.readouterr().out


@pytest.mark.slow
def test_the_manuals_example_runs_with_onnxruntime_and_numpy_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("tutorial.md", "python")[0], {})
    for line in blocks("serving.md", "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    barred = ["ucml_jax", "jax", "onnx", "spox", "pandas", "scipy"]
    code = f"import sys; sys.modules.update(dict.fromkeys({barred}))\n"
    code += "".join(blocks("serving.md", "python"))
    code += "print(json.dumps([label.tolist(), probabilities.tolist()]))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    labels, probabilities = json.loads(done.stdout.splitlines()[-1])
    names = {}
    exec(blocks("serving.md", "python")[0], names)
    expected = load("fraud.ucml").predict_proba(pd.DataFrame(names["columns"]))
    np.testing.assert_allclose(probabilities, expected, atol=1e-5, rtol=0)
    assert labels == ["fraud", "ok"]
