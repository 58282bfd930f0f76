"""Methods by name, by group or by import path. A new method is one line of `_OURS`."""

import dataclasses
import hashlib
import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ucml_jax import deep, estimators, hokashyap, kernels, ucml
from ucml_jax._errors import InputError, unknown_name
from ucml_jax.study._contender import Contender, Values
from ucml_jax.study._protocol import Trial


def _shapes(width: int, pattern_shape: tuple[int, int] | None) -> list[tuple[int, int]]:
    return [pattern_shape] if pattern_shape else hokashyap.matrix_shapes(width)


def _ablated(name: str) -> Callable[[], Any]:
    return lambda: ucml.method().with_params(ablation=name)


def _machine(variant: str, **params: Any) -> Callable[[], Any]:
    return lambda: hokashyap.method(variant).with_params(solver="hk", **params)


def _auto(effort: str) -> Callable[[], Any]:
    return lambda: estimators.AutoClassifier(effort=effort)


class _Entry(NamedTuple):
    label: str
    build: Callable[[], Any]
    grid: dict[str, Values]
    note: str = ""
    version: str = "1"


def _deep(variant: str, note: str, **params: float) -> _Entry:
    label = f"DeepUCML{variant} (ours)"
    return _Entry(label, lambda: deep.method().with_params(**params), {}, note)


_SIGMA: dict[str, Values] = {"sigma2_scale": ucml.SIGMA2_SCALES}
_C: dict[str, Values] = {"c": hokashyap.C_VALUES}
_C_AND_SHAPE = _C | {"shape": _shapes}
_AUTO_NOTE = "Not in the papers: a blend of kernel machines, weighed on inner folds."

_OURS = {
    "ucml": _Entry("UCML", ucml.method, _SIGMA),
    "ucml_soft": _Entry(
        "UCML soft (ours)",
        lambda: ucml.method(soft=True),
        _SIGMA,
        "Not in the paper: a soft score in place of the vote, and two safeguards.",
    ),
    "ucml_nocost": _Entry("UCML nocost", _ablated("nocost"), _SIGMA),
    "ucml_nowei": _Entry("UCML nowei", _ablated("nowei"), {}),
    "ucml_noboth": _Entry("UCML noboth", _ablated("noboth"), {}),
    "ematmhks": _Entry("EMatMHKS", _machine("ematmhks"), _C_AND_SHAPE),
    "matmhks_balanced": _Entry(
        "MatMHKS balanced (control)",
        _machine("ematmhks", membership="balanced"),
        _C_AND_SHAPE,
        "EMatMHKS's class balancing without its entropy.",
    ),
    "matmhks": _Entry("MatMHKS", _machine("matmhks"), _C_AND_SHAPE),
    "mhks": _Entry("MHKS", _machine("mhks"), _C),
    "hk": _Entry("Ho-Kashyap", _machine("hk"), {}),
    "auto": _Entry("Auto (ours)", _auto("default"), {}, _AUTO_NOTE),
    "auto_small": _Entry("Auto small (ours)", _auto("small"), {}, _AUTO_NOTE),
    "auto_large": _Entry("Auto large (ours)", _auto("large"), {}, _AUTO_NOTE),
    "kernel_ucml": _Entry(
        "Kernel UCML (ours)",
        lambda: kernels.kernelize(
            ucml.method(soft=True, scaler=None), "rbf", num_landmarks=128
        ).with_params(ridge=0.3),
        {},
        "Not in the paper: UCML soft on 128 RBF Nyström features.",
    ),
    "kernel_mhks": _Entry(
        "Kernel MHKS (ours)",
        lambda: kernels.kernelize(hokashyap.method(scaler=None)).with_params(
            shape="vector", solver="newton", balance=0.5, c=0.1
        ),
        {},
        "Not in the paper: entropy-weighted MHKS on 256 Laplacian Nyström features, half balanced.",
    ),
    "deep_ucml": _deep("", "Our own design, and not the deep method of the authors' later paper."),
    "deep_ucml_nowithin": _deep(" nowithin", "Without the within-class term.", within_weight=0),
    "deep_ucml_nobetween": _deep(" nobetween", "Without the between-class term.", between_weight=0),
    "deep_ucml_nowei": _deep(" nowei", "Without the uncorrelated term.", uncorrelated_weight=0),
    "deep_ucml_nocost": _deep(" nocost", "With equal costs inside each set.", cost_scale=1),
}


