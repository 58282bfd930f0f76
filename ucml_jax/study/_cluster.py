"""Running calls on a Dask cluster, one at a time on each worker.

Dask's own queue would hold a copy of the data for every job at once, and would blame all jobs that
wait on a worker when one of them kills it. So a job is sent only when a worker is free for it.
"""

import collections
import contextlib
import importlib.metadata
import pickle
import platform
import sys
import time
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent import futures
from typing import Any

from ucml_jax._errors import InputError
from ucml_jax.study import _parcels
from ucml_jax.study._environment import environment

_ATTEMPTS = 2
_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 10
_NEXT_WORKER_SECONDS = 120
_POLL_SECONDS = 0.25
_RESUME = "Run the command again; it skips any cells that are in the store."


class WorkerLostError(Exception):
    """Each worker that tried a call died during it."""


def run_on_cluster(
    address: str, calls: Mapping[int, Callable[[], Any]], say: Callable[[str], None]
) -> Generator[tuple[int, Any], None, None]:
    """Yields each call's index and result as it ends. A call that failed gives its exception."""
    with contextlib.closing(_connect(address)) as client:
        try:
            yield from _Dispatcher(client, calls, say).results()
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
        self, client: Any, calls: Mapping[int, Callable[[], Any]], say: Callable[[str], None]
    ) -> None:
        self._client, self._calls, self._say = client, calls, say
        self._sources = _parcels.local_sources()
        self._waiting = collections.deque(calls)
        self._running: dict[str, tuple[int, futures.Future]] = {}  # By worker.
        self._deaths: collections.Counter[int] = collections.Counter()
        self._checked: set[str] = set()

    def results(self) -> Generator[tuple[int, Any], None, None]:
        """Runs all of the calls."""
        from distributed import KilledWorker

        while self._waiting or self._running:
            self._hand_out()
            sent = [future for _, future in self._running.values()]
            futures.wait(sent, _POLL_SECONDS, return_when=futures.FIRST_COMPLETED)
            alive = self._threads()
            for worker, (index, future) in list(self._running.items()):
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
            parcel = _parcels.pack(call, self._sources)
        except Exception as error:  # The user's method may hold something that cannot be pickled.
            unsent: futures.Future = futures.Future()
            unsent.set_exception(error)
            return unsent
        executor = self._client.get_executor(workers=[worker], pure=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # The scheduler sees only bytes and this lambda, so it needs none of our libraries.
            return executor.submit(lambda parcel: pickle.loads(parcel)(), parcel)

    def _free_workers(self) -> list[str]:
        patience = _NEXT_WORKER_SECONDS if self._checked else _FIRST_WORKER_SECONDS
        deadline = time.monotonic() + patience
        while not (usable := self._usable_workers()) and not self._running:
            if time.monotonic() > deadline:
                address = self._client.scheduler.address
                raise InputError(
                    f"The Dask scheduler has had no workers in reach for {patience} s. Start "
                    f"some with: dask worker {address} --nworkers=N --nthreads=1. "
                    f"{_RESUME if self._checked else ''}".strip()
                )
            time.sleep(_POLL_SECONDS)
        return [worker for worker in usable if worker not in self._running]

    def _usable_workers(self) -> list[str]:
        threads, first = self._threads(), not self._checked
        if new := list(threads.keys() - self._checked):
            self._checked |= _matching(self._client, new)
        if first and self._checked and max(threads.values()) > 1:
            self._say("note: Each worker runs one job at a time. Use --nworkers=N --nthreads=1.")
        return [worker for worker in threads if worker in self._checked]

    def _threads(self) -> dict[str, int]:
        """Each living worker's number of threads."""
        if self._client.status != "running":
            raise ConnectionError
        return self._client.nthreads()


def _matching(client: Any, workers: list[str]) -> set[str]:
    """The workers that answer. One with other versions is refused, as it would spoil the store."""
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
            break
    return set(workers)
