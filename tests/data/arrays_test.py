import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax.data import Dataset, from_arrays, load, load_all

IMAGES = np.random.default_rng(0).integers(0, 255, (12, 3, 4), dtype=np.uint8)
RARE = np.arange(12) % 4 == 0


def test_patterns_are_the_same_from_arrays_an_archive_and_a_table(tmp_path):
    np.savez_compressed(tmp_path / "scans.npz", x=IMAGES, y=RARE, unread=np.array([{}]))
    flat = IMAGES.reshape(12, -1)
    pd.DataFrame(flat).add_prefix("p").assign(label=RARE).to_csv(tmp_path / "a.csv", index=False)
    made = [
        from_arrays(IMAGES, RARE),
        from_arrays(flat, RARE, pattern_shape=(3, 4)),
        load(tmp_path / "a.csv", target="label", pattern_shape="3x4"),
        *load_all(tmp_path / "scans.npz"),
    ]
    for dataset in made:
        assert dataset.pattern_shape == (3, 4)
        np.testing.assert_array_equal(dataset.patterns, IMAGES)
        np.testing.assert_array_equal(dataset.features.iloc[0], IMAGES[0].ravel(order="F"))
        np.testing.assert_array_equal(dataset.y, RARE)
    assert made[-1].name == "scans"


@pytest.mark.parametrize(
    ("labels", "positive"),
    [([0, 1], "1"), ([1.0, -1.0], "-1"), (["ok", "bad"], "bad"), ([b"ok", b"bad"], "bad")],
)
def test_rows_keep_their_gaps_and_take_any_labels(labels, positive):
    x = np.ma.masked_equal(IMAGES[:, 0], IMAGES[0, 0, 0])
    dataset = from_arrays(x, np.array(labels)[RARE.astype(int)])
    assert (dataset.pattern_shape, dataset.positive) == (None, positive)
    np.testing.assert_array_equal(dataset.y, RARE)
    np.testing.assert_array_equal(dataset.features.isna(), x.mask)


def test_groups_time_and_several_classes(tmp_path):
    days = np.datetime64("2024-01-31") - np.arange(12)
    arrays = {"x": IMAGES, "y": np.arange(12) % 3, "groups": np.arange(12) // 2, "time": days}
    np.savez(tmp_path / "a.npz", **arrays)
    for dataset in from_arrays(**arrays, multiclass=True), load(tmp_path / "a.npz", positive=2):
        assert dataset.pattern_shape == (3, 4)
        np.testing.assert_array_equal(dataset.groups, arrays["groups"])
        np.testing.assert_array_equal(np.diff(dataset.time), -1)
    assert from_arrays(**arrays, multiclass=True).classes == ("0", "1", "2")


def test_the_hash_follows_values_labels_and_shape():
    flat = IMAGES.reshape(12, -1)
    made = [from_arrays(IMAGES, RARE), from_arrays(IMAGES + 1, RARE), from_arrays(IMAGES, ~RARE)]
    made += [from_arrays(flat, RARE, pattern_shape=shape) for shape in (None, (2, 6), (6, 2))]
    assert len({dataset.sha256 for dataset in made}) == 6
    assert from_arrays(IMAGES.astype(float), RARE).sha256 == made[0].sha256


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": IMAGES[..., None]}, r"shape \(12, 3, 4, 1\).*channels"),
        ({"x": IMAGES[:, 0, 0]}, r"Give rows \[n, dim\]"),
        ({"x": [[1, 2], [3]]}, "differ in shape"),
        ({"x": IMAGES.astype(str)}, "real numbers"),
        ({"x": np.where(IMAGES[5, 1, 2] == IMAGES, np.nan, IMAGES)}, "'pixel_1_2'.*row 5"),
        ({"y": RARE[1:]}, r"each of the 12 rows.*\(11,\)"),
        ({"y": np.eye(12)}, r"\(12, 12\)"),
        ({"pattern_shape": "4x3"}, "holds patterns of 3x4"),
        ({"x": IMAGES[:, 0], "pattern_shape": (3, 3)}, "need 9 columns, but data has 4"),
        ({"pattern_shape": "-3x4"}, "such as 28x28"),
        ({"pattern_shape": 12}, "such as 28x28"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        from_arrays(**{"x": IMAGES, "y": RARE} | arguments)


def test_a_dataset_checks_what_it_is_given():
    with pytest.raises(InputError, match=r"data\.from_arrays\(x, y\)"):
        Dataset(features=IMAGES, y=RARE)
    with pytest.raises(InputError, match="each of 12 rows"):
        Dataset(features=pd.DataFrame(IMAGES[:, 0]), y=RARE[:5])
    with pytest.raises(InputError, match="no matrix patterns"):
        _ = from_arrays(IMAGES[:, 0], RARE).patterns


def test_bad_archives_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    with pytest.raises(InputError, match="does not exist"):
        load(path)
    np.savez(path, IMAGES, RARE)
    with pytest.raises(InputError, match="called x and y, but holds 'arr_0'"):
        load(path)
    np.savez(path, x=IMAGES, y=RARE.astype(object))
    with pytest.raises(InputError, match="y holds Python objects"):
        load(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be read as a NumPy archive"):
        load(path)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10**6, 28, 28), "cells, the limit"), ((2, 200, 200), "columns, the limit")],
)
def test_limits_are_checked_from_the_header_alone(tmp_path, shape, message):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", b"")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.npz")


def test_rows_without_a_time_can_be_left_out(save):
    path = save("day,x,y\n2024-01-03,1.5,a\n,2.5,a\n2024-01-01,3.5,b\n2024-01-02,4.5,a\n")
    with pytest.raises(InputError, match="--drop_missing_time"):
        load(path, target="y", time="day")
    dataset = load(path, target="y", time="day", drop_missing_time=True)
    assert dataset.features["x"].tolist() == [1.5, 3.5, 4.5]
