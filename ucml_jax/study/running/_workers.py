"""Single-threaded worker processes, each of which can be killed without harm to the others."""

import importlib
import os
import pickle
import queue
import re
import signal
import threading
import time
from concurrent import futures

import jax
import loky

from ucml_jax.study.methods import Contender
from ucml_jax.study.running._cells import Cell, Job
from ucml_jax.study.running._jobs import adapter_of, error_cells, failed_cells, run_job

_THREAD_LIMITS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("LOKY_MAX_CPU_COUNT", "JAX_NUM_CPU_DEVICES", "PJRT_NPROC"),
)
_INHERITED = (
    *("jax_enable_x64", "jax_compilation_cache_dir", "jax_compilation_cache_max_size"),
    "jax_persistent_cache_min_compile_time_secs",
)
# With psutil installed, loky replaces a worker that has grown by 300 MB, as any does that compiles.
# `run_job` bounds the compiled programs, so this is only for a plug-in that really leaks.
_LEAK_BYTES = 4_000_000_000


class Workers:
    """Runs jobs side by side. One that overruns or crashes fails, and its process is replaced."""

    def __init__(self, count: int | None, timeout: float | None) -> None:
        count = count or loky.cpu_count()
        self._timeout = timeout
        self._environment = _environment()  # Read now: a setting may hold in this thread only.
        self._threads = futures.ThreadPoolExecutor(count)
        self._idle: queue.SimpleQueue[loky.ProcessPoolExecutor] = queue.SimpleQueue()
        self._started: list[loky.ProcessPoolExecutor] = []
        self._closing: futures.Future[None] = futures.Future()

    def submit(self, job: Job) -> futures.Future[list[Cell]]:
        """Queues a job."""
        return self._threads.submit(self._run, job)

    def close(self) -> None:
        """Drops the queued jobs and ends the processes, without waiting for running jobs."""
        self._closing.set_result(None)
        self._threads.shutdown(cancel_futures=True)
        for process in self._started:
            process.shutdown(kill_workers=True)

    def _run(self, job: Job) -> list[Cell]:
        try:
            process = self._idle.get_nowait()
        except queue.Empty:
            process = loky.ProcessPoolExecutor(
                1, initializer=_initialise, initargs=(os.getpid(),), env=self._environment
            )
            self._started.append(process)
        limit = self._timeout and self._timeout * len(job.trial.numbers)
        try:
            self._wait(process.submit(_import_libraries, job.contender), None)
            cells = self._wait(process.submit(run_job, job), limit)
        except TimeoutError:
            message = f"Stopped after {self._timeout or 0:g} s. Raise --timeout to try again."
            cells = failed_cells(job, "timeout", message, self._timeout or 0.0)
        except pickle.PicklingError as error:
            # The line below a traceback's frames. From Python 3.14, pickle's notes follow it.
            *_, cause = error, *re.findall(r"(?m)^ .*\n(\w.*)", str(error.__cause__))
            advice = "Make what it needs, such as a flag's value, a parameter, or use --workers=0."
            cells = failed_cells(
                job, "error", f"The method cannot go to a worker ({cause}). {advice}"
            )
        except Exception as error:  # The process died.
            cells = error_cells(job, error)
        else:
            self._idle.put(process)
            return cells
        process.shutdown(kill_workers=True)
        return cells

    def _wait(self, future: futures.Future[list[Cell]], limit: float | None) -> list[Cell]:
        either: list[futures.Future] = [future, self._closing]
        futures.wait(either, limit, return_when=futures.FIRST_COMPLETED)
        return future.result(timeout=0)


def _environment() -> dict[str, str]:
    """Workers stay off the GPU, where each would claim most of the memory."""
    settings = {name.upper(): getattr(jax.config, name) for name in _INHERITED}
    environment = {name: str(value) for name, value in settings.items() if value is not None}
    if "LOKY_MAX_MEMORY_LEAK_SIZE" not in os.environ:
        environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(_LEAK_BYTES)
    return environment | dict.fromkeys(_THREAD_LIMITS, "1") | {"JAX_PLATFORMS": "cpu"}


def _initialise(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this process if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _import_libraries(contender: Contender) -> None:
    """Takes one-off costs outside any cell's time. Unpickling imports a method's libraries."""
    importlib.import_module(adapter_of(contender))
