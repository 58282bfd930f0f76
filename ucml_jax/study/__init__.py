"""What experiments are made of. A cell is one method on one split of one data set.

`protocol` draws the splits, `methods` names what is compared, `running` computes and stores cells,
`analysis` summarises and tests their data frames, and `output` writes tables and figures. `compare`
joins them in one call, and `flags` and `Experiment` in a binary. Names load on first use.
"""

import lazy_loader

# __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
