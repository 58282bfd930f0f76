"""Running the cells that the store does not hold yet."""

import contextlib
import functools
import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import listing
from ucml_jax._core.metric_names import Metrics, named_metrics
from ucml_jax.study.methods import Contender, check_suitable
from ucml_jax.study.methods._source import edited_modules
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import Cell, Job, batches
from ucml_jax.study.running._cluster import run_on_cluster
from ucml_jax.study.running._jobs import error_cells, run_job, run_job_at, uses_float64
from ucml_jax.study.running._keys import (
    Key,
    Provenance,
    data_hash,
    digest,
    keys_of,
    provenance_of,
    why_stale,
)
from ucml_jax.study.running._progress import Progress
from ucml_jax.study.running._results import Results, collect, further_metrics
from ucml_jax.study.running._store import Store


class _Planned(NamedTuple):
    job: Job
    keys: list[Key]
    provenance: Provenance
    has_user_code: bool
    hashed_at: float


def evaluate(
    trials: Iterable[Trial],
    contenders: Sequence[Contender],
    *,
    store: str | os.PathLike[str] | None = None,
    fresh: bool = False,
    reuse: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    executor: futures.Executor | None = None,
    progress: bool = False,
    metrics: Metrics = (),
) -> Results:
    """Tunes, fits and scores each method on each split of each trial.

    A record runs in this process, over as many of a trial's splits at once as bounded memory
    allows. Estimators then run a split at a time, in worker processes.

    Args:
        trials: From `Protocol.trial`.
        contenders: From `contenders`, or your own.
        store: A folder that keeps each finished cell, for reuse while the code that made it is
            unchanged. Cells that raised an error are tried again, and timed-out ones under a
            longer limit.
        fresh: Compute every cell again, and replace the stored one.
        reuse: Reuse stored cells of your own code too. By default they serve only to resume a
            command that was stopped, since the store cannot see all that such code reads.
        workers: How many single-threaded processes; one per core by default. With 0, everything
            runs in this process.
        timeout: Seconds per cell, after which its worker is killed. Records then run in the
            workers too, with that much time for each split of their batch.
        scheduler: The address of a Dask scheduler, whose workers then run all jobs. They need no
            shared files: each job carries its data and any code from the current folder.
        executor: Runs all jobs in place of this process and the workers. Each job carries its own
            data, and only this process writes to the store.
        progress: Report progress on standard error, with the reason for any recomputation.
        metrics: Further columns, as for `sweep.run`, such as `{"name": f}`. They are computed from
            the stored scores, so a new one costs no fit.

    Returns:
        A row of metrics for each cell, and its scores. One that fails has a status and no metrics.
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
    plan = _plan(trials, contenders)
    jobs, further = [each.job for each in plan], named_metrics(metrics)
    for job in jobs:
        further_metrics(further, job.trial)
    run = _run_name(plan)
    with contextlib.closing(Store(store)) as saved:
        found = [None if fresh else _reusable(saved, each, timeout, reuse, run) for each in plan]
        cells = {index: each for index, each in enumerate(found) if each is not None}
        pending = {index: job for index, job in enumerate(jobs) if index not in cells}
        report = Progress(jobs, list(pending.values()), progress)
        for line in () if fresh else _recompute_notices(saved, plan, found, reuse):
            report.write(line)
        if scheduler is not None and pending:
            modules = {name for index in pending for name in plan[index].provenance}
            finished = _run_remotely(pending, scheduler, modules)
        else:
            finished = _run(pending, workers, timeout, executor)
        with contextlib.closing(report), contextlib.closing(finished):
            for index, answer in finished:
                each = plan[index]
                if store is not None and _source_is_unedited(each):
                    saved.put(
                        each.keys, answer, each.provenance, run if each.has_user_code else None
                    )
                cells[index] = answer
                report.advance(jobs[index], answer)
        if any(each.has_user_code for each in plan) and (pending or not reuse):
            saved.finish(run)
    done = ((job, cells[index], index not in pending) for index, job in enumerate(jobs))
    return collect(done, further)


def gather(calls: Iterable[Callable[[], Any]], scheduler: str | None = None) -> list[Any]:
    """Makes calls of your own, here or on a cluster. Nothing is stored.

    Args:
        calls: Functions without arguments, such as `functools.partial` makes.
        scheduler: The address of a Dask scheduler; by default they run in this process.

    Returns:
        Their results, in order.
    """
    if scheduler is None:
        return [call() for call in calls]
    results = {}
    answers = run_on_cluster(scheduler, dict(enumerate(calls)), ["ucml_jax.study"])
    with contextlib.closing(answers):
        for index, answer in answers:
            if isinstance(answer, Exception):
                raise InputError(f"On the cluster: {type(answer).__name__}: {answer}")
            results[index] = answer
    return [results[index] for index in sorted(results)]


def _plan(trials: Iterable[Trial], contenders: Sequence[Contender]) -> list[_Planned]:
    if len({contender.name for contender in contenders}) < len(contenders):
        raise InputError("Two methods have the same name. Rename one of them.")
    provenance = functools.cache(lambda at, protocol: provenance_of(contenders[at], protocol))
    plan, now = [], time.time()
    for trial in trials:
        check_suitable(trial.dataset, contenders)
        data = data_hash(trial.dataset)
        for at, contender in enumerate(contenders):
            origin, has_user_code = provenance(at, trial.protocol)
            for part in batches(contender, trial):
                job = Job(contender, part)
                plan.append(_Planned(job, keys_of(job, data, origin), origin, has_user_code, now))
    if not plan:
        raise InputError("There is nothing to run. Give at least one data set and one method.")
    return plan


def _run_name(plan: list[_Planned]) -> str:
    """The same for the same command. In a notebook anything may have changed, so none repeats."""
    is_command = hasattr(sys.modules["__main__"], "__file__")
    return digest([[each.keys for each in plan], sys.argv[1:] if is_command else time.time_ns()])


def _source_is_unedited(planned: _Planned) -> bool:
    """Whether the source that was hashed is surely the code that this process runs."""
    if edited := edited_modules(planned.provenance, planned.hashed_at):
        warnings.warn(
            f"{listing(edited)} changed while Python was running, so the methods that use it "
            "do without the store. Restart Python to run the new code and store its cells.",
            stacklevel=1,
        )
    return not edited


def _recompute_notices(
    store: Store, plan: list[_Planned], found: list[list[Cell] | None], reuse: bool
) -> Iterable[str]:
    """Why each method's stored cells do not serve, where it has any."""
    lines = []
    for (job, (key, *_), provenance, has_user_code, _), cells in zip(plan, found, strict=True):
        name = job.contender.name
        stored = {} if cells else store.provenances(key)
        if stored and key.settings not in stored:
            lines.append(f"Recomputing {name}, since {why_stale(provenance, stored.values())}.")
        elif has_user_code and not reuse and cells:
            lines.append(f"Resuming {name} where this command stopped. --fresh starts again.")
        elif has_user_code and not reuse and stored:
            lines.append(f"Recomputing {name}, since it runs your own code. --reuse trusts it.")
    return (f"note: {line}" for line in dict.fromkeys(lines))


