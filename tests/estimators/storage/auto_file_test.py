"""A blend's model file is read by its own description, whatever is added to the blend later."""

import contextlib
import json
import zipfile
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError, Method, auto
from ucml_jax.auto import _members, _views
from ucml_jax.estimators import AutoClassifier, load, save

KEPT = Path(__file__).parents[1] / "version_1"
# The first two predate the key `structure`. None may ever be written again.
FILES = ["auto", "auto_large", "auto_structure"]


def scores(name):
    return load(KEPT / f"{name}.ucml").predict_proba(pd.read_csv(KEPT / "disc.csv"))[:, 1]


def edited(path, change):
    """Writes the kept file that has a structure, after `change(document, arrays)`."""
    with np.load(KEPT / "auto_structure.ucml") as kept:
        arrays = dict(kept)
    document = json.loads(arrays.pop("model.json"))
    change(document, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    return path


@contextlib.contextmanager
def grown():
    """Adds a view that learns an array, ahead of all the others, and a member of each kind."""

    def fit_view(rows):
        reach = abs(rows.x).max(0) + 1
        return {"reach": reach}, rows.x / reach[None]

    def fit_centroid(data, params):
        return {"centre": jnp.average(data.x, axis=0, weights=data.mask * data.y)}, None

    view = _views.View(fit_view, lambda views, x: x / views.reach[None], {"reach": "width"})
    views = {"bounded": view, **_views.SCALINGS}
    centroid = Method(fit=fit_centroid, score=lambda m, x: x @ m["centre"])
    added = (
        _members.Machine("bounded", "rbf"),
        _members.Other("centroid", centroid, {"centre": "width"}),
    )
    with (
        mock.patch.dict(_views.SCALINGS, views, clear=True),
        mock.patch.dict(_members.MEMBERS, small=(*added, *_members.MEMBERS["small"])),
    ):
        jax.clear_caches()  # Programs that were traced before the change would hide it.
        try:
            yield
        finally:
            jax.clear_caches()


def test_the_kept_file_with_a_structure_still_opens():
    expected = pd.read_csv(KEPT / "auto_structure.csv")["probability"]
    assert scores("auto_structure") == pytest.approx(expected, rel=2e-2, abs=1e-4)


@pytest.mark.slow
def test_new_members_and_views_leave_old_files_as_they_were(blobs, tmp_path):
    before = [(scores(name), load(KEPT / f"{name}.ucml").summary()) for name in FILES]
    x, y = blobs(gap=1.5)
    with grown():
        for name, (expected, summary) in zip(FILES, before, strict=True):
            assert np.array_equal(scores(name), expected)
            save(load(KEPT / f"{name}.ucml"), tmp_path / name)
            assert load(tmp_path / name).summary() == summary
        model = AutoClassifier(effort="small", blend="mean", n_landmarks=16, cv=2).fit(x, y)
        members = model.members_.set_index("member")
        assert set(members.index) == {*auto.effort_members("small"), "deep trees", "shallow trees"}
        added = members.loc[["centroid", "bounded rbf gamma=0.5 balance=0.5 c=0.5"]]
        assert (added["roc_auc"] > 0.9).all()
        save(model, tmp_path / "grown", keep_rows=True)
        assert np.array_equal(load(tmp_path / "grown").predict_proba(x), model.predict_proba(x))
    with pytest.raises(InputError, match=r"views lack 'bounded'\. Upgrade"):
        load(tmp_path / "grown")


def test_views_are_read_in_the_order_of_the_file(tmp_path):
    def reverse(document, arrays):
        document["structure"]["views"].reverse()
        landmarks, settings = (f"heads/0/model/machines/{n}" for n in ("landmarks", "settings"))
        arrays[landmarks] = arrays[landmarks][::-1].copy()
        arrays[settings][:, 0] = 4 - arrays[settings][:, 0]

    model = load(edited(tmp_path / "model", reverse))
    probability = model.predict_proba(pd.read_csv(KEPT / "disc.csv"))[:, 1]
    assert probability == pytest.approx(scores("auto_structure"), rel=1e-4)
    assert model.members_.equals(load(KEPT / "auto_structure.ucml").members_)


@pytest.mark.parametrize("kind", ["views", "kernels", "settings", "others"])
def test_a_wrong_structure_is_refused(tmp_path, kind):
    def loaded(change):
        def replace(document, arrays):
            document["structure"][kind] = change(document["structure"][kind])

        return load(edited(tmp_path / "model", replace))

    assert len(loaded(list).members_) == 4
    with pytest.raises(InputError, match=f"{kind} lack 'later'. Upgrade"):
        loaded(lambda names: [*names, "later"])
    shorter = (lambda names: ["deep_ucml"]) if kind == "others" else (lambda names: names[:-1])
    for change in (shorter, str, lambda names: [*names, 1], lambda names: [*names, "rbf"] * 2):
        # The arrays of a view that is not listed look like those of a later release.
        is_stray = (kind, change) == ("views", shorter)
        with pytest.raises(InputError, match="lacks the array" if is_stray else "is damaged"):
            loaded(change)


@pytest.mark.parametrize("place", [-1, 0.5, 5])
@pytest.mark.parametrize("column", [0, 1], ids=["view", "kernel"])
def test_a_machine_without_a_view_or_a_kernel_is_refused(tmp_path, column, place):
    def misplace(document, arrays):
        arrays["heads/0/model/machines/settings"][0, column] = place

    with pytest.raises(InputError, match="is damaged"):
        load(edited(tmp_path / "model", misplace))
