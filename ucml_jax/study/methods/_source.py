"""Hashes of the source files that some modules can run, found by following import statements."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ucml_jax import _IMPORT_TIME as IMPORT_TIME

_PACKAGE = Path(__file__).parents[2]
_DISTRIBUTIONS = {"sklearn": "scikit_learn", "imblearn": "imbalanced_learn"}


def source_hashes(modules: Iterable[str]) -> dict[str, str]:
    """A hash for each of our own and the user's modules that these import, at any depth.

    An installed library has its version in place of a hash. A name such as `package.function`
    leads only to the module that defines it, so that edits elsewhere in the package do not count.
    """
    found, waiting, seen = {}, list(modules), set()
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if name in seen or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        if version := library_version(package):
            found[package] = version
            waiting += ["jaxlib"] * (package == "jax")
        elif path := _file_of(name):
            source = path.read_bytes()
            found[name] = hashlib.sha256(source).hexdigest()[:16]
            if package != "ucml_jax" and name in sys.modules and _is_newer(path, IMPORT_TIME):
                # What is loaded may be an earlier edition, so the hash holds for this load alone.
                found[name] += f" as loaded at {IMPORT_TIME} {id(sys.modules[name].__spec__)}"
            waiting += [target for _, target in _imports(source, name, path.stem == "__init__")]
        elif (parent := name.rpartition(".")[0]) and (path := _file_of(parent)):
            stub = path.with_suffix(".pyi")  # It lists a lazy package's names.
            listing = (stub if stub.is_file() else path).read_bytes()
            bound = _imports(listing, parent, True) if path.stem == "__init__" else ()
            waiting += [to for alias, to in bound if f"{parent}.{alias}" == name] or [parent]
    return dict(sorted(found.items()))


def edited_modules(modules: Iterable[str], hashed_at: float) -> list[str]:
    """Those whose file may not be the code that runs.

    They are ours that changed since the library was imported, and the user's since `hashed_at`.
    """
    return [
        name
        for name in modules
        if not library_version(name.partition(".")[0]) and (path := _file_of(name))
        if _is_newer(path, IMPORT_TIME if name.startswith("ucml_jax.") else hashed_at)
    ]


def _is_newer(path: Path, moment: float) -> bool:
    return moment < path.stat().st_mtime <= time.time()  # A time to come is another clock's.


def running_source(modules: Iterable[str]) -> dict[str, str]:
    """`source_hashes`, without the modules that `edited_modules` names."""
    hashes = source_hashes(modules)
    return {name: hashes[name] for name in hashes.keys() - edited_modules(hashes, time.time())}


@functools.cache
def library_version(package: str) -> str:
    """The version of an installed top-level package; empty for this one and the user's."""
    name = _DISTRIBUTIONS.get(package, package)
    roots = [] if package in ("ucml_jax", "__main__") else _roots(package)
    if not any("-packages" in p.name or any(p.glob(f"{name}-*.dist-info")) for p in roots):
        return ""
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return str(getattr(sys.modules.get(package), "__version__", ""))


def is_local(module: str) -> bool:
    """Whether it is a top-level module of the user's, in the current folder or the script's."""
    if "." in module or module in ("ucml_jax", "__main__") or library_version(module):
        return False
    folders = {Path.cwd().resolve(), Path(sys.path[0]).resolve()}
    return any(root.resolve() in folders for root in _roots(module))


def _roots(package: str) -> list[Path]:
    """The folders in which a top-level module or package lies. It is not imported."""
    try:
        spec = importlib.util.find_spec(package)
    except (ValueError, ImportError):
        return []
    places = spec and (spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)
    return [Path(place).parent for place in places or ()]


def _file_of(module: str) -> Path | None:
    if module == "__main__":  # A notebook has no file.
        script = Path(getattr(sys.modules[module], "__file__", ""))
        return script if script.is_file() else None
    package, *parts = module.split(".")
    folders = [_PACKAGE] if package == "ucml_jax" else [root / package for root in _roots(package)]
    stems = [folder.joinpath(*parts) for folder in folders]
    paths = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, paths), None)


@functools.lru_cache(1024)
def _imports(source: bytes, module: str, is_package: bool) -> list[tuple[str, str]]:
    """Each name that a file imports, anywhere in it, with the dotted name that it stands for."""
    pairs = []
    try:
        for node in _statements(ast.parse(source)):
            if isinstance(node, ast.Import):
                pairs += [(each.asname or each.name, each.name) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = module if is_package else module.rpartition(".")[0]
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                pairs += [(each.asname or each.name, f"{base}.{each.name}") for each in node.names]
    except (SyntaxError, ImportError):  # The file is being edited. Its hash has changed anyway.
        pass
    return pairs


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but it stays out of expressions, which hold most nodes and no import."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _statements(child)