def _reusable(
    store: Store, planned: _Planned, timeout: float | None, reuse: bool, run: str
) -> list[Cell] | None:
    protocol = planned.job.trial.protocol
    resumed = {"unfinished_run": run} if planned.has_user_code and not reuse else {}
    cells = []
    for cell in (store.get(key, **resumed) for key in planned.keys):
        if cell is None or cell.status == "error":
            return None
        if cell.status == "timeout" and cell.seconds < (timeout or math.inf):
            return None
        lacks_scores = protocol.calibrate and cell.held_out is None
        lacks_times = protocol.time_stages and cell.fit_seconds is None
        if cell.scores is not None and (lacks_scores or lacks_times):
            return None
        cells.append(cell)
    return cells if _source_is_unedited(planned) else None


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
            from ucml_jax.study.running._workers import Workers

            pool = stack.enter_context(contextlib.closing(Workers(workers, timeout)))
            running = {pool.submit(job): index for index, job in elsewhere.items()}
        else:
            run = functools.partial(run_job_at, float64=uses_float64())
            running = {executor.submit(run, job): index for index, job in elsewhere.items()}
        stack.callback(lambda: [future.cancel() for future in running])
        for future in futures.as_completed(running):
            yield running[future], future.result()


def _run_remotely(
    jobs: dict[int, Job], scheduler: str, modules: set[str]
) -> Generator[tuple[int, list[Cell]], None, None]:
    calls = {index: functools.partial(run_job, job) for index, job in jobs.items()}
    with contextlib.closing(run_on_cluster(scheduler, calls, modules)) as answers:
        for index, answer in answers:
            yield (
                index,
                error_cells(jobs[index], answer) if isinstance(answer, Exception) else answer,
            )
