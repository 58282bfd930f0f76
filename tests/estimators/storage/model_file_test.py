import io
import json
import pickle
import zipfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

from ucml_jax import InputError
from ucml_jax.estimators import EMatMHKSClassifier, UCMLClassifier, load, save
from ucml_jax.estimators._storage import archive as _archive

KEPT = Path(__file__).parents[1] / "version_1"

LABELS = [
    np.array(["ok", "=fraud ☂"]),
    np.array(["b", "a"], object),
    np.array([True, False]),
    np.array([3, -1], np.int8),
    np.array([0.0, 1.0]),
    np.array(["x", "y", "z"]),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(LABELS)))
def test_a_round_trip_changes_nothing(classifier, claims, tmp_path, seed):
    random, names = np.random.default_rng(seed), LABELS[seed]
    table, y = claims(int(random.integers(100, 200)), seed)
    codes = (y == "fraud") * random.integers(1, len(names), len(y))
    x = table if seed % 2 else table[["age", "amount"]].to_numpy()
    model = classifier(
        threshold=["f2", np.float32(0.25), "method"][seed % 3],
        prevalence=0.01 if seed < 2 else None,
        pos_label=names[0] if seed == 3 else None,
        cv=StratifiedKFold(2) if seed == 4 else np.int64(2),
    )
    model.fit(x, names[codes]) if len(names) == 2 else model.fit(x[:80], names[np.arange(80) % 3])
    save(model, tmp_path / "a", keep_rows=True)
    loaded = load(tmp_path / "a")
    for method in ("predict", "predict_proba", "decision_function"):
        before, after = getattr(model, method)(x), getattr(loaded, method)(x)
        assert np.array_equal(before, after)
        assert before.dtype == after.dtype
    assert loaded.summary() == model.summary()
    save(loaded.set_threshold("gmean"), tmp_path / "a")
    assert np.array_equal(load(tmp_path / "a").threshold_, model.set_threshold("gmean").threshold_)


def test_a_float64_model_of_patterns_scores_the_same_without_x64(blobs, tmp_path):
    x, y = blobs(columns=4, gap=1)
    with jax.enable_x64():
        model = EMatMHKSClassifier(cv=2, membership="balanced").fit(x.reshape(-1, 2, 2), y)
        expected = model.decision_function(x.reshape(-1, 2, 2))
    save(model, tmp_path / "model")
    assert np.load(tmp_path / "model")["heads/0/model/v"].dtype == np.float64
    assert np.array_equal(load(tmp_path / "model").decision_function(x.reshape(-1, 2, 2)), expected)


@pytest.mark.parametrize("method", ["ucml", "ematmhks"])
def test_version_1_files_still_open(method):
    """These files must never be written again: every release has to read them."""
    rows, model = pd.read_csv(KEPT / "rows.csv"), load(KEPT / f"{method}.ucml")
    assert model.predict_proba(rows)[:, 0] == pytest.approx(rows[method], rel=1e-3)
    assert list(model.predict(rows)) == list(rows[f"{method}_prediction"])
    model.set_params(confidence=None).set_threshold("recall=1")
    assert "Missed 0 " in " ".join(model.summary().split())


