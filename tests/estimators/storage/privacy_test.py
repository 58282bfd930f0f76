"""What someone who has only a model file can read back of its training rows.

Each attack also runs on a file that gives way to it: one that release 67ccd8d fitted on the same
generated claims, or one that was saved with `keep_rows`.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax._base.text import value_key
from ucml_jax.estimators import (
    AutoClassifier,
    DeepUCMLClassifier,
    EMatMHKSClassifier,
    UCMLClassifier,
    load,
    save,
)
from ucml_jax.estimators._families.trees import statistics

KEPT = Path(__file__).parents[1] / "version_2"
CLAIMS = pd.read_csv(KEPT / "members.csv", dtype={"member": str})
X = CLAIMS.drop(columns="fraud")
Y = CLAIMS["fraud"].to_numpy() == 1
NUMBERS = ["amount", "days_insured", "distance"]
MEMBERS = CLAIMS.groupby("member")["fraud"].agg(["sum", "size"])
SMALL_MEMBERS = MEMBERS[MEMBERS["size"] < 5]

OPTIONS = {"amount": "amount", "read_options": {"text": ["member"]}}
MODELS = {
    "auto": AutoClassifier(effort="small", n_landmarks=32, **OPTIONS),
    "kernel": EMatMHKSClassifier(kernel="rbf", n_landmarks=16, **OPTIONS),
    "ematmhks": EMatMHKSClassifier(**OPTIONS),
    "ucml": UCMLClassifier(**OPTIONS),
}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::ucml_jax.data.UnseenLevelWarning"),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each model's file. UCML has none without `keep_rows`."""
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        save(model.fit(X, Y), folder / name, keep_rows=name == "ucml")
    return {name: folder / name for name in MODELS}


def arrays_of(path):
    with np.load(path) as parts:
        return {name: parts[name] for name in parts if name != "model.json"}


def recovered(path, candidates):
    """Which training rows have all their numbers, to the cent, in one of these encoded rows."""
    encoder = load(path).encoder_
    places = [encoder.encoded_names.index(name) for name in NUMBERS]
    truth = encoder.transform(X)[:, places]
    errors = abs(truth[:, None] - candidates[None, :, places]) * encoder.scale[places]
    return (errors < 0.005).all(2).any(1)


def stored_rows(path):
    """Every vector in the file that is as long as an encoded row."""
    fitted = load(path).fitted_
    width = fitted.encoder.width
    lengths = (width, fitted.width, len(fitted.sources))
    arrays = [a for a in arrays_of(path).values() if a.ndim and a.shape[-1] in lengths]
    return np.vstack([array.reshape(-1, array.shape[-1])[:, :width] for array in arrays])


