"""Readers, named data sets and column encoding. Nothing here imports JAX or scikit-learn."""

import lazy_loader

# __init__.pyi lists the names. They load on first use, so that reading a table needs no SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
