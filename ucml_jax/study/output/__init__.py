"""Tables, LaTeX, figures and the report. Only the figures load matplotlib, on first use."""

import lazy_loader

# __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
