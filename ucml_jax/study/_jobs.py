"""Running a job: the one interface behind which records and estimators look alike."""

import dataclasses
import sys
from pathlib import Path

import jax
import numpy as np

from ucml_jax.study._cells import Cell, Job
from ucml_jax.study._clock import timed_warm
from ucml_jax.study._records import run_record

# Linux allows a process 65,530 memory maps by default, and a large program takes over a thousand.
_MAX_MAPS = 30_000


def run_job(job: Job) -> list[Cell]:
    """Gives a timed cell for each of the job's splits. An exception becomes failed cells."""
    if job.contender.is_record:
        adapter = run_record
    else:
        from ucml_jax.study._estimators import run_estimator as adapter

    def run(batches: list[tuple[list[int], np.ndarray]]) -> dict[int, Cell]:
        cells: dict[int, Cell] = {}
        for positions, x in batches:
            answers = adapter(job.contender, job.trial._part(positions), x)
            cells.update(zip(positions, answers, strict=True))
        return cells

    _release_programs_if_crowded()
    try:
        cells, warm, compiling = timed_warm(run, job.trial._by_width())
    except Exception as error:  # One bad cell must not end a study.
        return raised(job, error)
    seconds, compiling = (warm + compiling) / len(cells), compiling / len(cells)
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


def _release_programs_if_crowded() -> None:
    """Frees the compiled programs, which pile up as estimators meet data of many shapes."""
    maps = Path("/proc/self/maps")
    if sys.platform == "linux" and maps.read_bytes().count(b"\n") > _MAX_MAPS:
        jax.clear_caches()
