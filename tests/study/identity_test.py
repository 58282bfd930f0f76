"""The store tells a script's or a notebook's methods apart by their code."""

import copy
import os
import subprocess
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
    before, _ = settings(SCRIPT, "record")
    assert settings(SCRIPT, "record")[0] == before
    assert settings(SCRIPT.replace(number, "99"), "record")[0] != before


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
    "aliases": "[[A, B][i > 50] for i in (0, 60, 11)]",
    "proxy": "types.MappingProxyType({'a': 11})",
    "disguised": "functools.wraps(np.tanh)(lambda x: x + 11)",
    "partial": "functools.update_wrapper(functools.partial(max, 11), max)",
    "rule": "(f := jax.custom_jvp(lambda x: x), f.defjvp(lambda p, t: 11))[0]",
    "attribute": "(f := lambda: 0, setattr(f, 'rate', 11))[0]",
    "flag": "flags.DEFINE_integer('rate', 11, '', flag_values=parsed())",
    "flags": "(v := parsed(), flags.DEFINE_integer('CONSTANT', 11, '', flag_values=v))[0]",
}
PRELUDE = """
import functools, types, jax, jax.numpy as jnp, numpy as np, pandas as pd
from absl import flags
from sklearn.preprocessing import StandardScaler

A, B = [0], [1]

def parsed():
    values = flags.FlagValues()
    values.mark_as_parsed()
    return values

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
        return settings(
            f"{imports}r = ucml_jax.Method(fit=lambda *_: {use}.CONSTANT, score=max)", "r"
        )[0]

    assert fingerprint("11") == fingerprint("11") != fingerprint("99")


@pytest.mark.parametrize(
    "script",
    [
        "class S(typing.NamedTuple):\n    def __call__(self): return 11\nscore = S()",
        "@dataclass\nclass S:\n    a: int = field(compare=False)\nscore = S(11)",
        "score = FrozenEstimator(StandardScaler().fit([[0], [11]]))",
        "def score():\n    from my_package import part_11",
    ],
)
def test_the_code_and_state_of_odd_callables_are_seen(script):
    imports = "import typing, ucml_jax\nfrom sklearn.frozen import FrozenEstimator\n"
    imports += "from dataclasses import dataclass, field"
    whole = f"{PRELUDE}{imports}\n{script}\nr = ucml_jax.Method(fit=max, score=score)"
    assert settings(whole, "r")[0] == settings(whole, "r")[0]
    assert settings(whole.replace("11", "99"), "r")[0] != settings(whole, "r")[0]


def test_a_late_import_is_followed_to_its_submodule():
    script = "import ucml_jax\ndef fit():\n    from my_package import part\n"
    (_, modules), _ = settings(script + "r = ucml_jax.Method(fit=fit, score=max)", "r")
    assert "my_package.part" in modules


@pytest.mark.slow
def test_two_processes_agree_on_ordinary_code():
    script = """
import time, ucml_jax
from numpy.random import rand
from scipy.stats import norm
from ucml_jax import study
start, NAMES = time.time(), {"a", "b", "c", "d"}
record = ucml_jax.Method(fit=lambda x: (norm.cdf(x.start), rand(), NAMES), score=max)
for each in (study.Contender("mine", record), *study.contenders(study.method_names())):
    print(each.fingerprint()[0], sorted(each.fingerprint()[1]))
"""
    command = [sys.executable, "-W", "error:Cannot tell whether", "-c", script]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second


def test_a_method_that_cannot_be_described_is_never_taken_for_the_same():
    script = "import ucml_jax\nDEEP = []\nfor _ in range(2000): DEEP = [DEEP]\n"
    script += "r = ucml_jax.Method(fit=lambda: DEEP, score=max)"
    with pytest.warns(UserWarning, match="so it is recomputed"):
        assert settings(script, "r")[0] != settings(script, "r")[0]
