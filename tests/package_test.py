"""The package's layers, and what importing it does."""

import ast
import collections
import configparser
import graphlib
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

# A module may import from its own line, and from the lines before. A name covers all beneath it.
LAYERS = [
    "_base",
    "_runtime",
    "_core",
    "samplers losses transforms metrics splits",
    "ucml hokashyap linear network",
    "auto deep kernels multiclass sweep",
    "data._read",
    "data._types",
    "data._encode",
    "data._datasets data._related",
    "data",
    "baselines",
    "estimators._model",
    "estimators._families",
    "estimators._fitting",
    "estimators._storage",
    "estimators._tables",
    "estimators._classifiers",
    "estimators._export",
    "estimators",
    "study.protocol study.methods study.paper study.flags study.analysis",
    "study.running study.output",
    "study report",
    "cli",
]


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in SOURCES}


def imports(path):
    """Every dotted name that a file imports: in functions and under `TYPE_CHECKING` too."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*base.split("."), alias.name] for alias in node.names)


def imported_modules(module):
    """Ours that it imports. The root loads its names lazily, so a name counts for its home."""
    stub = MODULES[module].with_suffix(".pyi")
    names = [*imports(MODULES[module]), *(imports(stub) if stub.exists() else ())]
    homes = {name[-1]: name for name in imports(ROOT / "ucml_jax/__init__.pyi")}
    names = [homes.get(n[1], n) if n[0] == "ucml_jax" and len(n) == 2 else n for n in names]
    found = {".".join(n) if ".".join(n) in MODULES else ".".join(n[:-1]) for n in names}
    return found & MODULES.keys() - {"ucml_jax"}


def layer(module):
    lines = {f"ucml_jax.{name}": i for i, line in enumerate(LAYERS) for name in line.split()}
    return lines[max((name for name in lines if f"{module}.".startswith(f"{name}.")), key=len)]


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
    pairs = [(a, b) for a in MODULES.keys() - {"ucml_jax"} for b in imported_modules(a)]
    assert len(pairs) > 500
    assert sorted((a, b) for a, b in pairs if layer(b) > layer(a)) == []


def test_no_files_import_each_other_even_through_others():
    graph = {module: imported_modules(module) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_folder_has_many_more_than_fifteen_files():
    sizes = collections.Counter(path.parent for path in SOURCES if path.stem != "__init__")
    assert {str(folder): size for folder, size in sizes.items() if size > 16} == {}


def test_the_root_holds_public_modules_only():
    assert [path.name for path in ROOT.glob("ucml_jax/_[a-z]*.py")] == []


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_experiments_and_examples_use_public_names_only(path):
    assert [name for name in imports(path) if name[0] == "ucml_jax" and not is_public(name)] == []
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    attributes = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }
    assert {name for name in attributes if re.match("_[^_]", name)} <= {"_replace", "_asdict"}


def test_no_private_part_of_another_library_is_imported():
    names = {".".join(name) for path in SOURCES + BENCHMARKS for name in imports(path)}
    assert [n for n in names if "._" in n and not n.startswith(("ucml_jax", "benchmarks"))] == []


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
