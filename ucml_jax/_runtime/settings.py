"""The JAX settings that suit a whole process. Commands apply them; the library only on request."""

import atexit
import gc
import math
import os
import tempfile
import warnings

import platformdirs

from ucml_jax._base.progress import announce_compiling
from ucml_jax._runtime.cache_repair import repair_cache

_CACHE_BYTES = 2**29


def enable_compilation_cache() -> str:
    """Keeps compiled programs on disk, so that later processes skip compiling them.

    Call it before JAX compiles anything. It turns on JAX's own cache for the whole process, whose
    key is a program's code, the compiler's version and flags, and the device. So an edit never
    finds a stale program. Entries that were cut short are removed. A folder that cannot be written
    is only read, with a warning.

    Returns:
        The folder: that of `JAX_COMPILATION_CACHE_DIR`, or else one in the user's cache folder,
        which is held to 512 MiB.
    """
    folder = _choose_cache()
    if problem := _open_cache(folder):
        warnings.warn(problem, stacklevel=2)
    return folder


def configure_jax() -> None:
    """Turns on the compilation cache and a host device per core, unless the user chose otherwise.

    Call it before JAX computes anything.
    """
    # Importing and tracing make many objects and little garbage. Each of these lines saves a tenth
    # of a command whose programs are cached: the first as it runs, and the second as it ends.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    import jax

    folder = _choose_cache()
    outlook = _open_cache(folder)
    if not outlook and folder and jax.config.values["jax_enable_compilation_cache"]:
        outlook = "Later runs will find the program in the cache."
    announce_compiling(f"Compiling for this size of table. {outlook}".strip())
    flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not flagged:
        import loky

        jax.config.update("jax_num_cpu_devices", loky.cpu_count())


def _choose_cache() -> str:
    """The user's folder, or else ours."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("ucml_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # Only in our own folder: other programs may use the user's without a bound.
        _set_default("jax_compilation_cache_max_size", _CACHE_BYTES)
    _set_default("jax_persistent_cache_min_compile_time_secs", 0)
    return str(jax.config.values["jax_compilation_cache_dir"])


def _open_cache(folder: str) -> str:
    """Repairs a local cache. If it cannot be written, keeps JAX from trying, and says why."""
    import jax

    if not folder or "://" in folder:
        return ""
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", math.inf)
        jax.config.update("jax_compilation_cache_max_size", -1)  # A bound makes each read write.
        if not os.access(folder, os.R_OK | os.X_OK) or not os.path.isdir(folder):
            jax.config.update("jax_compilation_cache_dir", None)
        return (
            f"New programs are compiled in every run, since the cache {folder} cannot be written "
            f"({error.strerror}). Set JAX_COMPILATION_CACHE_DIR to a folder that can."
        )
    repair_cache(folder, bounded=jax.config.values["jax_compilation_cache_max_size"] != -1)
    return ""


def _set_default(name: str, value: int) -> None:
    import jax

    if name.upper() not in os.environ:
        jax.config.update(name, value)
