"""Repairing JAX's compilation cache after a kill or a full disk, which JAX never does.

Otherwise every later run would warn and compile again, which triples the time of a small study.
"""

import contextlib
import os
import time
import zlib
from pathlib import Path

_ENTRIES = f"*-{'[0-9a-f]' * 64}-cache"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# What is left unread of a large cache waits for the next call.
_MOST_BYTES = 2**25


def repair_cache(folder: str | os.PathLike[str], bounded: bool) -> None:
    """Deletes the entries that were cut short, so that JAX compiles and writes them again.

    An entry is read once after each change; the time of `.checked` tells how far that has got.
    Other processes may be using the cache, and at worst compile one program again.

    Args:
        folder: The cache. It may be missing or read-only.
        bounded: Whether it has a size limit. Each entry then needs its `-atime` file, or else
            every write fails (jax-ml/jax#39880).
    """
    stamp = Path(folder, ".checked")
    changed = []
    read = 0
    with contextlib.suppress(OSError):
        checked = stamp.stat().st_mtime_ns if stamp.exists() else 0
        for entry in Path(folder).glob(_ENTRIES):
            with contextlib.suppress(OSError):
                if (moment := max(entry.stat().st_mtime_ns, entry.stat().st_ctime_ns)) >= checked:
                    changed.append((moment, entry))
                last_use = entry.with_name(entry.name.removesuffix("cache") + "atime")
                if bounded and not last_use.exists():
                    last_use.write_bytes(moment.to_bytes(8, "little"))
        for moment, entry in sorted(changed):
            if read > _MOST_BYTES:
                break
            stamp.touch()
            os.utime(stamp, ns=(min(moment, time.time_ns()),) * 2)
            with contextlib.suppress(OSError):
                read += len(content := entry.read_bytes())
                if not _is_whole(content):
                    entry.unlink()


def _is_whole(content: bytes) -> bool:
    """JAX compresses with Zstandard where Python has it, and otherwise with zlib."""
    try:
        if content.startswith(_ZSTD_MAGIC):
            import pyarrow

            pyarrow.input_stream(pyarrow.py_buffer(content), compression="zstd").read()
        else:
            zlib.decompress(content)
    except (zlib.error, OSError):
        return False
    return True
