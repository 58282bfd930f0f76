"""The store tells a script's or a notebook's methods apart by their code."""

import copy
import sys
import types

import pytest

from ucml_jax.study import Contender

SCRIPT = """
import functools
from sklearn.pipeline import make_pipeline
from tests.study.plug_ins import Centroids
from ucml_jax import Method

LIMITS = {"low": 11}

def helper(x, power=12):
    return helper(x**power) if x in {"a", "b"} else LIMITS["low"]

class Base(Centroids):
    rate = 13

    @staticmethod
    def scale():
        return 14

class Mine(Base):
    def fit(self, x, y):
        return super().fit([helper(row) + 15 for row in x], y)

estimator = make_pipeline(Mine())
record = Method(fit=functools.partial(helper, power=16), score=max)
"""


def settings(script, name, module="__main__"):
    names = {"__name__": module}
    exec(script, names)
    return Contender("mine", names[name]).fingerprint(), names


@pytest.mark.parametrize("module", ["__main__", "my_methods"])
@pytest.mark.parametrize("number", ["11", "12", "13", "14", "15"])
def test_an_edit_to_all_that_a_class_reaches_is_seen(module, number):
    before, _ = settings(SCRIPT, "estimator", module)
    assert settings(SCRIPT.replace(number, "99"), "estimator", module)[0] != before


@pytest.mark.parametrize("number", ["11", "16"])
def test_an_edit_to_a_records_function_is_seen(number):
    assert settings(SCRIPT.replace(number, "99"), "record")[0] != settings(SCRIPT, "record")[0]


def test_other_edits_and_use_change_nothing():
    before, names = settings(SCRIPT, "estimator")
    assert settings(f"# A comment.\nother = 1\n{SCRIPT}", "estimator")[0] == before
    copy.deepcopy(names["estimator"])
    assert Contender("mine", names["estimator"]).fingerprint() == before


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
}
PRELUDE = """
import types, jax, jax.numpy as jnp, numpy as np, pandas as pd
from sklearn.preprocessing import StandardScaler

class Holder:
    def __init__(self, value):
        self.value = value
"""


@pytest.mark.parametrize("use", ["CONSTANT", "my_constants.CONSTANT"])
@pytest.mark.parametrize("kind", CONSTANTS)
def test_an_imported_constant_of_any_kind_is_seen(monkeypatch, kind, use):
    def fingerprint(number):
        module = types.ModuleType("my_constants")
        exec(f"{PRELUDE}CONSTANT = {CONSTANTS[kind].replace('11', number)}", vars(module))
        monkeypatch.setitem(sys.modules, "my_constants", module)
        imports = "import my_constants, ucml_jax\nfrom my_constants import CONSTANT\n"
        return settings(f"{imports}r = ucml_jax.Method(fit=lambda *_: {use}, score=max)", "r")[0]

    assert fingerprint("11") == fingerprint("11") != fingerprint("99")
