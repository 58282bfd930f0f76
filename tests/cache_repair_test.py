"""A damaged compilation cache works again after a command has started."""

import os
import subprocess
import sys
import zlib

import numpy as np
import pyarrow
import pytest

from ucml_jax._runtime import cache_repair

# JAX reports a failed read or write of its cache as a warning.
COMMAND = """
import sys, warnings, jax, numpy
from ucml_jax._runtime.settings import configure_jax

configure_jax()
warnings.filterwarnings("error", ".*compilation cache")
for name in sys.argv[1:]:
    getattr(jax.numpy, name)(numpy.ones(3))
"""
CONTENT = np.random.default_rng(0).bytes(5000)


@pytest.mark.slow
def test_jax_reads_and_writes_a_damaged_cache_again(tmp_path):
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**24),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    subprocess.run([sys.executable, "-c", COMMAND, "sin", "cos"], env=environment, check=True)
    (cut,), (last_use,) = tmp_path.glob("jit_sin-*-cache"), tmp_path.glob("jit_cos-*-atime")
    cut.write_bytes(cut.read_bytes()[:100])
    last_use.unlink()
    subprocess.run([sys.executable, "-c", COMMAND, "sin", "tan"], env=environment, check=True)
    assert cut.stat().st_size > 100
    assert len(list(tmp_path.glob("*-cache"))) == len(list(tmp_path.glob("*-atime"))) == 3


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