def test_no_file_holds_a_whole_row(files):
    for name, landmarks in (("members_auto.ucml", 32), ("members_kernel.ucml", 16)):
        found = recovered(KEPT / name, stored_rows(KEPT / name))
        assert (found.sum(), found[Y].sum()) == (landmarks, landmarks // 2)
    for name, path in files.items():
        assert not recovered(path, stored_rows(path)).any(), name


def frauds_by_member(path, members):
    """The rows and the frauds that the trees' statistics give for some guessed members."""
    fitted = load(path).fitted_
    table = fitted.heads[0].model["trees"].statistics
    x = fitted.encode(X.iloc[[0] * len(members)].assign(member=members), notices=[])
    x = x[:, : table.keys.shape[1]].astype(np.float32)
    code = max(fitted.places["member"])
    (key,) = np.flatnonzero(table.keys[:, code] & (table.keys.sum(1) == 1))
    log_ratio, share = statistics.look_up(table, x)[:, 2 * key : 2 * key + 2].T
    frauds = np.exp(log_ratio) * (share * Y.sum() + 1) - 1
    return np.rint(share * len(Y)), np.rint(frauds)


def test_the_statistics_tell_nothing_of_a_member_of_under_five_rows(files):
    rows, frauds = frauds_by_member(KEPT / "members_auto.ucml", SMALL_MEMBERS.index)
    assert np.array_equal(rows, SMALL_MEMBERS["size"])
    assert np.array_equal(frauds, SMALL_MEMBERS["sum"])
    assert frauds.any()

    *answers, of_stranger = np.transpose(
        frauds_by_member(files["auto"], [*SMALL_MEMBERS.index, "000000"])
    )
    assert (answers == of_stranger).all()
    shares = arrays_of(files["auto"])["heads/0/model/trees/statistics/values"][:, 1]
    assert np.rint(shares * len(Y)).min() == 5


def test_ucml_gives_its_frauds_back_by_least_squares(files):
    """Each set j holds a fraud x as the unit vector along (Wⱼᵀx, cⱼ)."""
    arrays = arrays_of(files["ucml"])
    w, constant, units, is_real = (
        arrays[f"heads/0/model/{name}"].astype(float)
        for name in ("projections", "constant", "minority", "set_mask")
    )
    units = units[: Y.sum(), :, is_real > 0]
    features = units[:, :3] / units[:, 3:] * constant[is_real > 0]
    system = w[is_real > 0].transpose(2, 0, 1).reshape(-1, w.shape[1])
    rows = np.linalg.lstsq(system, features.reshape(Y.sum(), -1).T, rcond=1e-6)[0].T
    assert np.array_equal(recovered(files["ucml"], rows), Y)


@pytest.mark.parametrize(
    "model",
    [
        UCMLClassifier(cv=2),
        UCMLClassifier(kernel="rbf", n_landmarks=16, cv=2),
        DeepUCMLClassifier(steps=40, hidden_units=16, n_sets=2, cv=2),
    ],
    ids=["ucml", "kernel_ucml", "deep_ucml"],
)
def test_a_model_that_holds_its_rows_is_saved_only_on_request(model, blobs, tmp_path):
    with pytest.raises(InputError, match=r"could read them back.*keep_rows=True"):
        save(model.fit(*blobs()).set_threshold("f1"), tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def checksums():
    """Of all six-digit numbers. One that ends in 0 has another spelling as a key."""
    keys = (str(n) if n % 10 else value_key(str(n)) for n in range(100_000, 1_000_000))
    return np.array([zlib.crc32(key.encode()) for key in keys])


def named_members(path, checksums):
    """The six-digit numbers that the file spells out, or of which it holds a checksum."""
    with np.load(path) as parts:
        text = parts["model.json"].decode()
    column = next(c for c in json.loads(text)["encoder"]["columns"] if c["name"] == "member")
    kept = np.frombuffer(bytes.fromhex(column.get("rare_levels", "")), ">u4")
    enumerated = 100_000 + np.flatnonzero(np.isin(checksums, kept))
    return {*map(str, enumerated)} | {member for member in MEMBERS.index if member in text}


def test_no_file_names_a_member_of_under_five_rows(files, checksums):
    assert named_members(KEPT / "members_auto.ucml", checksums) >= {*MEMBERS.index}
    for name, path in files.items():
        assert not named_members(path, checksums) & {*SMALL_MEMBERS.index}, name


def test_no_file_holds_the_labels_in_row_order_or_any_amount(files):
    def frauds_and_amounts(path):
        arrays = arrays_of(path)
        gaps = abs(arrays["validation/amounts"][:, None] - X["amount"].to_numpy())
        return arrays["validation/codes"][Y].mean(), (gaps.min(0) < 1e-6).mean()

    assert frauds_and_amounts(KEPT / "members_auto.ucml") == (1, 1)
    for name, path in files.items():
        frauds, amounts = frauds_and_amounts(path)
        assert frauds < 4 * Y.mean(), name
        assert amounts < 0.01, name  # A mean of five can be another row's amount by chance.


def test_a_version_2_file_loses_its_row_order_when_it_is_saved_again(tmp_path):
    save(load(KEPT / "members_auto.ucml"), tmp_path / "model")
    assert arrays_of(tmp_path / "model")["validation/codes"][Y].mean() < 4 * Y.mean()
