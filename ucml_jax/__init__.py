"""Find the rare class in highly imbalanced data.

Names load on first use, so that `ucml --help` can answer without importing JAX.
"""

from typing import TYPE_CHECKING

from ucml_jax._errors import InputError
from ucml_jax._lazy import lazy_names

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
    from ucml_jax._method import Method
    from ucml_jax._runtime import enable_compilation_cache
    from ucml_jax._status import Status
    from ucml_jax._training_set import Bounds, ClassBounds, TrainingSet, training_set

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
    "Bounds": "_training_set",
    "ClassBounds": "_training_set",
    "Method": "_method",
    "Status": "_status",
    "TrainingSet": "_training_set",
    "enable_compilation_cache": "_runtime",
    "training_set": "_training_set",
}

__getattr__, __dir__ = lazy_names(__name__, __all__, _HOMES)
