"""The store tells methods apart by the objects that they hold."""

import copy
import os
import subprocess
import sys

import pytest

from ucml_jax.study import Contender
from ucml_jax.study.methods._contender import fingerprint_of

SCRIPT = """
import functools
from sklearn.pipeline import make_pipeline
from tests.study.plug_ins import Centroids
from ucml_jax import Method

def helper(x, power=12):
    return helper(x**power) if x in {"a", "b"} else 11

class Base(Centroids):
    def scale(self):
        return 14

class Mine(Base):
    def fit(self, x, y):
        return super().fit([helper(row) + 15 for row in x], y)

estimator = make_pipeline(Mine())
record = Method(fit=functools.partial(helper, power=16), score=max)
"""


def settings(script, name):
    names = {"__name__": "__main__"}
    exec(script, names)
    return fingerprint_of(Contender("mine", names[name])), names


@pytest.mark.parametrize(
    ("name", "number"),
    [("estimator", "14"), ("estimator", "15"), *(("record", n) for n in ("11", "12", "16"))],
)
def test_an_edit_to_a_class_or_a_function_without_a_file_is_seen(name, number):
    before, _ = settings(SCRIPT, name)
    assert settings(SCRIPT.replace(number, "99"), name)[0] != before


def test_other_edits_and_use_change_nothing():
    before, names = settings(SCRIPT, "estimator")
    assert settings(f"# A comment.\nother = 1\n{SCRIPT}", "estimator")[0] == before
    copy.deepcopy(names["estimator"])
    assert fingerprint_of(Contender("mine", names["estimator"])) == before


CONSTANTS = {
    "jnp": "jnp.array([0.5, 11.0])",
    "key": "jax.random.key(11)",
    "numpy": "np.array([0.5, 11.0])",
    "shape": "np.zeros((11, 0))",
    "frame": "pd.DataFrame({'a': [0.5, 11.0]})",
    "instance": "Holder(11)",
    "namespace": "types.SimpleNamespace(rate=11)",
    "fitted": "StandardScaler().fit([[0.5], [11.0]])",
    "generator": "np.random.default_rng(11)",
    "jitted": "jax.jit(lambda x: x + 11)",
    "vmapped": "jax.vmap(lambda x: x + 11)",
    "set": "{'a', 'b', 11}",
    "proxy": "types.MappingProxyType({'a': 11})",
    "disguised": "functools.wraps(np.tanh)(lambda x: x + 11)",
    "partial": "functools.update_wrapper(functools.partial(max, 11), max)",
    "rule": "(f := jax.custom_jvp(lambda x: x), f.defjvp(lambda p, t: 11))[0]",
    "large": "np.arange(1000) * 11",
    "distribution": "scipy.stats.loguniform(1, 11)",
    "frozen": "FrozenEstimator(StandardScaler().fit([[0], [11]]))",
}
PRELUDE = """
import functools, types, jax, jax.numpy as jnp, numpy as np, pandas as pd, scipy.stats, ucml_jax
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

class Holder:
    def __init__(self, value):
        self.value = value

def record(held):
    return ucml_jax.Method(fit=lambda *_: held, score=max)
"""


@pytest.mark.parametrize("kind", CONSTANTS)
def test_a_closures_value_of_any_kind_is_seen(kind):
    def fingerprint(number):
        return settings(f"{PRELUDE}r = record({CONSTANTS[kind].replace('11', number)})", "r")[0]

    assert fingerprint("11") == fingerprint("11") != fingerprint("99")


@pytest.mark.slow
def test_two_processes_agree_on_ordinary_code():
    script = """
import jax, ucml_jax
from scipy.stats import norm
from ucml_jax import study
from ucml_jax.study.running._keys import provenance_of
held = norm(), jax.nn.relu, {"a", "b", "c", "d"}
record = ucml_jax.Method(fit=lambda x, held=held: x in {"e", "f", "g"}, score=max)
for each in (study.Contender("mine", record), *study.contenders(study.method_names())):
    provenance, has_user_code = provenance_of(each, study.Protocol(search=3))
    assert has_user_code == (each.name == "mine"), each.name
    print(provenance)
"""
    command = [sys.executable, "-W", "error:Cannot tell whether", "-c", script]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second


def test_a_method_that_cannot_be_described_is_never_taken_for_the_same():
    script = "import ucml_jax\nDEEP = []\nfor _ in range(2000): DEEP = [DEEP]\n"
    script += "r = ucml_jax.Method(fit=lambda deep=DEEP: deep, score=max)"
    with pytest.warns(UserWarning, match="so it is recomputed"):
        assert settings(script, "r")[0] != settings(script, "r")[0]
