"""The helpers that the packages share."""

import collections
import math
import types

import jax
import jax.numpy as jnp
import pytest

from ucml_jax import Status, _programs
from ucml_jax._status import status_of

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
        monkeypatch.setattr(_programs, "_MAPPINGS", tmp_path / "maps")
        monkeypatch.setattr(_programs, "_last_count", -math.inf)
        monkeypatch.setattr(_programs, "_SECONDS_BETWEEN_COUNTS", 1e9)

    return pretend


@pytest.mark.parametrize(("count", "releases"), [(1_000, 0), (60_000, 1)])
def test_programs_are_freed_when_crowded_and_not_on_every_call(
    mappings, monkeypatch, count, releases
):
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(1))
    mappings(count)
    for _ in range(3):
        _programs.release_programs_if_crowded()
    assert len(calls) == releases


def test_programs_can_be_freed_while_tracing(mappings):
    def cube(x):
        square = jnp.square(x)
        _programs.release_programs_if_crowded()
        return square * x

    mappings(60_000)
    assert jax.jit(jax.vmap(jax.grad(cube)))(jnp.arange(3.0)).tolist() == [0, 3, 12]
