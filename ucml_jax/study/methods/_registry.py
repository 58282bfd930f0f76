"""Methods by name, group, composition or import path. A new method is one line of `OWN_METHODS`."""

import functools
import importlib.util
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ucml_jax import (
    deep,
    estimators,
    hokashyap,
    kernels,
    linear,
    losses,
    multiclass,
    network,
    samplers,
    sweep,
    ucml,
)
from ucml_jax._base.errors import InputError, check_name, unknown_name
from ucml_jax._base.method_entry import MethodEntry
from ucml_jax._core.method import Method
from ucml_jax.study.methods._contender import Contender, Values, fingerprint_of
from ucml_jax.study.methods._import_path import imported, imported_function


def _shapes(width: int, pattern_shape: tuple[int, int] | None) -> list[tuple[int, int]]:
    return [pattern_shape] if pattern_shape else hokashyap.matrix_shapes(width)


def _ablated(name: str) -> Callable[[], Any]:
    return lambda: ucml.method().with_params(ablation=name)


def _for_any_classes(build: Callable[..., Method]) -> Callable[..., Method]:
    return functools.partial(build, multiclass=True)


def _machine(variant: str, **params: Any) -> Callable[[], Any]:
    return lambda: hokashyap.method(variant).with_params(solver="hk", **params)


def _auto(label: str, effort: str) -> MethodEntry:
    note = (
        "Not in the papers: a blend of kernel machines and boosted trees, weighed on inner folds."
    )
    return MethodEntry(label, lambda: estimators.AutoClassifier(effort=effort), {}, note, "raw")


def _deep(variant: str, note: str, **params: float) -> MethodEntry:
    label = f"DeepUCML{variant} (ours)"
    return MethodEntry(label, lambda: deep.method().with_params(**params), {}, note)


def _native(soft: bool, equal_costs: bool) -> MethodEntry:
    costs = {"cost_matrix": [[1.0]]} if equal_costs else {}
    return MethodEntry(
        f"UCML{' soft' * soft} multiclass{' nocost' * equal_costs} (ours)",
        lambda: ucml.method(soft=soft, multiclass=True).with_params(**costs),
        _SIGMA,
        "The paper's scatters for c classes on our own sets, with "
        + ("equal costs." if equal_costs else "costs from the class sizes."),
    )


def _wrapped(entry: MethodEntry, scheme: str) -> MethodEntry:
    (wrap, others), (name, ours, _) = _WRAPPERS[scheme], entry.label.partition(" (ours)")
    note = f"{name} on each class against {others}, with one setting for all."
    return MethodEntry(f"{name} {scheme}{ours}", lambda: wrap(entry.build()), entry.grid, note)


_WRAPPERS = {
    "OvR": (multiclass.one_vs_rest, "the rest"),
    "OvO": (multiclass.one_vs_one, "each other class"),
}
_SIGMA: dict[str, Values] = {"sigma2_scale": ucml.SIGMA2_SCALES}
_C: dict[str, Values] = {"c": hokashyap.C_VALUES}
_C_AND_SHAPE = _C | {"shape": _shapes}
_SMOOTH_GRID: dict[str, Values] = {"c": (0.15, 0.5, 1.5), "smoothness": (0.3, 1.5)}
# One of our own records searches those of these parameters that it has, unless it has a space.
_SPACE = {
    "sigma2_scale": sweep.log_uniform(0.125, 8),
    "ridge": sweep.log_uniform(1e-4, 1),
    "c": sweep.log_uniform(1e-3, 1000),
    "gamma": sweep.log_uniform(0.1, 10),
    "learning_rate": sweep.log_uniform(1e-3, 0.03),
}

