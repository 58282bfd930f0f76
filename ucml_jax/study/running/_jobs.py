"""Running a job: the one interface behind which records and estimators look alike."""

import dataclasses
import importlib

import jax
import numpy as np

from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._runtime.timing import timed_warm
from ucml_jax.study.methods import Contender
from ucml_jax.study.running._cells import Cell, Job


def adapter_of(contender: Contender) -> str:
    """The module whose `run` fits a method. That of estimators loads scikit-learn."""
    return f"{__package__}.{'_records' if contender.is_record else '_estimators'}"


def run_job(job: Job) -> list[Cell]:
    """Gives a timed cell for each of the job's splits. An exception becomes failed cells."""
    adapter = importlib.import_module(adapter_of(job.contender))
    release_programs_if_crowded()
    try:
        cells, warm, compiling = timed_warm(adapter.run, *job)
        if job.contender.is_record and job.trial.protocol.time_stages:
            cells = adapter.with_stage_times(*job, cells, warm)
    except Exception as error:  # One bad cell must not end a study.
        return error_cells(job, error)
    seconds, compiling = (warm + compiling) / len(cells), compiling / len(cells)
    return [dataclasses.replace(c, seconds=seconds, compile_seconds=compiling) for c in cells]


def run_job_at(job: Job, float64: bool) -> list[Cell]:
    """`run_job` in a thread or process that does not share the caller's precision."""
    with jax.enable_x64(float64):
        return run_job(job)


def uses_float64() -> bool:
    """Whether JAX's 64-bit mode is on in this thread."""
    return jax.dtypes.canonicalize_dtype(float) == np.float64


def error_cells(job: Job, error: Exception) -> list[Cell]:
    """The cells of a job that ended in an exception."""
    return failed_cells(job, "error", f"{type(error).__name__}: {error}")


def failed_cells(job: Job, status: str, message: str, seconds: float = 0.0) -> list[Cell]:
    """The cells of a job that gave no answer."""
    cell = Cell(status, message=" ".join(message.split()), seconds=seconds)
    return [cell] * len(job.trial.numbers)
