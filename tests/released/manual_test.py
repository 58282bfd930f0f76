"""Runs the examples and commands of each release's manual, which record.py has kept.

Python blocks and table commands run as they stand. A study command runs until its flags, its
methods and the first data set of each group are loaded, since most would then take hours.
"""

import re
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from absl import app  # noqa: F401 - It defines --only_check_args.
from absl.testing import flagsaver
from sklearn.metrics import roc_auc_score

from tests.released import record
from ucml_jax import benchmarks, cli, data, estimators, study
from ucml_jax.cli._command import COMMANDS, run_binary

PAGES = [
    pytest.param(path.parent, page, text, id=f"{path.parent.name}-{page}")
    for path in sorted(Path(__file__).parent.glob("*/manual.txt"))
    for page, text in re.findall(r"(?ms)^=== (\S+)\n(.*?)(?=^=== |\Z)", path.read_text("utf-8"))
]

# The arguments that make an example's `main` quick, and the flags that make a binary so.
QUICK_MAIN = {
    "examples/learn_column_weights.py": (("yeast7",), 1),
    "examples/learn_sigma.py": (2,),
    "examples/own_method.py": (),
    "examples/protocol_with_vmap.py": (3,),
}
QUICK_FLAGS = ["--config=smoke", "--dataset=glass4,glass5", "--output_dir=results/suite"]

# What a reader of a page would expect of the names that its blocks define.
RESULTS = {
    "README.md": lambda n: n["aucs"].max() > 0.85 and n["labels"][n["y"][n["test"]]].mean() > 0.6,
    "docs/classes.md": lambda n: n["result"].metrics["balanced_accuracy"].mean() > 0.8,
    "docs/columns.md": lambda n: np.array_equal(n["typed"], n["spelled"]),
    "docs/deep.md": lambda n: roc_auc_score(n["rare"][2000:], n["probability"]) > 0.8,
    "docs/estimators.md": lambda n: roc_auc_score(n["truth"], n["probability"]) > 0.8,
    "docs/hokashyap.md": lambda n: (n["is_rare"] == n["y"]).mean() > 0.8,
    "docs/kernels.md": lambda n: (n["is_rare"] == n["y"]).mean() > 0.9,
    "docs/studies.md": lambda n: not n["results"].frame["failed"].any(),
    "docs/sweeps.md": lambda n: n["chosen"].metrics["roc_auc"].mean() > 0.85,
    "docs/tutorial.md": lambda n: len(pd.read_csv("cases.csv")) == 25,
    "docs/ucml.md": lambda n: n["is_rare"].mean() > 0.85 and n["predicted"].tolist() == [0, 1, 2],
}


class Loaded(BaseException):
    """Stops a study that has all that it needs."""


def stop(*arguments):
    raise Loaded


def readers_own(release, page):
    """Writes the files that pages take for granted, and gives the names that they do."""
    record.write_tables(Path(), 240, seed=0, last_day=28)
    table = pd.read_csv("claims.csv")
    for name in ("spring.csv", "summer.csv"):
        table.to_csv(name, index=False)
    table.rename(columns={"outcome": "fault"}).to_csv("pumps.csv", index=False)
    x = table.drop(columns="outcome")
    y = table["outcome"] == "fraud"
    claims = x.assign(claim_id=[f"C{row}" for row in x.index], customer=x.index // 2)
    claims.to_csv("new.csv", index=False)
    target = "fraud" if page == "docs/studies.md" else "outcome"
    claims.assign(**{target: y}).to_csv("claims.csv", index=False)
    shutil.copy(release / "auto_mixed.ucml", "claims.ucml")
    with zipfile.ZipFile("imbalanced.zip", "w") as archive:
        head = "@relation toy\n@attribute a real\n@attribute Class {positive, negative}\n@data\n"
        rows = (f"{row}, {'negative' if row % 3 else 'positive'}\n" for row in range(60))
        archive.writestr("toy.dat", head + "".join(rows))
    classes = {entry.class_name for entry in estimators.METHODS.values()}
    return {name: getattr(estimators, name) for name in classes} | {"X": x, "y": y, "new": x}


def run_study_command(arguments):
    load_all = data.load_all

    def first_of_each(sources, **options):
        return load_all([data.DATASET_GROUPS.get(s, [s])[0] for s in sources[:3]], **options)

    if any(each.startswith("--scheduler") for each in arguments):  # There is no such cluster.
        with flagsaver.flagsaver(only_check_args=True):
            assert cli.main(arguments) == 0
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "load_all", first_of_each)
        patch.setattr(study, "Experiment", stop)
        patch.setattr(benchmarks, "Plan", stop)
        with pytest.raises(Loaded):
            cli.main(arguments)


def run_commands(block):
    lines = block.replace("\\\n", " ").replace("scripts/run -m experiments.", "ucml ").splitlines()
    for program, *arguments in (shlex.split(line, comments=True) for line in lines):
        if program == "ucml" and arguments[0] in COMMANDS:
            assert cli.main(arguments) == 0, arguments
        elif program == "ucml":
            run_study_command(arguments)


def run_block(language, block, names):
    if language == "sh":
        run_commands(block)
    elif "app.run(" in block:
        Path("binary.py").write_text(block, "utf-8")
        with pytest.raises(SystemExit) as end:
            run_binary(Path("binary.py"), ["binary.py", *QUICK_FLAGS])
        assert not end.value.code
        assert pd.read_csv("results/suite/results.csv")["f1"].notna().all()
    else:
        exec(block, names)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "page", "text"), PAGES)
def test_a_released_page_runs(release, page, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # JAX has started already in this process, so it cannot be set up again.
    monkeypatch.setattr("ucml_jax._runtime.settings.configure_jax", lambda: None)
    names = readers_own(release, page) | {"__name__": "example"}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        run_block(language, block, names)
    if page in QUICK_MAIN:
        names["main"](*QUICK_MAIN[page])
    assert page not in RESULTS or RESULTS[page](names)


def test_the_manual_of_the_last_release_is_kept():
    assert {page.values[1] for page in PAGES} >= {*RESULTS, *QUICK_MAIN}
