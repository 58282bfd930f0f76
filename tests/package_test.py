"""The package's layers, and what importing it does."""

import ast
import configparser
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ucml_jax
from ucml_jax.cli._command import COMMANDS, experiments

ROOT = Path(__file__).parent.parent
SOURCES = sorted(ROOT.glob("ucml_jax/**/*.py"))
PROGRAMS = [path for name in ("experiments", "examples") for path in ROOT.glob(f"{name}/*.py")]
BENCHMARKS = list(ROOT.glob("benchmarks/*.py"))

# A module may import those of its own line, and those of the lines before. The shared private
# modules at the top level are the first line.
LAYERS = [
    "",
    "transforms ucml hokashyap metrics splits",
    "auto deep kernels multiclass sweep",
    "data",
    "baselines",
    "estimators",
    "study.protocol study.methods study.paper study.flags study.analysis",
    "study.running study.output",
    "study",
    "report",
    "cli benchmarks",
]


def package_of(parts):
    """The entry of `LAYERS` for a dotted name under `ucml_jax`."""
    return next(n for n in (".".join(parts[1:3]), parts[1], "") if n == "" or layer(n) is not None)


def layer(name):
    return next((i for i, line in enumerate(LAYERS) if name in line.split(" ")), None)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def crossings():
    """Each import of another package of ours: the file, its package, the name and that one's."""
    for path in [*SOURCES, *BENCHMARKS]:
        own = package_of(
            ("ucml_jax", *path.relative_to(ROOT).with_suffix("").parts[path in SOURCES :])
        )
        for name in imports(path) if path != ROOT / "ucml_jax/__init__.py" else ():
            if name[0] == "ucml_jax" and name[1:] and package_of(name) not in (own, ""):
                yield path.name, own, name, package_of(name)


def is_public(name):
    """Whether each step of a dotted name is a public module, or is in the last one's `__all__`."""
    found = ucml_jax
    for part in name[1:]:
        path = f"{getattr(found, '__name__', '')}.{part}"
        is_module = hasattr(found, "__path__") and importlib.util.find_spec(path)
        if part.startswith("_") or not (is_module or part in getattr(found, "__all__", [part])):
            return False
        found = importlib.import_module(path) if is_module else getattr(found, part, None)
    return True


def test_imports_point_down_the_layers():
    found = list(crossings())
    assert len(found) > 50
    assert [each for each in found if layer(each[3]) > layer(each[1])] == []


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_experiments_and_examples_use_public_names_only(path):
    assert [name for name in imports(path) if name[0] == "ucml_jax" and not is_public(name)] == []
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert {name for name in attributes if re.match("_[^_]", name)} <= {"_replace", "_asdict"}


def test_no_private_part_of_another_library_is_imported():
    names = {".".join(name) for path in SOURCES + BENCHMARKS for name in imports(path)}
    assert [n for n in names if "._" in n and not n.startswith("ucml_jax")] == []


def test_every_package_is_in_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    beside = {"experiments", *(f"ucml_jax.{n}" for n in ("configs", "experiments", "benchmarks"))}
    assert set(setup["options"]["packages"].split()) == found | beside


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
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
    names = [*COMMANDS, *experiments()]
    code = f"""
import sys
from ucml_jax.cli import main
print([main([name, "--help"]) for name in {names}], "jax" in sys.modules)
"""
    output = run_python(code)
    assert output.endswith(f"{[0] * len(names)} False\n")
    assert output.count("usage: ucml ") == len(names)


def test_an_unknown_attribute_is_an_attribute_error():
    with pytest.raises(AttributeError, match="nothing"):
        _ = ucml_jax.nothing


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_loading_a_name_leaves_the_garbage_collector_as_it_was(switch):
    code = f"import gc, ucml_jax; gc.{switch}(); ucml_jax.metrics; print(gc.isenabled())"
    assert run_python(code).strip() == str(switch == "enable")
