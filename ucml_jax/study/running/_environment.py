"""What a manifest records about the software and the hardware."""

import importlib.metadata
import platform
from typing import Any

import jax

import ucml_jax

_LIBRARIES = "jax jaxlib numpy scipy pandas scikit-learn imbalanced-learn lightgbm optax"


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that compute."""
    own = {"ucml_jax": ucml_jax.__version__, "python": platform.python_version()}
    return own | {name: importlib.metadata.version(name) for name in _LIBRARIES.split()}


def environment() -> dict[str, Any]:
    """The libraries' versions, and the device that JAX computes on."""
    device = jax.local_devices()[0]
    return {
        "versions": versions(),
        "device": {
            "platform": device.platform,
            "kind": device.device_kind,
            "count": jax.local_device_count(),
            "machine": f"{platform.system()} {platform.machine()}",
            "float64": bool(jax.config.values["jax_enable_x64"]),
        },
    }
