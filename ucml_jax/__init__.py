"""Find the rare class in highly imbalanced data.

Names load on first use, so that `ucml --help` can answer without importing JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ucml_jax._errors import InputError

__version__ = "0.1.0"

__all__ = ["InputError"]
