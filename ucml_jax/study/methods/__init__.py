"""The methods that a study compares: the registry of built-in ones, and plug-ins."""

from ucml_jax._base.method_entry import MethodEntry
from ucml_jax.study.methods._contender import Contender, check_suitable
from ucml_jax.study.methods._registry import OWN_METHODS, contenders, method_names

__all__ = [
    "OWN_METHODS",
    "Contender",
    "MethodEntry",
    "check_suitable",
    "contenders",
    "method_names",
]
