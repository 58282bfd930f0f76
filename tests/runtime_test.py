"""The tricks in `_runtime` work, and JAX still gives a reason for each.

Those on forks and on Ctrl-C are also tested in threads_test.py and interruption_test.py.
"""

import gc
import os
import re
import subprocess
import sys
import types
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow
import pytest

from ucml_jax._runtime import cache_repair, compiling, settings

# JAX reports a failed read or write of its cache as a warning.
COMMAND = """
import errno, gc, sys, tempfile, jax, numpy, ucml_jax
from ucml_jax._base import progress
from ucml_jax._runtime.settings import configure_jax

def refuse(**_):  # Permissions would not stop root.
    raise OSError(errno.EROFS, "Read-only file system")

{}
for name in sys.argv[1:]:
    getattr(jax.numpy, name)(numpy.ones(3))
"""
BATCHED = """
import os, jax, jax.numpy as jnp, numpy as np
from ucml_jax import Method, splits, sweep

def fit(data, params):
    ridges = params["ridge"] * jnp.arange(1.0, 65)[:, None, None] * jnp.eye(48)
    return jnp.linalg.cholesky(data.x.T @ data.x + ridges).mean((0, 1)), None

method = Method(fit=fit, score=lambda weights, x: x @ weights, params={"ridge": 1.0})
x, y = np.random.default_rng(0).normal(size=(300, 48)), np.arange(300) < 30
halves = splits.stratified(y, 2 * os.cpu_count())
assert not sweep.run(method, jax.random.key(0), x, y, halves, {"ridge": range(1, 6)}).status.any()
"""
CONTENT = np.random.default_rng(0).bytes(5000)


def run(folder, start, *names):
    """The standard error of a process that compiles these functions after some first lines."""
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**24),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-c", COMMAND.format(start), *names]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.slow
def test_jax_does_not_recover_from_a_damaged_cache_until_a_command_repairs_it(tmp_path):
    run(tmp_path, "configure_jax()", "sin", "cos")
    [cut] = tmp_path.glob("jit_sin-*-cache")
    [last_use] = tmp_path.glob("jit_cos-*-atime")
    cut.write_bytes(cut.read_bytes()[:100])
    last_use.unlink()

    alone = run(tmp_path, "", "sin", "tan")
    assert "Error reading" in alone
    assert "Error writing" in alone or jax.__version_info__ >= (0, 11)  # Mended by 0.12.
    assert cut.stat().st_size == 100

    assert "compilation cache" not in run(tmp_path, "configure_jax()", "sin", "tan")
    assert cut.stat().st_size > 100
    assert len(list(tmp_path.glob("*-cache"))) == len(list(tmp_path.glob("*-atime"))) == 3


@pytest.mark.slow
def test_a_read_only_cache_is_still_read_and_gives_one_true_note(tmp_path):
    run(tmp_path, "configure_jax()", "sin")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    start = (
        "tempfile.TemporaryFile = refuse; progress._FIRST_LINE_SECONDS = 1e-4; configure_jax();"
        "jax.monitoring.register_event_listener("
        "lambda event, **_: event.endswith('cache_hits') and print('hit', file=sys.stderr))"
    )
    lines = run(tmp_path, start, "sin", "cos", "tan").splitlines()
    [note] = [line for line in lines if line != "hit"]
    assert lines.count("hit") == 1
    assert f"{tmp_path} cannot be written (Read-only file system)" in note
    assert "Later runs" not in note
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_gives_one_warning(tmp_path):
    (tmp_path / "file").touch()
    printed = run(tmp_path / "file" / "cache", "ucml_jax.enable_compilation_cache()", "sin", "cos")
    assert printed.count("Warning") == 1
    assert "cannot be written" in printed


@pytest.mark.parametrize(("is_own", "size"), [(True, 512 * 2**20), (False, -1)])
def test_only_the_commands_own_cache_is_bounded(monkeypatch, tmp_path, is_own, size):
    folder = None if is_own else str(tmp_path)
    values = {"jax_compilation_cache_dir": folder, "jax_compilation_cache_max_size": -1}
    config = types.SimpleNamespace(values=values, update=values.__setitem__)
    with monkeypatch.context() as patch:
        patch.delenv("JAX_COMPILATION_CACHE_MAX_SIZE", raising=False)
        patch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
        patch.setattr(jax, "config", config)
        settings.enable_compilation_cache()
    assert values["jax_compilation_cache_max_size"] == size


