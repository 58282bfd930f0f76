"""Running a job: the one interface behind which records and estimators look alike."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from ucml_jax.study._cells import Cell, Job
from ucml_jax.study._records import run_record


def run_job(job: Job) -> list[Cell]:
    """Gives a timed cell for each of the job's splits. An exception becomes failed cells."""
    if job.contender.is_record:
        adapter = run_record
    else:
        from ucml_jax.study._estimators import run_estimator as adapter
    with _compile_spans() as spans:
        try:
            batches = job.trial.by_width()
            start = time.perf_counter()
            cells: dict[int, Cell] = {}
            for positions, x in batches:
                answers = adapter(job.contender, job.trial.part(positions), x)
                cells.update(zip(positions, answers, strict=True))
        except Exception as error:  # One bad cell must not end a study.
            return raised(job, error)
        seconds = (time.perf_counter() - start) / len(cells)
    compiling = _covered(spans) / len(cells)
    return [
        dataclasses.replace(cells[position], seconds=seconds, compile_seconds=compiling)
        for position in sorted(cells)
    ]


def run_job_at(job: Job, float64: bool) -> list[Cell]:
    """`run_job` in a thread or process that does not share the caller's precision."""
    with jax.enable_x64(float64):
        return run_job(job)


def uses_float64() -> bool:
    """Whether JAX's 64-bit mode is on in this thread."""
    return jax.dtypes.canonicalize_dtype(float) == np.float64


def raised(job: Job, error: Exception) -> list[Cell]:
    """The cells of a job that ended in an exception."""
    return failed(job, "error", f"{type(error).__name__}: {error}")


def failed(job: Job, status: str, message: str, seconds: float = 0.0) -> list[Cell]:
    """The cells of a job that gave no answer."""
    cell = Cell(status, message=" ".join(message.split()), seconds=seconds)
    return [cell] * len(job.trial.numbers)


@contextlib.contextmanager
def _compile_spans() -> Iterator[list[tuple[float, float]]]:
    spans = []

    def listen(event: str, start_time: float, end_time: float, **details: Any) -> None:
        if "/compile/" in event:
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        yield spans
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)


def _covered(spans: list[tuple[float, float]]) -> float:
    """The time inside any span. They nest, since a traced function traces those that it calls."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
