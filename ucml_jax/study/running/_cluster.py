"""Running calls on a Dask cluster, one at a time on each worker.

Dask's own queue would hold a copy of the data for every job at once, and would blame all jobs that
wait on a worker when one of them kills it. So a job is sent only when a worker is free for it.
"""

import collections
import contextlib
import importlib.metadata
import math
import pickle
import platform
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent import futures
from typing import Any

from ucml_jax._base.errors import InputError
from ucml_jax.study.methods._source import running_source
from ucml_jax.study.running import _shipping
from ucml_jax.study.running._environment import environment

_ATTEMPTS = 2
_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 10
_NEXT_WORKER_SECONDS = 120
_PAUSED_SECONDS = 20
_POLL_SECONDS = 0.25
_RESUME = "Run the command again; it skips any cells that are in the store."


class WorkerLostError(Exception):
    """Each worker that tried a call died during it."""


def run_on_cluster(
    address: str,
    calls: Mapping[int, Callable[[], Any]],
    say: Callable[[str], None],
    modules: Iterable[str],
) -> Generator[tuple[int, Any], None, None]:
    """Yields each call's index and result as it ends. A call that failed gives its exception.

    The workers must have the same source as this machine for those `modules` that are ours.
    """
    with contextlib.closing(_connect(address)) as client:
        try:
            yield from _Dispatcher(client, calls, say, modules).results()
        except (OSError, futures.CancelledError) as error:
            raise InputError(f"Lost the Dask scheduler at {address}. {_RESUME}") from error


def _connect(address: str) -> Any:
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
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address}: {error}. "
            "Give the address that `dask scheduler` prints."
        ) from error


