"""Running calls on a Dask cluster, whose workers share no files with this machine."""

import collections
import contextlib
import functools
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent import futures
from typing import Any

import cloudpickle
import jax
import threadpoolctl

from ucml_jax._base.errors import InputError
from ucml_jax.study.methods._source import is_local, running_source
from ucml_jax.study.running._environment import versions
from ucml_jax.study.running._jobs import uses_float64

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 10
_IDLE_SECONDS = 120
_RESUME = "Run the command again; it skips any cells that are in the store."
_ONE_AT_A_TIME = threading.Lock()  # Warning filters and thread limits belong to the whole process.


def run_on_cluster(
    address: str, calls: Mapping[int, Callable[[], Any]], modules: Iterable[str]
) -> Generator[tuple[int, Any], None, None]:
    """Yields each call's index and result as it ends. A call that failed gives its exception.

    Dask places the calls, and repeats one whose worker dies. It gets one per worker at a time,
    since each holds a copy of the data, and Dask blames a death on all that a worker was given.
    The workers must have the same source as this machine for those `modules` that are ours.
    """
    ours = [name for name in modules if name.startswith("ucml_jax.")]
    checked = functools.partial(_checked_call, ours, _software(ours), uses_float64())
    waiting = collections.deque(calls)
    running: dict[futures.Future, int] = {}
    with _connected(address) as client:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        patience = _FIRST_WORKER_SECONDS
        while waiting or running:
            workers = _workers(client)
            room = sum(each["status"] == "running" for each in workers) - len(running)
            for index in [waiting.popleft() for _ in range(min(room, len(waiting)))]:
                running[_submit(client, checked, calls[index])] = index
            # The future that never ends makes it wait even while there is no worker.
            done, _ = futures.wait([*running, futures.Future()], 0.25, futures.FIRST_COMPLETED)
            for future in done:
                yield running.pop(future), _answer(future)
            is_busy = any(each["metrics"]["task_counts"].get("executing") for each in workers)
            if done or is_busy or (room > 0 and waiting) or (workers and patience < _IDLE_SECONDS):
                patience = _IDLE_SECONDS
                deadline = time.monotonic() + patience
            elif time.monotonic() > deadline:
                raise InputError(
                    f"The Dask scheduler has had no workers at work for {patience} s. Start some "
                    f"with: dask worker {address} --nworkers=N --nthreads=1, or raise the "
                    f"--memory-limit of those that have paused. {_RESUME}"
                )


@contextlib.contextmanager
def _connected(address: str) -> Generator[Any, None, None]:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. In a clone of ucml_jax, run: pip install '.[dask]'"
        ) from error
    if not address.rpartition(":")[2].isdecimal() or ":" not in address:
        raise InputError(
            f"--scheduler must be an address such as tcp://HOST:8786, not {address!r}."
        )
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address}: {error}. "
            "Give the address that `dask scheduler` prints."
        ) from error
    try:
        yield client
    except (OSError, futures.CancelledError) as error:
        raise InputError(f"Lost the Dask scheduler at {address}. {_RESUME}") from error
    finally:
        client.close()


def _workers(client: Any) -> list[dict[str, Any]]:
    if client.status != "running":
        raise ConnectionError
    return list(client.sync(client.scheduler.identity, n_workers=-1)["workers"].values())


def _submit(client: Any, checked: Callable[[bytes], Any], call: Callable[[], Any]) -> Any:
    """Sends a call, with the code that it uses from the current folder or the script's."""
    local = [sys.modules[name] for name in list(sys.modules) if is_local(name)]
    try:
        with contextlib.ExitStack() as stack:
            for module in local:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            packed = pickle.dumps(functools.partial(checked, cloudpickle.dumps(call)))
    except Exception as error:  # The user's method may hold something that cannot be pickled.
        unsent: futures.Future = futures.Future()
        unsent.set_result(error)
        return unsent
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # The scheduler sees only bytes and this lambda, so it needs none of our libraries.
        return client.get_executor(pure=False).submit(lambda sent: pickle.loads(sent)(), packed)


def _answer(future: futures.Future) -> Any:
    from distributed import KilledWorker

    error = future.exception()
    if isinstance(error, KilledWorker):
        return RuntimeError(f"{error.allowed_failures + 1} workers died while running it.")
    if error is not None:
        raise InputError(
            f"A Dask worker cannot run this study: {error}. Install the same versions and the "
            "same source of ucml_jax on both machines, and restart the workers."
        )
    return future.result()


def _software(modules: list[str]) -> dict[str, str]:
    found = versions()
    found["python"] = found["python"].rpartition(".")[0]
    source = running_source(modules)
    return found | {name: source[name] for name in source if name.startswith("ucml_jax.")}


def _checked_call(modules: list[str], wanted: dict[str, str], float64: bool, sent: bytes) -> Any:
    """Runs on a worker, and raises only if that has other code, which would spoil the store."""
    found = _software(modules)
    for name, version in wanted.items():
        if found.get(name) != version:
            raise RuntimeError(f"its {name} is {found.get(name)}, but this machine's is {version}")
    try:
        with _ONE_AT_A_TIME, jax.enable_x64(float64):
            call = pickle.loads(sent)  # This imports the libraries whose threads are limited.
            with threadpoolctl.threadpool_limits(1):
                return call()
    except Exception as error:
        return error
