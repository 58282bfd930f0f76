"""Freeing old compiled programs before their mappings exhaust the process."""

import math
import time
from pathlib import Path

import jax

# Linux aborts a process at 65,530 mappings by default, and a large program takes over a thousand.
MAX_MAPPINGS = 30_000
_MAPPINGS = Path("/proc/self/maps")
# Counting takes milliseconds, and few programs can be compiled or loaded in this time.
_SECONDS_BETWEEN_COUNTS = 0.25
_last_count = -math.inf


def count_mappings() -> int:
    """This process's memory mappings on Linux, and 0 on a system that does not list them."""
    return _MAPPINGS.read_bytes().count(b"\n") if _MAPPINGS.exists() else 0


def release_programs_if_crowded() -> None:
    """Clears JAX's in-memory caches if the process holds too many memory mappings.

    Call it before work that may compile. It changes no result, and is safe while tracing.
    """
    global _last_count
    if time.monotonic() - _last_count < _SECONDS_BETWEEN_COUNTS:
        return
    if count_mappings() > MAX_MAPPINGS:
        jax.clear_caches()
    _last_count = time.monotonic()
