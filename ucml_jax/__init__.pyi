from . import (
    auto,
    deep,
    hokashyap,
    kernels,
    linear,
    losses,
    metrics,
    multiclass,
    network,
    samplers,
    splits,
    sweep,
    transforms,
    ucml,
)
from ._base.errors import InputError
from ._base.notices import Notice
from ._core.method import Method
from ._core.status import Status
from ._core.training_set import Bounds, ClassBounds, TrainingSet, training_set
from ._runtime.settings import enable_compilation_cache

__version__: str
_IMPORT_TIME: float

__all__ = [
    "Bounds",
    "ClassBounds",
    "InputError",
    "Method",
    "Notice",
    "Status",
    "TrainingSet",
    "auto",
    "deep",
    "enable_compilation_cache",
    "hokashyap",
    "kernels",
    "linear",
    "losses",
    "metrics",
    "multiclass",
    "network",
    "samplers",
    "splits",
    "sweep",
    "training_set",
    "transforms",
    "ucml",
]
