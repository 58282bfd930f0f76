"""Prints how many compiled programs the suite's tables need, for docs/scale.md."""

from collections import Counter
from typing import Any
from unittest import mock

from ucml_jax.configs import suite

from ucml_jax import data
from ucml_jax.estimators import EMatMHKSClassifier, UCMLClassifier
from ucml_jax.estimators._families import padding as _padding


def padded_sizes(model: Any, name: str) -> set[Any]:
    """The shapes and bounds that a fit compiles for."""
    table = data.load(name)
    with mock.patch.object(_padding, "padded_set", wraps=_padding.padded_set) as padding:
        model.fit(table.features, table.y)
    return {call.args[-2:] for call in padding.call_args_list}


if __name__ == "__main__":
    for estimator in (UCMLClassifier(), EMatMHKSClassifier()):
        needs = [padded_sizes(estimator, name) for name in suite.get_config().dataset]
        users = Counter(size for sizes in needs for size in sizes)
        shared = sum(all(users[size] > 1 for size in sizes) for sizes in needs)
        print(f"{estimator}: {len(users)} programs; {shared} of {len(needs)} tables share theirs.")
