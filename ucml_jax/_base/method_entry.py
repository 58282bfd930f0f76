"""The entry type of the registry of methods, which the baselines and `study.methods` share.

It is not among the baselines, since importing those loads scikit-learn.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class MethodEntry:
    """A method that a study can name.

    Attributes:
        label: Its name in tables and figures.
        build: Makes it afresh: an unfitted scikit-learn classifier, or a `ucml_jax.Method`.
            Either takes standardised rows, with label 1 for the rare class and 0 for the rest.
        grid: The values of its parameters to choose from inside the training rows. It is empty
            where the method needs no tuning or tunes itself.
        note: What a reader of its results should know, in one sentence.
        columns: The form in which a study gives it the rows, as for `study.Contender`.
        space: What a random search draws from, as for `study.Contender`.
    """

    label: str
    build: Callable[..., Any]
    grid: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    note: str = ""
    columns: str = "encoded"
    space: Mapping[str, Any] = dataclasses.field(default_factory=dict)