@pytest.mark.slow
def test_a_command_spares_the_collector_the_objects_that_jax_leaves(tmp_path):
    start = (
        "import atexit; report = lambda *values: print(*values, file=sys.stderr);"
        "atexit.register(lambda: report(gc.get_freeze_count(), gc.get_threshold()[0]));"
        "configure_jax()"
    )
    frozen, threshold = map(int, run(tmp_path, start).split())
    assert frozen > threshold >= 50_000


def test_jax_runs_python_code_in_the_collector_where_an_interrupt_is_dropped():
    assert any(callback.__module__.startswith("jax.") for callback in gc.callbacks)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="The pass is the CPU's.")
def test_xla_still_has_the_pass_that_a_program_does_without():
    total = compiling.program()(lambda x: x.sum())
    x = np.ones(200, np.float32)
    assert "reduce-window" in total.plain.lower(x).compile().as_text()
    assert "reduce-window" not in total.quick.lower(x).compile().as_text()


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU calls LAPACK.")
def test_a_program_gives_lapack_one_matrix_at_a_time_wherever_the_call_lies():
    def parts(a, module=jnp):
        linalg = module.linalg
        values = linalg.eigvalsh(a), linalg.svdvals(a), abs(linalg.qr(a)[1])
        return linalg.cholesky(a), linalg.solve(a, a @ a), *values

    def nested(a):
        return jax.lax.cond(a.sum() > 0, parts, lambda b: parts(-b), a)

    program = compiling.program()(lambda a: jax.lax.map(jax.jit(nested), a))
    roots = np.random.default_rng(0).uniform(size=(2, 3, 5, 4, 4))
    a = np.float32(roots @ roots.mT + np.eye(4))
    batched = re.compile(r"@lapack.*\(tensor<3x5x4x4")
    assert batched.search(program.plain.lower(a).as_text())
    assert not batched.search(program.quick.lower(a).as_text())
    for found, expected in zip(program(a), parts(a, np), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.slow
def test_a_sweep_of_a_users_batched_factorisations_ends():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(os.cpu_count()), "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", BATCHED], env=environment, timeout=120, check=True)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, jax.jacfwd, jax.checkpoint])
def test_a_program_works_under_a_transformation_of_an_argument_or_a_closure(transform):
    apply = compiling.program(0)(lambda function, x: function(x))
    expected = 3.0 if transform in (jax.grad, jax.jacfwd) else 6.0
    assert transform(lambda a: apply(lambda x: 3 * x, a))(2.0) == expected
    assert transform(lambda a: apply(lambda x: a * x, 3.0))(2.0) == expected


@pytest.mark.parametrize("shape", [(4_000_000,), (1_000_000, 3)])
def test_a_program_keeps_long_sums_accurate(shape):
    x = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
    total = compiling.program()(lambda x: (x * x).sum(0))(x)
    np.testing.assert_allclose(total, (x.astype(float) ** 2).sum(0), rtol=2e-5)


@pytest.mark.parametrize(
    "whole", [zlib.compress(CONTENT), pyarrow.compress(CONTENT, "zstd", True)], ids=["zlib", "zstd"]
)
def test_only_entries_that_are_cut_short_go_even_if_once_whole(tmp_path, whole):
    kept, *cut = (tmp_path / f"jit_f-{str(digit) * 64}-cache" for digit in range(5))
    for entry in (kept, *cut):
        entry.write_bytes(whole)
    (tmp_path / "users-cache").write_text("Not JAX's.")
    cache_repair.repair_cache(tmp_path, bounded=False)
    for entry, size in zip(cut, (0, 4, 2000, -1), strict=True):
        entry.write_bytes(whole[:size])
    cache_repair.repair_cache(tmp_path, bounded=False)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {kept.name, "users-cache"}
