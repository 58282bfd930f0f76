"""Settings for the tests and the docstring examples."""

import os
import tempfile
from importlib.metadata import version

# Subprocesses inherit these. Two host devices put every sweep through sharding, and the tests
# spend their time compiling, which is much quicker without the optimiser and with one cache.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Each core already has a test process.
os.environ.setdefault("MPLBACKEND", "agg")
_CACHE = tempfile.TemporaryDirectory(prefix="ucml-test-cache-")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _CACHE.name)
if version("jaxlib").startswith("0.10."):  # Later ones abort on this flag.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