def method_names() -> tuple[str, ...]:
    """The names of the built-in methods, then those of their groups."""
    from ucml_jax.baselines import BASELINES

    return (*_OURS, *BASELINES, *_groups())


def contenders(names: str | Iterable[str]) -> list[Contender]:
    """Looks methods up, keeping their order and dropping repeats.

    A name is one of `method_names()`, or `module:attribute`, where the attribute is a `Contender`,
    a `Method`, a scikit-learn classifier, or a class or function that makes one of them. The module
    may be in the current folder.

    >>> [contender.label for contender in contenders(["ucml", "mhks"])]
    ['UCML', 'MHKS']
    """
    found: dict[str, Contender] = {}
    for name in dict.fromkeys([names] if isinstance(names, str) else names):
        for contender in _look_up(name):
            if contender._settings() != found.setdefault(contender.name, contender)._settings():
                raise InputError(f"Two methods are called {contender.name}. Rename one of them.")
    if not found:
        raise InputError("No method is named. Give at least one, such as --methods=ucml.")
    return list(found.values())


def is_ours(name: str) -> bool:
    """Whether a method is this library's own, and not a baseline or a plug-in."""
    return name in _OURS


def check_method_name(kind: str, name: str, in_use: Collection[str]) -> None:
    """Refuses a name that is not in use, nor that of a built-in method, nor an import path."""
    if name in in_use or name in _OURS or ":" in name:
        return
    from ucml_jax.baselines import BASELINES

    if name not in BASELINES:
        raise unknown_name(kind, name, dict.fromkeys([*in_use, *_OURS, *BASELINES]))


def check_positive_is_rare(trial: Trial, found: Iterable[Contender]) -> None:
    """Refuses the methods that take label 1 for the minority, on data where it is not."""
    if trial.dataset.y.mean() <= 0.5:
        return
    from ucml_jax.baselines._base import RareClassifier

    if unfit := [c.name for c in found if c.is_record or isinstance(c.method, RareClassifier)]:
        raise InputError(
            f"{trial.dataset.name}: The positive class {trial.dataset.positive!r} is the larger "
            f"one, but it must be the smaller for {', '.join(unfit)}. Name the rare class with "
            "--positive, or use methods that take either, such as auto and logreg."
        )


def _groups() -> dict[str, tuple[str, ...]]:
    from ucml_jax import baselines

    has_lightgbm = importlib.util.find_spec("lightgbm") is not None
    return {
        "paper": ("ucml", *baselines.PAPER),
        "fuzzy_svms": baselines.FUZZY_SVMS,
        "peers": tuple(n for n in baselines.PEERS if has_lightgbm or "lightgbm" not in n),
    }


def _look_up(name: str) -> list[Contender]:
    if name in _OURS:
        label, build, grid, note, version = _OURS[name]
        return [Contender(name, build(), grid, label, note, version)]
    if ":" in name or "." in name:
        return [_plug_in(name)]
    from ucml_jax.baselines import BASELINES

    if name in BASELINES:
        baseline = BASELINES[name]
        return [Contender(name, baseline.build(), baseline.grid, baseline.label, baseline.note)]
    if name not in _groups():
        raise unknown_name("method", name, method_names())
    return [contender for member in _groups()[name] for contender in _look_up(member)]


def _plug_in(path: str) -> Contender:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    module, _, attribute = path.rpartition(":" if ":" in path else ".")
    try:
        found = pkgutil.resolve_name(path)
        if inspect.isclass(found) or inspect.isfunction(found):
            found = found()
    except Exception as error:  # The user's module can raise anything.
        raise InputError(
            f"Cannot load the method {path}: {type(error).__name__}: {error}. "
            "Give module:attribute, with the module installed or in the current folder."
        ) from error
    contender = found if isinstance(found, Contender) else Contender(path, found, label=attribute)
    # An edit to the module is a new version, so its stored cells are not reused.
    source = getattr(sys.modules.get(module), "__file__", None)
    edition = hashlib.sha256(Path(source).read_bytes()).hexdigest()[:16] if source else ""
    return dataclasses.replace(contender, version=f"{contender.version}+{edition}")
