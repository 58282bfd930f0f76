"""Classifiers with scikit-learn's interface, calibrated probabilities and a chosen threshold.

Names load on first use, so that `choose_threshold` and `platt_scaling` need neither JAX nor
scikit-learn.

>>> import numpy as np
>>> from ucml_jax.estimators import UCMLClassifier
>>> y = np.where(np.arange(120) < 15, "fraud", "ok")
>>> x = np.random.default_rng(0).normal(size=(120, 3)) + 4 * (y == "fraud")[:, None]
>>> model = UCMLClassifier(threshold="recall=0.8").fit(x, y)
>>> print(model.pos_label_, model.predict([[4, 4, 4], [0, 0, 0]]))
fraud ['fraud' 'ok']
"""

import lazy_loader

# __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