OWN_METHODS = {
    "ucml": MethodEntry("UCML", ucml.method, _SIGMA),
    "ucml_soft": MethodEntry(
        "UCML soft (ours)",
        lambda: ucml.method(soft=True),
        _SIGMA,
        "Not in the paper: a soft score in place of the vote, and two safeguards.",
    ),
    "ucml_nocost": MethodEntry("UCML nocost", _ablated("nocost"), _SIGMA),
    "ucml_nowei": MethodEntry("UCML nowei", _ablated("nowei"), {}),
    "ucml_noboth": MethodEntry("UCML noboth", _ablated("noboth"), {}),
    "ucml_multiclass": _native(soft=False, equal_costs=False),
    "ucml_multiclass_nocost": _native(soft=False, equal_costs=True),
    "ucml_soft_multiclass": _native(soft=True, equal_costs=False),
    "ucml_soft_multiclass_nocost": _native(soft=True, equal_costs=True),
    "ematmhks": MethodEntry("EMatMHKS", _machine("ematmhks"), _C_AND_SHAPE),
    "matmhks_balanced": MethodEntry(
        "MatMHKS balanced (control)",
        _machine("ematmhks", membership="balanced"),
        _C_AND_SHAPE,
        "EMatMHKS's class balancing without its entropy.",
    ),
    "matmhks": MethodEntry("MatMHKS", _machine("matmhks"), _C_AND_SHAPE),
    "mhks": MethodEntry("MHKS", _machine("mhks"), _C),
    "hk": MethodEntry("Ho-Kashyap", _machine("hk"), {}),
    "matlssvc": MethodEntry("MatLSSVC", _machine("matlssvc"), _C_AND_SHAPE),
    "mpsvm": MethodEntry("MPSVM", _machine("mpsvm"), _C),
    "one_class_matrix": MethodEntry("One-class matrix machine", hokashyap.one_class),
    "one_class_vector": MethodEntry(
        "One-class vector machine", lambda: hokashyap.one_class().with_params(shape="vector")
    ),
    "smooth_matmhks": MethodEntry(
        "Smooth MatMHKS (ours)",
        lambda: hokashyap.method("smooth_matmhks"),
        _SMOOTH_GRID,
        "Not in the paper: MatMHKS with rank 4 and a penalty on rough weights.",
    ),
    "smooth_mhks": MethodEntry(
        "Smooth MHKS (ours)",
        lambda: hokashyap.method("smooth_mhks"),
        _SMOOTH_GRID,
        "Not in the paper: Smooth MatMHKS's control, with a weight for each entry of a pattern.",
    ),
    "linear": MethodEntry("Linear", _for_any_classes(linear.method), space=linear.SPACE),
    "network": MethodEntry("Network", _for_any_classes(network.method), space=network.SPACE),
    "auto": _auto("Auto (ours)", "default"),
    "auto_small": _auto("Auto small (ours)", "small"),
    "auto_large": _auto("Auto large (ours)", "large"),
    "kernel_ucml": MethodEntry(
        "Kernel UCML (ours)",
        lambda: kernels.kernelize(
            ucml.method(soft=True, scaler=None), "rbf", num_landmarks=128
        ).with_params(ridge=0.3),
        {},
        "Not in the paper: UCML soft on 128 RBF Nyström features.",
    ),
    "kernel_mhks": MethodEntry(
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
"""This library's own methods by name."""

OWN_METHODS |= {
    f"{name}_{scheme.lower()}": _wrapped(OWN_METHODS[name], scheme)
    for name in ("ucml", "ucml_soft", "ematmhks", "kernel_mhks")
    for scheme in _WRAPPERS
}


def registry() -> dict[str, MethodEntry]:
    """Every built-in method by name: ours, and then the baselines, which load scikit-learn."""
    from ucml_jax.baselines import BASELINES

    return OWN_METHODS | BASELINES


def method_names() -> tuple[str, ...]:
    """The names of the built-in methods, then those of their groups."""
    return (*registry(), *method_groups())


def contenders(names: str | Iterable[str | Contender]) -> list[Contender]:
    """Looks methods up, keeping their order and dropping repeats.

    >>> [contender.label for contender in contenders(["ucml", "mhks"])]
    ['UCML', 'MHKS']

    Args:
        names: Each is a `Contender`, one of `method_names()`, a composition of samplers, a loss and
            a method such as `smote+focal+network`, or `module:attribute`. The attribute is a
            `Contender`, a `Method`, a scikit-learn classifier, or a class or function that makes
            one of them, and the module may be in the current folder.

    Returns:
        The methods, with their grids.
    """
    found: dict[str, Contender] = {}
    for name in [names] if isinstance(names, str) else names:
        for contender in _look_up(name) if isinstance(name, str) else [name]:
            if not isinstance(contender, Contender):
                raise InputError("Give each method a name, as in Contender('mine', method).")
            first = found.setdefault(contender.name, contender)
            if first is not contender and fingerprint_of(first) != fingerprint_of(contender):
                raise InputError(f"Two methods are called {contender.name}. Rename one of them.")
    if not found:
        raise InputError("No method is named. Give at least one, such as --methods=ucml.")
    return list(found.values())


def method_groups() -> dict[str, tuple[str, ...]]:
    """The members of each group, without those whose optional library is absent."""
    from ucml_jax import baselines

    absent = tuple(name for name in ("catboost", "xgboost") if not importlib.util.find_spec(name))
    return {
        "paper": ("ucml", *baselines.PAPER),
        "fuzzy_svms": baselines.FUZZY_SVMS,
        "peers": tuple(n for n in baselines.PEERS if not n.startswith(absent)),
    }


def _look_up(name: str) -> list[Contender]:
    if "+" in name:
        return [_composed(name)]
    if ":" in name or "." in name:
        return [_plug_in(name)]
    if entry := OWN_METHODS.get(name) or registry().get(name):
        details = {field: value for field, value in vars(entry).items() if field != "build"}
        method = entry.build()
        if name in OWN_METHODS and isinstance(method, Method) and not entry.space:
            details["space"] = {n: values for n, values in _SPACE.items() if n in method.params}
        return [Contender(name, method, **details)]
    if name not in method_groups():
        raise unknown_name("method", name, method_names())
    return [contender for member in method_groups()[name] for contender in _look_up(member)]


def _composed(name: str) -> Contender:
    """Samplers in their order, and a loss, in front of one JAX method."""
    *parts, last = name.split("+")
    base, *others = _look_up(last)
    if others or not base.is_record:
        raise InputError(f"{name} must end in one JAX method, such as linear, network or mhks.")
    functions = {part: _part(part) for part in parts}
    steps = [p for p in parts if _is_sampler(functions[p])]
    method, space = base.method, dict(base.space)
    for place, loss in enumerate(part for part in parts if part not in steps):
        if place or last not in ("linear", "network"):
            raise InputError(f"{name}: only linear and network take a loss, and only one.")
        method = OWN_METHODS[last].build(functions[loss])
        space |= _space_of(loss, functions[loss], losses.SPACES)
    if steps:
        sampler = functools.reduce(samplers.chain, [functions[step] for step in steps])
        method = samplers.compose(sampler, method)
    free = method.params.keys() - base.parameters.keys() - space.keys()
    for step in steps:
        for parameter, values in _space_of(step, functions[step], samplers.SPACES).items():
            # A parameter whose name was taken has its sampler's in front.
            names = (f"{getattr(functions[step], '__name__', '')}_{parameter}", parameter)
            space |= dict.fromkeys([n for n in names if n in free and n not in space][:1], values)
    label = " + ".join([*(part.rpartition(":")[2] for part in parts), base.label])
    return Contender(name, method, base.grid, label, base.note, space=space)


def _space_of(name: str, function: Any, built_in: Mapping[str, Any]) -> dict[str, Any]:
    """A user's function without a `space` lists its defaults, so that a study shows them fixed."""
    if ":" not in name:
        return built_in.get(name, {})
    defaults = getattr(function, "__kwdefaults__", None) or {}
    return {each: [value] for each, value in defaults.items()} | getattr(function, "space", {})


def _is_sampler(function: Any) -> bool:
    """A sampler takes a key and the rows, and a loss five arrays."""
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return len(names) == 2 and names[0] != "logits"


def _part(name: str) -> Any:
    if ":" in name:
        return imported_function("sampler or loss", name)
    known = {**samplers.BY_NAME, **losses.BY_NAME}
    check_name("sampler or loss", name, known)
    return known[name]


def _plug_in(path: str) -> Contender:
    label = path.rpartition(":" if ":" in path else ".")[2]
    with imported("method", path) as found:
        if inspect.isfunction(found) and _is_sampler(found) and not found.__defaults__:
            raise TypeError(f"a sampler goes in front of a method, as in {path}+linear")
        if inspect.isclass(found) or inspect.isfunction(found):
            found = found()
    return found if isinstance(found, Contender) else Contender(path, found, label=label)
