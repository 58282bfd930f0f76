"""A call packed with all that it needs on a machine that shares no files with this one."""

import contextlib
import functools
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import jax
import threadpoolctl

from ucml_jax.study.running._jobs import uses_float64

# Warning filters, thread limits and `sys.path` belong to the whole process.
_ONE_AT_A_TIME = threading.Lock()


def local_sources() -> dict[str, bytes]:
    """The code that was imported from the current folder or the script's, by relative path."""
    folders = {Path.cwd().resolve(), Path(sys.path[0]).resolve()}
    sources = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.partition(".")[0] in ("ucml_jax", "__main__"):
            continue
        stem = name.replace(".", "/")
        relative = f"{stem}/__init__.py" if file.endswith("__init__.py") else f"{stem}.py"
        paths = (folder / relative for folder in folders)
        if any(path.is_file() and path.resolve() == Path(file).resolve() for path in paths):
            sources[relative] = Path(file).read_bytes()
    return sources


def pack(call: Callable[[], Any], sources: Mapping[str, bytes]) -> bytes:
    """Pickles a function that makes the call with those modules, in this thread's precision."""
    float64 = uses_float64()
    return pickle.dumps(
        functools.partial(_unpack_and_call, cloudpickle.dumps(call), sources, float64)
    )


def _unpack_and_call(pickled_call: bytes, sources: Mapping[str, bytes], float64: bool) -> Any:
    with _ONE_AT_A_TIME, _importable(sources), jax.enable_x64(float64):
        call = pickle.loads(pickled_call)  # This imports the libraries whose threads are limited.
        with threadpoolctl.threadpool_limits(1):
            return call()


@contextlib.contextmanager
def _importable(sources: Mapping[str, bytes]) -> Iterator[None]:
    """Offers the modules and then forgets them, so that no later study gets old code."""
    packages = {Path(path).parts[0].removesuffix(".py") for path in sources}
    before = set(sys.modules)
    with tempfile.TemporaryDirectory(prefix="ucml-") as folder:
        for path, source in sources.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(source)
        sys.path.insert(0, folder)
        try:
            yield
        finally:
            sys.path.remove(folder)
            for name in set(sys.modules) - before:
                if name.partition(".")[0] in packages:
                    del sys.modules[name]
