"""Running the cells that the store does not hold yet."""

import collections
import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent import futures

import tqdm

from ucml_jax._errors import InputError
from ucml_jax.study._cells import Cell, Job
from ucml_jax.study._contender import Contender
from ucml_jax.study._jobs import raised, run_job, run_job_at, uses_float64
from ucml_jax.study._protocol import Trial
from ucml_jax.study._registry import check_positive_is_rare
from ucml_jax.study._results import Results, collect
from ucml_jax.study._store import Key, Store, keys_of


def evaluate(
    trials: Iterable[Trial],
    contenders: Sequence[Contender],
    *,
    store: str | os.PathLike[str] | None = None,
    fresh: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    executor: futures.Executor | None = None,
    progress: bool = False,
) -> Results:
    """Tunes, fits and scores each method on each split of each trial.

    A record runs over all of a trial's splits at once, in this process. Estimators then run a
    split at a time, in worker processes. A cell that fails gets a status and no metrics.

    Args:
        trials: From `Protocol.trial`.
        contenders: From `contenders`, or your own.
        store: A folder that keeps each finished cell, so that it is computed only once. Cells
            that raised an error are tried again, and timed-out ones under a longer limit.
        fresh: Compute every cell again, and replace the stored one.
        workers: How many single-threaded processes; one per core by default. With 0, everything
            runs in this process.
        timeout: Seconds per cell, after which its worker is killed. Records then run in the
            workers too, with that much time for each split of their batch.
        scheduler: The address of a Dask scheduler, whose workers then run all jobs. They need no
            shared files: each job carries its data and any code from the current folder.
        executor: Runs all jobs in place of this process and the workers. Each job carries its own
            data, and only this process writes to the store.
        progress: Report progress on standard error.
    """
    if workers is not None and workers < 0:
        raise InputError(f"workers must be 0 or more, not {workers}.")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"timeout must be a positive number of seconds, not {timeout}.")
    for name, value in {"--workers": workers, "--timeout": timeout, "executor": executor}.items():
        if scheduler is not None and value is not None:
            raise InputError(f"{name} does not apply to the workers of --scheduler. Leave one out.")
    if timeout is not None and (workers == 0 or executor is not None):
        raise InputError("A timeout needs worker processes to kill. Leave it out, or use workers.")
    jobs, keys = _plan(trials, contenders)
    with contextlib.closing(Store(store)) as saved:
        found = [
            None if fresh else _reusable(saved, each, job.trial.protocol.calibrate, timeout)
            for job, each in zip(jobs, keys, strict=True)
        ]
        cells = {index: each for index, each in enumerate(found) if each is not None}
        pending = {index: job for index, job in enumerate(jobs) if index not in cells}
        report = _Progress(jobs, list(pending.values()), progress)
        if scheduler is not None and pending:
            finished = _run_remotely(pending, scheduler, report.say)
        else:
            finished = _run(pending, workers, timeout, executor)
        with contextlib.closing(report), contextlib.closing(finished):
            for index, answer in finished:
                saved.put(keys[index], answer)
                cells[index] = answer
                report.advance(jobs[index], answer)
    return collect((job, cells[index], index not in pending) for index, job in enumerate(jobs))


def _plan(
    trials: Iterable[Trial], contenders: Sequence[Contender]
) -> tuple[list[Job], list[list[Key]]]:
    if len({contender.name for contender in contenders}) < len(contenders):
        raise InputError("Two methods have the same name. Rename one of them.")
    jobs, keys = [], []
    for trial in trials:
        check_positive_is_rare(trial, contenders)
        singles = [trial._part([position]) for position in range(len(trial.numbers))]
        for contender in contenders:
            for part in [trial] if contender.is_record else singles:
                jobs.append(Job(contender, part))
                keys.append(keys_of(jobs[-1], trial._data_hash))
    if not jobs:
        raise InputError("There is nothing to run. Give at least one data set and one method.")
    return jobs, keys


def _reusable(
    store: Store, keys: list[Key], calibrate: bool, timeout: float | None
) -> list[Cell] | None:
    cells = []
    for cell in map(store.get, keys):
        if cell is None or cell.status == "error":
            return None
        if cell.status == "timeout" and cell.seconds < (timeout or math.inf):
            return None
        if calibrate and cell.scores is not None and cell.held_out is None:
            return None
        cells.append(cell)
    return cells


def _run(
    jobs: dict[int, Job],
    workers: int | None,
    timeout: float | None,
    executor: futures.Executor | None,
) -> Generator[tuple[int, list[Cell]], None, None]:
    """Yields each job's cells as it ends."""
    elsewhere = {}
    for index, job in jobs.items():
        if executor is None and timeout is None and (job.contender.is_record or workers == 0):
            yield index, run_job(job)
        else:
            elsewhere[index] = job
    if not elsewhere:
        return
    with contextlib.ExitStack() as stack:
        if executor is None:
            from ucml_jax.study._workers import Workers

            pool = stack.enter_context(contextlib.closing(Workers(workers, timeout)))
            running = {pool.submit(job): index for index, job in elsewhere.items()}
        else:
            run = functools.partial(run_job_at, float64=uses_float64())
            running = {executor.submit(run, job): index for index, job in elsewhere.items()}
        stack.callback(lambda: [future.cancel() for future in running])
        for future in futures.as_completed(running):
            yield running[future], future.result()


def _run_remotely(
    jobs: dict[int, Job], scheduler: str, say: Callable[[str], None]
) -> Generator[tuple[int, list[Cell]], None, None]:
    from ucml_jax.study._cluster import run_on_cluster

    calls = {index: functools.partial(run_job, job) for index, job in jobs.items()}
    with contextlib.closing(run_on_cluster(scheduler, calls, say)) as answers:
        for index, answer in answers:
            yield index, raised(jobs[index], answer) if isinstance(answer, Exception) else answer


class _Progress:
    """A line as each method ends on each data set, and on a terminal a bar beneath them."""

    def __init__(self, jobs: list[Job], pending: list[Job], shown: bool) -> None:
        self._shown = shown
        self._left = collections.Counter(map(self._name, pending))
        self._cells: dict[str, list[Cell]] = collections.defaultdict(list)
        self._total, to_run = (sum(len(j.trial.numbers) for j in each) for each in (jobs, pending))
        self._done = self._total - to_run
        self.say(f"{to_run} cells to compute, {self._done} found in the store")
        hidden = not (shown and to_run and sys.stderr.isatty())
        self._bar = None if hidden else tqdm.tqdm(total=to_run, unit="cell", leave=False)

    def advance(self, job: Job, cells: list[Cell]) -> None:
        name = self._name(job)
        self._left[name] -= 1
        self._cells[name] += cells
        self._done += len(cells)
        if self._bar is not None:
            self._bar.update(len(cells))
        if not self._left[name]:
            ended = self._cells.pop(name)
            failures = sum(cell.scores is None for cell in ended)
            remark = f", {failures} FAILED" if failures else ""
            seconds = sum(cell.seconds for cell in ended)
            self.say(f"[{self._done}/{self._total}] {name}: {seconds:.1f} s{remark}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def say(self, line: str) -> None:
        if self._shown:
            tqdm.tqdm.write(line, sys.stderr, nolock=True)

    @staticmethod
    def _name(job: Job) -> str:
        tags = (f"{name} {value}" for name, value in job.trial.tags.items())
        return ", ".join([job.trial.dataset.name, *tags, job.contender.name])