class _Dispatcher:
    """Keeps every worker busy, including those that join later."""

    def __init__(
        self,
        client: Any,
        calls: Mapping[int, Callable[[], Any]],
        say: Callable[[str], None],
        modules: Iterable[str],
    ) -> None:
        self._client, self._calls, self._say = client, calls, say
        self._modules = [name for name in modules if name.startswith("ucml_jax.")]
        self._sources = _shipping.local_sources()
        self._waiting = collections.deque(calls)
        self._running: dict[str, tuple[int, futures.Future]] = {}  # By worker.
        self._deaths: collections.Counter[int] = collections.Counter()
        self._checked: set[str] = set()
        self._paused_since: dict[str, float] = {}  # For those that compute nothing meanwhile.

    def results(self) -> Generator[tuple[int, Any], None, None]:
        """Runs all of the calls."""
        from distributed import KilledWorker

        while self._waiting or self._running:
            self._hand_out()
            sent = [future for _, future in self._running.values()]
            futures.wait(sent, _POLL_SECONDS, return_when=futures.FIRST_COMPLETED)
            alive = self._workers()
            for worker, (index, future) in list(self._running.items()):
                if self._is_stuck(worker) and future.cancel():
                    self._say(f"note: {worker} has paused at its memory limit, so its job moves.")
                    self._waiting.appendleft(self._running.pop(worker)[0])
                    continue
                if worker in alive and not future.done():
                    continue
                del self._running[worker]
                if not future.cancel() and not isinstance(future.exception(), KilledWorker):
                    yield index, future.exception() or future.result()
                    continue
                self._deaths[index] += 1
                self._say(f"note: Lost the worker {worker} during a job.")
                if self._deaths[index] < _ATTEMPTS:
                    self._waiting.append(index)
                else:
                    yield index, WorkerLostError(f"{_ATTEMPTS} workers died while running it.")

    def _hand_out(self) -> None:
        for worker in self._free_workers()[: len(self._waiting)]:
            index = self._waiting.popleft()
            self._running[worker] = index, self._send(self._calls[index], worker)

    def _send(self, call: Callable[[], Any], worker: str) -> futures.Future:
        try:
            packed = _shipping.pack(call, self._sources)
        except Exception as error:  # The user's method may hold something that cannot be pickled.
            unsent: futures.Future = futures.Future()
            unsent.set_exception(error)
            return unsent
        executor = self._client.get_executor(workers=[worker], pure=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # The scheduler sees only bytes and this lambda, so it needs none of our libraries.
            return executor.submit(lambda packed: pickle.loads(packed)(), packed)

    def _free_workers(self) -> list[str]:
        patience = _NEXT_WORKER_SECONDS if self._checked else _FIRST_WORKER_SECONDS
        deadline = time.monotonic() + patience
        while not (usable := self._usable_workers()) and not self._running:
            if self._paused_since and all(map(self._is_stuck, self._paused_since)):
                raise InputError(
                    "Every Dask worker has paused at its memory limit. Restart them with a higher "
                    f"--memory-limit, or with fewer on each machine. {_RESUME}"
                )
            if time.monotonic() > deadline and not self._paused_since:
                address = self._client.scheduler.address
                raise InputError(
                    f"The Dask scheduler has had no workers in reach for {patience} s. Start "
                    f"some with: dask worker {address} --nworkers=N --nthreads=1. "
                    f"{_RESUME if self._checked else ''}".strip()
                )
            time.sleep(_POLL_SECONDS)
        return [worker for worker in usable if worker not in self._running]

    def _usable_workers(self) -> list[str]:
        workers, first = self._workers(), not self._checked
        if new := list(workers.keys() - self._checked):
            self._checked |= _matching(self._client, new, self._modules)
        if first and self._checked and any(each["nthreads"] > 1 for each in workers.values()):
            self._say("note: Each worker runs one job at a time. Use --nworkers=N --nthreads=1.")
        return [n for n in workers if n in self._checked and workers[n]["status"] == "running"]

    def _workers(self) -> dict[str, dict[str, Any]]:
        """What the scheduler knows of each living worker."""
        if self._client.status != "running":
            raise ConnectionError
        workers = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
        self._paused_since = {
            name: self._paused_since.get(name, time.monotonic())
            for name, each in workers.items()
            if each["status"] == "paused" and not each["metrics"]["task_counts"].get("executing")
        }
        return workers

    def _is_stuck(self, worker: str) -> bool:
        """A paused worker ends the job that it has begun, but starts no other."""
        return time.monotonic() - self._paused_since.get(worker, math.inf) > _PAUSED_SECONDS


def _matching(client: Any, workers: list[str], modules: list[str]) -> set[str]:
    """The workers that answer. One with other code is refused, as it would spoil the store."""
    ours = environment()["versions"]
    if "lightgbm" in sys.modules:
        ours["lightgbm"] = importlib.metadata.version("lightgbm")
    for name, version in ours.items():
        question = (
            [platform.python_version] if name == "python" else [importlib.metadata.version, name]
        )
        answers = client.run(*question, workers=workers, on_error="return")
        workers = [worker for worker in answers if not isinstance(answers[worker], OSError)]
        for worker in workers:
            theirs = answers[worker]
            places = 2 if name == "python" else None
            if str(theirs).split(".")[:places] != version.split(".")[:places]:
                has = f"{name} {theirs}" if isinstance(theirs, str) else f"no {name}"
                raise InputError(
                    f"The Dask worker {worker} has {has}, but this machine has {name} {version}. "
                    "Install the same versions on both."
                )
        if not workers:
            return set()
    here = running_source(modules)
    answers = client.run(running_source, modules, workers=workers, on_error="return")
    answers = {name: each for name, each in answers.items() if not isinstance(each, OSError)}
    for worker, there in answers.items():
        for name in (name for name in here if name.startswith("ucml_jax.")):
            if isinstance(there, Exception) or there.get(name) != here[name]:
                raise InputError(
                    f"The Dask worker {worker} has other code in {name} than this machine. "
                    "Install the same source on both, and restart the workers."
                )
    return set(answers)
