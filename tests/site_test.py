"""The documentation site, and the docstrings from which its API pages are made."""

import html
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

import pytest
from sklearn.base import BaseEstimator

import ucml_jax

ROOT = Path(__file__).parent.parent
SCIKIT_LEARN = {
    *("fit", "predict", "predict_proba", "decision_function", "score"),
    *("transform", "fit_transform", "get_feature_names_out", "get_params", "set_params"),
}
# A chain's steps describe its parameters, and users read only the fields of a fitted value.
EXEMPT = ("smote_enn", "smote_tomek", "FittedModel")
NOT_LIBRARY = ("benchmarks", "configs", "experiments")  # A wheel puts these inside the package.


def public_modules(module=ucml_jax):
    """Yields the modules that have an `__all__` and no leading underscore."""
    if hasattr(module, "__all__"):
        yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_") and found.name not in NOT_LIBRARY:
            yield from public_modules(importlib.import_module(f"{module.__name__}.{found.name}"))


def public_members(cls):
    """The names of the public members that this library gives a class."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("ucml_jax")]
    names = {name for base in ours for name in vars(base)}
    # scikit-learn adds the set_*_request methods, by rules that change with its version.
    return sorted(name for name in names if not re.fullmatch(r"_.*|set_\w+_request", name))


each_module = pytest.mark.parametrize("module", list(public_modules()), ids=lambda m: m.__name__)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The built site's HTML by path. .ci/run makes the strict build."""
    site = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--quiet", f"--site-dir={site}"]
    subprocess.run(command, cwd=ROOT, check=True)
    return {p.relative_to(site).as_posix(): p.read_text("utf-8") for p in site.rglob("*.html")}


@pytest.mark.slow
@each_module
def test_every_public_module_has_a_page_with_all_its_names(pages, module):
    heading = f'<h1 id="{module.__name__}"'
    found = [page for name, page in pages.items() if name.startswith("api/") and heading in page]
    assert len(found) == 1, "Give it a page in docs/api/, and a line in mkdocs.yml."
    names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    assert [name for name in names if f'<h2 id="{module.__name__}.{name}"' not in found[0]] == []


@pytest.mark.slow
def test_doctests_are_shown_as_code(pages):
    assert '<span class="gp">&gt;&gt;&gt; </span>' in pages["api/ucml.html"]
    assert [name for name, page in pages.items() if "<blockquote>" in page] == []


@pytest.mark.slow
def test_the_gallery_has_every_example(pages):
    shown = re.sub(r"<[^>]*>", "", pages["examples.html"])
    examples = sorted(ROOT.glob("examples/*.py"))
    assert examples
    for path in examples:
        assert f'href="examples/{path.name}"' in pages["examples.html"]
        assert path.read_text("utf-8").splitlines()[0].strip('"') in html.unescape(shown)


@pytest.mark.slow
def test_no_page_loads_from_another_host(pages):
    remote = re.compile(r'<(?!a\s)\w+\s[^>]*(?:src|href)="(?:https?:)?//[^>]*>')
    assert [tag for page in pages.values() for tag in remote.findall(page)] == []


def public_functions(module):
    for name in (name for name in module.__all__ if name not in EXEMPT):
        value = getattr(module, name)
        if inspect.isclass(value):
            exempt = {*getattr(value, "_fields", ()), *getattr(value, "__dataclass_fields__", ())}
            exempt |= SCIKIT_LEARN if issubclass(value, BaseEstimator) else set()
            for member in public_members(value):
                if member not in exempt and inspect.isroutine(getattr(value, member)):
                    yield f"{name}.{member}", getattr(value, member)
        elif callable(value):
            yield name, value


@each_module
def test_public_functions_describe_each_argument_and_their_result(module):
    missing = []
    for name, function in public_functions(module):
        signature, text = inspect.signature(function), inspect.getdoc(function) or ""
        arguments = [each for each in signature.parameters if each != "self"]
        described = re.findall(r"(?m)^    \**(\w+):", text.partition("\nArgs:\n")[2])
        missing += [f"{name}({each})" for each in arguments if each not in described]
        returns = signature.return_annotation not in (None, "None", NoReturn)
        if arguments and returns and not re.search(r"(?m)^(Returns|Yields):$", text):
            missing.append(f"{name}: Returns")
    assert missing == []
