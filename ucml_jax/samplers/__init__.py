"""Over- and undersampling as pure functions, which compose with any `Method`.

A sampler is `f(key, data, *, ...)`, from one `TrainingSet` to another, and works under `jit` and
`vmap`. An undersampler changes the mask, and an oversampler appends rows, of which the mask marks
those in use. Parameters mean what they do in imbalanced-learn, and have its defaults.

>>> import jax, numpy as np
>>> from ucml_jax import samplers, training_set
>>> y = np.arange(100) < 10
>>> data = training_set(np.random.default_rng(0).normal(size=(100, 3)), y)
>>> print(samplers.smote(jax.random.key(0), data, ratio=0.5).class_masks().sum(1))
[90 45]
"""

from ucml_jax.samplers._clusters import kmeans_smote
from ucml_jax.samplers._compose import chain, compose
from ucml_jax.samplers._named import BY_NAME, SPACES, smote_enn, smote_tomek
from ucml_jax.samplers._over import adasyn, borderline_smote, random_over, smote, smote_nc
from ucml_jax.samplers._resampled import Resampled, add_rows
from ucml_jax.samplers._under import edited_neighbours, near_miss, random_under, tomek_links

__all__ = [
    "BY_NAME",
    "SPACES",
    "Resampled",
    "adasyn",
    "add_rows",
    "borderline_smote",
    "chain",
    "compose",
    "edited_neighbours",
    "kmeans_smote",
    "near_miss",
    "random_over",
    "random_under",
    "smote",
    "smote_enn",
    "smote_nc",
    "smote_tomek",
    "tomek_links",
]
