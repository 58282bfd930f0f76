"""An edit to a part that a paper names must reach the numbers of a study, by its default solver."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

PACKAGE = Path(__file__).parent.parent / "ucml_jax"

# The method, the file, and the text to replace with its replacement.
EDITS = {
    "S": ("ucml", "ucml/_matrices.py", "-sets.m / sets.v * identity", "-0.1 / sets.v * identity"),
    "D": ("ucml", "ucml/_matrices.py", "- costs) / sets.v**2", "- costs) / -sets.v"),
    "H": ("ucml", "ucml/_matrices.py", "row_weights=weights,", "row_weights=weights**4,"),
    "dense H": (
        "ucml",
        "ucml/_matrices.py",
        "scale=1 / sets.size())",
        "scale=1 / sets.size()).dense() - jnp.eye(sets.blocks[:, 0].size)",
    ),
    "partition": (
        "ucml",
        "ucml/_partition.py",
        "order = shuffled(key, mask)",
        "order = jnp.argsort(~mask)",
    ),
    "entropy": ("ematmhks", "hokashyap/_memberships.py", "(1 - entropy) *", "(1 + 9 * entropy) *"),
    "hk_step": ("ematmhks", "hokashyap/_steps.py", "* (e + abs(e))", "* (0 * e)"),
}

# One process imports each copy in turn, so that JAX and pandas load only once.
PROGRAM = """
import dataclasses, json, sys

found = {}
for folder, name in json.loads(sys.argv[1]):
    for module in [module for module in sys.modules if module.split(".")[0] == "ucml_jax"]:
        del sys.modules[module]
    sys.path.insert(0, folder)
    from ucml_jax import data, study
    assert study.__file__.startswith(folder)
    trial = study.Protocol(num_splits=1).trial(data.load("ecoli4"))
    untuned = dataclasses.replace(study.contenders(name)[0], grid={})
    results = study.evaluate([trial], [untuned], workers=0)
    found[folder] = results.scores[0].tolist(), results.frame["status"].item()
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The scores and the status by edit, and by method for the copies that are not edited."""
    root = tmp_path_factory.mktemp("copies")
    methods = {name: name for name in ("ucml", "ematmhks")}
    methods |= {part: edit[0] for part, edit in EDITS.items()}
    for name in methods:
        shutil.copytree(PACKAGE, root / name / "ucml_jax")
    for part, (_, file, old, new) in EDITS.items():
        path = root / part / "ucml_jax" / file
        source = path.read_text("utf-8")
        assert source.count(old) == 1, f"Update the edit of {part}."
        path.write_text(source.replace(old, new), "utf-8")
    runs = json.dumps([(str(root / name), method) for name, method in methods.items()])
    command = [sys.executable, "-c", PROGRAM, runs]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {Path(folder).name: found for folder, found in json.loads(done.stdout).items()}


def test_each_edit_changes_the_scores_and_only_a_matrix_leaves_the_fast_solver(outcomes):
    changes = {}
    for part, (method, *_) in EDITS.items():
        scores, status = outcomes[part]
        changes[part] = np.mean(abs(np.subtract(scores, outcomes[method][0])) > 0.01)
        assert (status == "dense_solver") == (part == "dense H"), part
    assert min(changes.values()) > 0.05, changes
