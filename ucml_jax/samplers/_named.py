"""The samplers that studies can name, and the values that a search tries."""

import functools
from collections.abc import Mapping

from ucml_jax.samplers._checks import Sampler
from ucml_jax.samplers._clusters import kmeans_smote
from ucml_jax.samplers._compose import chain
from ucml_jax.samplers._over import adasyn, borderline_smote, random_over, smote
from ucml_jax.samplers._under import edited_neighbours, near_miss, random_under, tomek_links

smote_enn = chain(smote, functools.partial(edited_neighbours, clean_minority=True))
"""`smote`, and then `edited_neighbours` on every class, as imbalanced-learn's `SMOTEENN`."""

smote_tomek = chain(smote, functools.partial(tomek_links, clean_minority=True))
"""`smote`, and then `tomek_links` on every class, as imbalanced-learn's `SMOTETomek`."""

BY_NAME: Mapping[str, Sampler] = {
    "random_over": random_over,
    "smote": smote,
    "borderline_smote": borderline_smote,
    "borderline_smote2": functools.partial(borderline_smote, kind=2),
    "adasyn": adasyn,
    "kmeans_smote": kmeans_smote,
    "random_under": random_under,
    "tomek_links": tomek_links,
    "edited_neighbours": edited_neighbours,
    "near_miss": near_miss,
    "near_miss2": functools.partial(near_miss, version=2),
    "near_miss3": functools.partial(near_miss, version=3),
    "smote_enn": smote_enn,
    "smote_tomek": smote_tomek,
}
"""The samplers by the names that studies use, as in `smote+linear`."""

_RATIO = {"ratio": (0.1, 0.25, 0.5, 0.75, 1.0)}
_K = {"k": (1.0, 3.0, 5.0, 7.0, 10.0)}
_EXCEPTIONS: dict[str, Mapping[str, tuple[float, ...]]] = {
    "random_over": _RATIO,
    "kmeans_smote": _RATIO | {"k": (1.0, 2.0, 3.0), "balance_threshold": (0.02, 0.05, 0.1, 0.5)},
    "random_under": _RATIO,
    "tomek_links": {},
    "edited_neighbours": _K,
}

SPACES: Mapping[str, Mapping[str, tuple[float, ...]]] = {
    name: _EXCEPTIONS.get(name, _RATIO | _K) for name in BY_NAME
}
"""For each sampler, the values among which a random search draws."""
