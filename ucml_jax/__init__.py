"""Find the rare class in highly imbalanced data.

Names load on first use, so that `ucml --help` can answer without importing JAX.
"""

from typing import TYPE_CHECKING

from ucml_jax._base.errors import InputError
from ucml_jax._base.lazy import lazy_names

if TYPE_CHECKING:
    from ucml_jax import (
        auto,
        deep,
        hokashyap,
        kernels,
        metrics,
        multiclass,
        splits,
        sweep,
        transforms,
        ucml,
    )
    from ucml_jax._core.method import Method
    from ucml_jax._core.status import Status
    from ucml_jax._core.training_set import Bounds, ClassBounds, TrainingSet, training_set
    from ucml_jax._runtime.settings import enable_compilation_cache

__version__ = "0.1.0"

__all__ = [
    "Bounds",
    "ClassBounds",
    "InputError",
    "Method",
    "Status",
    "TrainingSet",
    "auto",
    "deep",
    "enable_compilation_cache",
    "hokashyap",
    "kernels",
    "metrics",
    "multiclass",
    "splits",
    "sweep",
    "training_set",
    "transforms",
    "ucml",
]

_HOMES = {
    "Bounds": "_core.training_set",
    "ClassBounds": "_core.training_set",
    "Method": "_core.method",
    "Status": "_core.status",
    "TrainingSet": "_core.training_set",
    "enable_compilation_cache": "_runtime.settings",
    "training_set": "_core.training_set",
}

__getattr__, __dir__ = lazy_names(__name__, __all__, _HOMES)
