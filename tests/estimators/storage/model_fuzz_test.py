"""Version 2 of the model file: it stays readable, has room for later parts, and survives damage."""

import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax.estimators import load, predict_file

KEPT = Path(__file__).parents[1] / "version_2"
ROWS = pd.read_csv(KEPT / "rows.csv", keep_default_na=False)
ODD = [None, True, 0, -1, 3, 10**30, 0.0, -1.5, 1e308, 1e-320, "", "x", "%", "\ud800", [], [0], {}]

pytestmark = pytest.mark.filterwarnings("ignore::ucml_jax.data.UnseenLevelWarning")


def rewritten(path, change, method="ematmhks"):
    """Writes a kept file after `change` has altered its document and its other members."""
    with zipfile.ZipFile(KEPT / f"{method}.ucml") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members.pop("model.json"))
    change(document, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {"model.json": json.dumps(document), **members}.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("method", ["ematmhks", "auto"])
def test_version_2_files_still_open(method, tmp_path):
    """These files must never be written again: every release has to read them."""
    model = load(KEPT / f"{method}.ucml")
    assert model.predict_proba(ROWS)[:, 1] == pytest.approx(ROWS[method], abs=1e-4)
    notices = predict_file(model, KEPT / "rows.csv", tmp_path / "out.csv").notices
    assert any("1 in 'shop' ('7')" in notice for notice in notices)
    scores = pd.read_csv(tmp_path / "out.csv")["probability"].to_numpy()
    assert scores == pytest.approx(ROWS[method], abs=1e-4)


def test_a_later_part_that_only_describes_is_passed_over(tmp_path):
    def add_review(document, members):
        document["review"] = {"amount": [1, 2]}
        members["review/scores.npy"] = members["heads/0/scores.npy"]

    model = load(rewritten(tmp_path / "model", add_review))
    assert model.predict_proba(ROWS)[:, 1] == pytest.approx(ROWS["ematmhks"], abs=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda document, _: document["encoder"].update(statistics={}),
        lambda document, _: document["encoder"]["columns"][0].update(statistics=[0.5]),
        lambda document, _: document["encoder"]["columns"][0].update(kind="statistics"),
        lambda document, _: document["params"].update(statistics=True),
        lambda document, _: document["axes"].update(statistics="levels"),
        lambda document, _: document["structure"]["others"].append("statistics"),
    ],
)
def test_a_later_part_that_scores_depend_on_asks_for_an_upgrade(tmp_path, change):
    with pytest.raises(InputError, match=r"statistics'.*Upgrade"):
        load(rewritten(tmp_path / "model", change, "auto"))


def test_a_huge_slope_is_refused_with_the_file_and_the_cause(tmp_path):
    path = rewritten(tmp_path / "steep", lambda saved, _: saved["heads"][0].update(slope=1e308))
    with pytest.raises(InputError, match=r"steep is damaged.*heads\[0\]\.slope"):
        load(path)


def places(node):
    """Each container in a document with one of its keys. Of a long list, just the ends."""
    keys = list(node) if isinstance(node, dict) else sorted({0, len(node) - 1}) if node else []
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ematmhks", "auto"])
def test_any_damage_gives_a_working_model_or_an_input_error(method, tmp_path):
    draw, outcomes = random.Random(0), set()

    def damage(document, members):
        if draw.random() < 0.25:  # The zip is written anew, so its checksums do not tell.
            name = draw.choice(list(members))
            start, content = draw.randrange(len(members[name])), members[name]
            members[name] = content[:start] + draw.randbytes(4) + content[start + 4 :]
            return
        node, key = draw.choice(list(places(document)))
        if draw.random() < 0.2:
            del node[key]
        else:
            node[key] = draw.choice(ODD)

    for _ in range(150):
        try:
            model = load(rewritten(tmp_path / "model", damage, method))
            assert np.isfinite(model.predict_proba(ROWS[:4])).all()
            assert model.summary()
            outcomes.add("model")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"model", "refused"}
