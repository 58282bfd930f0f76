"""Settings for the tests and the docstring examples."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from ucml_jax._runtime.cache_repair import repair_cache

# Subprocesses inherit these. Two host devices put every sweep through sharding, and the tests
# spend their time compiling, which is much quicker without the optimiser and with one cache.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Each core already has a test process.
os.environ.setdefault("MPLBACKEND", "agg")
if version("jaxlib").startswith("0.10."):  # Later ones abort on this flag.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # The xdist workers inherit this choice.
    # JAX keys each entry by its program, compiler version and flags, so none can go stale. The
    # host's name keeps machine code from reaching another processor through a shared disk.
    _CACHE = Path(__file__).parent / ".jax_cache" / platform.node()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(_CACHE)
    # With a size limit JAX also locks the folder, so no process reads half an entry.
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    repair_cache(_CACHE, bounded=True)