def test_the_same_fit_gives_the_same_bytes(blobs, tmp_path):
    for name in "ab":
        save(UCMLClassifier(cv=2).fit(*blobs()), tmp_path / name, keep_rows=True)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model, path = load(KEPT / "ucml.ucml"), tmp_path / "model"
    old = (KEPT / "ematmhks.ucml").read_bytes()
    path.write_bytes(old)
    monkeypatch.setattr(_archive, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        save(model, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old]


def rewritten(path, change=lambda document: None, members=(), compression=zipfile.ZIP_STORED):
    """Writes the kept UCML file with another document or other members."""
    with zipfile.ZipFile(KEPT / "ucml.ucml") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(parts["model.json"])
    change(document)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (parts | {"model.json": json.dumps(document)} | dict(members)).items():
            archive.writestr(name, content)
    return path


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_arrays_are_read_by_the_names_of_their_axes(tmp_path):
    name, rows = "heads/0/model/projections", pd.read_csv(KEPT / "rows.csv")
    path = rewritten(
        tmp_path / "model",
        lambda document: document["axes"].update(projections="width 3 sets"),
        {f"{name}.npy": npy(np.load(KEPT / "ucml.ucml")[name].transpose(1, 2, 0).copy())},
    )
    assert np.array_equal(
        load(path).predict_proba(rows), load(KEPT / "ucml.ucml").predict_proba(rows)
    )


@pytest.mark.parametrize("field", [{"decimal": 1}, {"day_first": []}, {"day_first": {"a": "no"}}])
def test_a_bad_spelling_of_numbers_or_dates_is_refused(tmp_path, field):
    with pytest.raises(InputError, match=f"is damaged.*read_options.{next(iter(field))}"):
        load(rewritten(tmp_path / "model", lambda document: document["origin"].update(field)))


def test_foreign_newer_and_huge_files_are_refused(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(InputError, match="does not exist"):
        load(path)
    for content in (b"", b"a,b\n1,2\n", pickle.dumps({"a": 1}), npy(np.ones(3))):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a ucml_jax model"):
            load(path)
    with pytest.raises(InputError, match=r"format version 4.*Upgrade"):
        load(rewritten(path, lambda document: document.update(version=4)))
    with pytest.raises(InputError, match=r"method 'later'.*Upgrade"):
        load(rewritten(path, lambda document: document.update(method="later")))
    with pytest.raises(InputError, match="has been compressed"):
        load(rewritten(path, members={"bomb.npy": bytes(10**6)}, compression=zipfile.ZIP_DEFLATED))
    with path.open("wb") as file:
        file.truncate(_archive.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than a model may be"):
        load(path)


@pytest.mark.parametrize(
    "content",
    [
        npy(np.zeros((16, 15, 3), np.float32)),
        npy(np.full((16, 16, 3), np.nan, np.float32)),
        npy(np.zeros((16, 16, 3), int)),
        npy(np.array([print], object)),
        npy(np.zeros((1, 1, 1))).replace(b"(1, 1, 1), }" + b" " * 12, b"(1000000000000, 1, 1), }"),
    ],
    ids=["shape", "nan", "dtype", "pickle", "absurd header"],
)
def test_a_bad_array_is_refused(tmp_path, content):
    name = "heads/0/model/projections.npy"
    load(rewritten(tmp_path / "model", members={name: npy(np.zeros((16, 16, 3), np.float32))}))
    with pytest.raises(InputError, match="is damaged"):
        load(rewritten(tmp_path / "model", members={name: content}))


def test_every_cut_or_flipped_byte_is_refused_or_harmless(tmp_path):
    whole, random = (KEPT / "ematmhks.ucml").read_bytes(), np.random.default_rng(0)
    rows, path = pd.read_csv(KEPT / "rows.csv"), tmp_path / "model"
    expected = load(KEPT / "ematmhks.ucml").predict_proba(rows)
    for place in random.integers(40, len(whole), 100):
        path.write_bytes(whole[:place])
        with pytest.raises(InputError, match="cut short"):
            load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            model = load(path)
        except InputError:
            continue
        assert np.array_equal(model.predict_proba(rows), expected)


# Each odd value, and the fields in which it is valid. Loading does not read those in UNREAD.
UNREAD = "cv pos_label random_state"
ODD_VALUES = [
    (None, "pattern_shape n_components prevalence shortfall target missing"),
    ("x", "validation shortfall target written_by"),
    (-1, "version sign intercept shift threshold"),
    (1e308, "cost_scale ridge sigma2_scale"),
    (10**12, "cost_scale n_components ridge sigma2_scale slope intercept shift threshold"),
    ([], "notices other_labels missing"),
    ({}, "params"),
    ([[1]], ""),
]


@pytest.mark.parametrize(("value", "valid"), ODD_VALUES, ids=[repr(v) for v, _ in ODD_VALUES])
def test_an_odd_value_gives_a_working_model_where_valid_and_is_else_refused(tmp_path, value, valid):
    rows, accepted = pd.read_csv(KEPT / "rows.csv"), []
    document = json.loads(zipfile.Path(KEPT / "ucml.ucml", "model.json").read_text())
    parts = [lambda d: d, lambda d: d["params"], lambda d: d["heads"][0], lambda d: d["origin"]]
    for part, name in [(each, name) for each in parts for name in each(document)]:
        path = rewritten(tmp_path / "model", lambda d, p=part, n=name: p(d).update({n: value}))
        try:
            model = load(path)
        except InputError:
            continue
        assert np.isfinite(model.predict_proba(rows)).all(), name
        accepted.append(name)
    assert sorted(accepted) == sorted(f"{UNREAD} {valid}".split())
