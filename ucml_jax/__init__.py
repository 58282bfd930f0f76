"""Find the rare class in highly imbalanced data.

Names load on first use, so that `ucml --help` can answer without importing JAX.
"""

import time

import lazy_loader

__version__ = "0.1.0"

# A source file that is newer than this may not be the code that runs.
_IMPORT_TIME = time.time()

# __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
