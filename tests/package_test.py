"""The package's layers, and what importing it does."""

import ast
import configparser
import subprocess
import sys
from pathlib import Path

import pytest

import ucml_jax
from ucml_jax.cli._command import COMMANDS

ROOT = Path(__file__).parent.parent
SOURCES = sorted([*ROOT.glob("ucml_jax/**/*.py"), *ROOT.glob("experiments/*.py")])

LAYERS = {"data": 1, "estimators": 2, "baselines": 2, "report": 3, "study": 3, "cli": 4}
# The lowest layer that may import each library. The core is layer 0.
LIBRARIES = (
    dict.fromkeys(["jax", "optax", "chex", "numpy"], 0)
    | dict.fromkeys(["pandas", "scipy", "pyarrow", "openpyxl"], 1)
    | dict.fromkeys(["sklearn", "imblearn", "lightgbm", "joblib", "threadpoolctl", "tqdm"], 2)
    | dict.fromkeys(["absl", "platformdirs"], 4)
)


def layer_of(parts):
    if parts[0] == "experiments":
        return 4
    if parts[0] == "ucml_jax":
        return LAYERS.get(parts[1] if parts[1:] else "", 0)
    return 0 if parts[0] in sys.stdlib_module_names else LIBRARIES.get(parts[0], 3)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_down_the_layers():
    upward = [
        (path.name, ".".join(name))
        for path in SOURCES
        for name in imports(path)
        if layer_of(name) > layer_of(path.relative_to(ROOT).parts)
    ]
    assert upward == []


def test_no_private_part_of_another_library_is_imported():
    names = {".".join(name) for path in SOURCES for name in imports(path)}
    assert [n for n in names if "._" in n and not n.startswith("ucml_jax")] == []


def test_every_package_is_in_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    assert set(setup["options"]["packages"].split()) == found | {"ucml_jax.configs"}


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_core_loads_alone_and_no_module_changes_a_setting_or_defines_a_flag():
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in SOURCES]
    code = f"""
import importlib, sys, absl.app, absl.testing.absltest, absl.flags, chex, jax
before = dict(jax.config.values), set(absl.flags.FLAGS)
from ucml_jax import *
print(sorted({{"pandas", "sklearn", "matplotlib"}} & set(sys.modules)))
for name in {modules}:
    importlib.import_module(name.removesuffix(".__init__"))
print(before[0].items() <= jax.config.values.items(), set(absl.flags.FLAGS) - before[1])
"""
    assert run_python(code) == "[]\nTrue set()\n"


def test_help_for_every_command_exits_0_without_loading_jax():
    code = f"""
import sys
from ucml_jax.cli import main
print([main([name, "--help"]) for name in {list(COMMANDS)}], "jax" in sys.modules)
"""
    output = run_python(code)
    assert output.endswith(f"{[0] * len(COMMANDS)} False\n")
    assert output.count("usage: ucml ") == len(COMMANDS)


def test_an_unknown_attribute_is_an_attribute_error():
    with pytest.raises(AttributeError, match="nothing"):
        _ = ucml_jax.nothing
