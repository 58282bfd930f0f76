"""KEEL's zips and folders of folds, against the rows that were put in them."""

import io
import tempfile
import zipfile

import numpy as np
import pytest

from ucml_jax import InputError, data
from ucml_jax._base import limits
from ucml_jax.data._datasets import keel_files

HEAD = "@relation toy\n@attribute a real\n@attribute Class {positive, negative}\n@data\n"


def keel(values):
    return HEAD + "".join(f"{v}.5, {'negative' if v % 5 else 'positive'}\n" for v in values)


def folds(name, start=0, k=3):
    """Thirty rows that count up from `start`, of which row i is tested in fold i mod k."""
    return {
        f"{name}-{k}-{fold + 1}{part}.dat": keel(
            start + i for i in range(30) if (i % k == fold) == (part == "tst")
        )
        for fold in range(k)
        for part in ("tra", "tst")
    }


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


COLLECTION = {
    **under("a/abalone9-18-3-fold", folds("abalone9-18")),
    "a/abalone9-18.dat": keel(range(30)),
    "b/yeast-1_vs_7-3-fold.zip": zipped(folds("yeast-1_vs_7", 100)),
    "c/whole.dat": keel(range(200, 230)),
    **under("d", folds("one", 300) | folds("two", 400)),
    "__MACOSX/c/._whole.dat": b"\0\5\26\7",
    "notes.txt": "About these.",
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which must end empty."""
    folder = tmp_path / "deep" / "scratch"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert list((tmp_path / "deep").rglob("*")) == [folder]


@pytest.mark.parametrize("source", ["sets.zip", "sets"])
def test_a_zip_or_a_folder_is_a_list_of_data_sets(tmp_path, source):
    written(tmp_path, {"sets.zip": zipped(COLLECTION), **under("sets", COLLECTION)})
    found = data.load_all(tmp_path / source)
    assert [each.name for each in found] == ["abalone9-18", "yeast-1_vs_7", "whole", "one", "two"]
    for start, dataset in zip(range(0, 500, 100), found, strict=True):
        place = dataset.features["a"].to_numpy(int) - start
        assert sorted(place) == list(range(30))
        np.testing.assert_array_equal(dataset.y, place % 5 == 0)
        np.testing.assert_array_equal(dataset.folds, None if start == 200 else place % 3)


def test_one_data_set_is_the_same_from_its_folder_and_its_zip(tmp_path):
    written(tmp_path, {"toy-3-fold.zip": zipped(folds("toy")), **under("toy-3-fold", folds("toy"))})
    (from_zip,), (from_folder,) = (data.load_all(tmp_path / f"toy-3-fold{s}") for s in (".zip", ""))
    assert from_zip.name == from_folder.name == data.load(tmp_path / "toy-3-fold").name == "toy"
    assert from_zip.sha256 == from_folder.sha256


def test_a_folder_that_load_takes_stays_one_data_set(tmp_path):
    folder = written(tmp_path / "mine", folds("toy") | {"old/other.dat": keel(range(30))})
    assert [dataset.name for dataset in data.load_all(folder)] == ["mine"]


def test_a_zip_may_divide_its_paths_with_backslashes(tmp_path):
    files = {f"sets\\{name}": text for name, text in folds("toy").items()}
    (found,) = data.load_all(written(tmp_path, {"s.zip": zipped(files)}) / "s.zip")
    assert found.name == "toy"


def test_a_zip_with_any_byte_damaged_is_read_or_refused(tmp_path):
    whole, refused = zipped({"a.dat": keel(range(30))}), 0
    for at, byte in enumerate(whole):
        written(tmp_path, {"s.zip": whole[:at] + bytes([byte ^ 255]) + whole[at + 1 :]})
        try:
            assert len(data.load_all(tmp_path / "s.zip")[0].y) == 30
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


def test_data_sets_of_one_name_are_told_apart_by_their_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(written(tmp_path, {"s.zip": zipped(folds("pc1") | folds("pc1", k=2))}))
    names = [dataset.name for dataset in data.load_all(["s.zip", "pc1", "s.zip"])]
    assert names == ["s.zip/pc1-2", "s.zip/pc1-3", "pc1"]


def test_a_members_path_does_not_decide_where_it_is_written(tmp_path):
    files = dict.fromkeys(["../../up.dat", f"{tmp_path}/deep/root.dat"], keel(range(30)))
    found = data.load_all(written(tmp_path, {"s.zip": zipped(files)}) / "s.zip")
    assert {dataset.name for dataset in found} == {"up", "root"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK not a zip", "s.zip cannot be read as a zip"),
        (zipped({"a.dat": HEAD}, zipfile.ZIP_STORED).replace(b"toy", b"boy"), "Bad CRC"),
        (zipped({"a.csv": "a,b"}), "holds no KEEL .dat files"),
        (zipped({"a.dat": HEAD}, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped(dict(list(under("x", folds("a")).items())[1:])), "s.zip/x lacks a-3-1tra.dat"),
        (zipped({"x/a.dat": keel(range(30)) + "1, 2, 3"}), r"s.zip.x.a.dat, line 35"),
        (zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": b""})})}), "inside 3 other zips"),
        (zipped({f"{n}.zip": zipped({"a.dat": " " * 6000}) for n in "ab"}), "10,000 bytes"),
        (zipped({"a.dat": HEAD}) + bytes(10_000), "s.zip holds more than 10,000 bytes"),
        (zipped({f"{n}.dat": "" for n in range(21)}), "more than 20 KEEL files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_zip_that_cannot_serve_is_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    monkeypatch.setattr(keel_files, "_MAX_FILES", 20)
    with pytest.raises(InputError, match=message):
        data.load_all(written(tmp_path, {"s.zip": content}) / "s.zip")
