"""Finding the data files of installed packages."""

import importlib.util
from pathlib import Path

from ucml_jax._base.errors import InputError

# What to install for each package that is no dependency of ours.
_OPTIONAL = {"mlxtend": "mlxtend", "skimage": "scikit-image", "sktime": "sktime"}


def package_file(package: str, file: str) -> Path:
    """A file or folder in an installed package, found without importing it, which would be slow."""
    spec = importlib.util.find_spec(package)
    remedy = "Reinstall ucml_jax."
    if package in _OPTIONAL:
        remedy = f"Run: pip install --upgrade {_OPTIONAL[package]}"
    if spec is None or spec.origin is None:
        raise InputError(f"This data set needs the package {package}, which is missing. {remedy}")
    path = Path(spec.origin).parent / file
    if not path.exists():
        raise InputError(f"The installed {package} does not hold {file}. {remedy}")
    return path
