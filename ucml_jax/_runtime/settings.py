"""The JAX settings that suit a whole process. Commands apply them; the library only on request."""

import atexit
import gc
import os

import platformdirs

from ucml_jax._base.progress import announce_compiling
from ucml_jax._runtime.cache_repair import repair_cache

_CACHE_BYTES = 2**29


def enable_compilation_cache() -> str:
    """Keeps compiled programs on disk, so that later processes skip compiling them.

    Call it before JAX compiles anything. It turns on JAX's own cache for the whole process, whose
    key is a program's code, the compiler's version and flags, and the device. So an edit never
    finds a stale program. Entries that were cut short are removed.

    Returns:
        The folder: that of `JAX_COMPILATION_CACHE_DIR`, or else one in the user's cache folder,
        which is held to 512 MiB.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("ucml_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # Only in our own folder: other programs may use the user's without a bound.
        _set_default("jax_compilation_cache_max_size", _CACHE_BYTES)
    settings = jax.config.values
    if cache := settings["jax_compilation_cache_dir"]:
        repair_cache(cache, bounded=settings.get("jax_compilation_cache_max_size", -1) != -1)
    _set_default("jax_persistent_cache_min_compile_time_secs", 0)
    return str(cache)


def configure_jax() -> None:
    """Turns on the compilation cache and a host device per core, unless the user chose otherwise.

    Call it before JAX computes anything.
    """
    gc.set_threshold(50_000)  # Importing and tracing make many objects and little garbage.
    atexit.register(gc.freeze)  # Or the interpreter would go through them all again as it ends.
    import jax

    enable_compilation_cache()
    announce_compiling()
    flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not flagged:
        import loky

        jax.config.update("jax_num_cpu_devices", loky.cpu_count())


def _set_default(name: str, value: int) -> None:
    import jax

    if name.upper() not in os.environ:
        jax.config.update(name, value)
