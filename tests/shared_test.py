"""The helpers that the packages share."""

import collections
import math
import threading
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ucml_jax import Status
from ucml_jax._base import progress
from ucml_jax._core import arrays, programs
from ucml_jax._core.status import status_of

Info = collections.namedtuple("Info", "steps status")


@pytest.mark.parametrize("info", [Info(3, 10), {"status": 10}, types.SimpleNamespace(status=10)])
def test_a_status_is_read_from_any_kind_of_info(info):
    assert status_of(info) == Status.NON_FINITE


@pytest.mark.parametrize("info", [None, {}, {"steps": 3}, ()])
def test_an_info_without_a_status_is_ok(info):
    assert status_of(info) == Status.OK


@pytest.fixture
def mappings(tmp_path, monkeypatch):
    """Makes the process seem to hold a given number of mappings, not yet counted."""

    def pretend(count):
        (tmp_path / "maps").write_text("\n" * count)
        monkeypatch.setattr(programs, "_MAPPINGS", tmp_path / "maps")
        monkeypatch.setattr(programs, "_last_count", -math.inf)
        monkeypatch.setattr(programs, "_SECONDS_BETWEEN_COUNTS", 1e9)

    return pretend


@pytest.mark.parametrize(("count", "releases"), [(1_000, 0), (60_000, 1)])
def test_programs_are_freed_when_crowded_and_not_on_every_call(
    mappings, monkeypatch, count, releases
):
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(1))
    mappings(count)
    for _ in range(3):
        programs.release_programs_if_crowded()
    assert len(calls) == releases


def test_programs_can_be_freed_while_tracing(mappings):
    def cube(x):
        square = jnp.square(x)
        programs.release_programs_if_crowded()
        return square * x

    mappings(60_000)
    assert jax.jit(jax.vmap(jax.grad(cube)))(jnp.arange(3.0)).tolist() == [0, 3, 12]


def test_a_log_gets_a_few_plain_lines_of_the_outer_task(monkeypatch, capsys):
    clock = types.SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(progress, "time", clock)
    with progress.progress("Scoring", "row", True) as outer:
        for _ in range(10):
            for _ in progress.progress("Explaining", "column", True, "abc"):
                clock.seconds += 1
            outer.update(500)
    for _ in progress.progress("Fitting", "fit", True, range(3)):
        clock.seconds += 1
    assert capsys.readouterr().err == (
        "Scoring: row 500, after 3 s\nScoring: row 1,000, after 6 s\n"
        "Scoring: row 2,000, after 12 s\nScoring: row 4,000, after 24 s\n"
        "Fitting: fit 2 of 3, after 2 s\n"
    )


def test_a_step_is_named_only_if_it_outlasts_the_wait(capsys, monkeypatch):
    with progress.waiting("Quick"):
        pass
    monkeypatch.setattr(progress, "_FIRST_LINE_SECONDS", 0.001)
    with progress.waiting("Slow"):
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()
    assert capsys.readouterr().err == "Slow...\n"


@pytest.mark.parametrize(
    ("rows", "count", "reached"), [(700, 257, 512), (700, 700, 700), (9, 2, 9)]
)
def test_a_map_of_the_leading_rows_stops_at_the_end_of_their_last_chunk(rows, count, reached):
    x = np.arange(3.0 * rows, dtype=np.float32).reshape(rows, 3)
    found = arrays.map_leading(
        lambda a: a.sum(1) + 1, x, arrays.extent(np.arange(rows) == count - 1)
    )
    np.testing.assert_array_equal(found, np.where(np.arange(rows) < reached, x.sum(1) + 1, 0))
