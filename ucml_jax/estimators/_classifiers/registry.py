"""The estimators that `ucml fit --method` and model files know.

Classes are listed by name, unlike the records of studies and blends, so that `--help` loads no JAX.
"""

import importlib
from typing import Any, NamedTuple

from ucml_jax._base.errors import check_name


class Entry(NamedTuple):
    """An estimator's public class, and what the command says that it is."""

    class_name: str
    title: str


# Model files hold these keys, so none may ever change.
METHODS = {
    "auto": Entry("AutoClassifier", "a blend of boosted trees and kernel machines (ours)"),
    "ucml": Entry("UCMLClassifier", "UCML, by default with our soft score and safeguards"),
    "ematmhks": Entry("EMatMHKSClassifier", "the entropy-weighted Ho-Kashyap machine"),
    "deep_ucml": Entry("DeepUCMLClassifier", "UCML on the features of a small network (ours)"),
}
"""The names that `ucml fit --method` takes, each with its `class_name` and `title`."""


def estimator_class(method: str) -> Any:
    """Looks up an estimator by the name that `ucml fit --method` takes.

    Args:
        method: A key of `METHODS`.

    Returns:
        The estimator's class.
    """
    check_name("method", method, METHODS)
    return getattr(importlib.import_module("ucml_jax.estimators"), METHODS[method].class_name)
