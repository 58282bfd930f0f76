"""The members of the blend, by the effort level from which each takes part."""

from typing import Any, NamedTuple

from ucml_jax import deep, kernels, ucml
from ucml_jax._base.errors import check_name
from ucml_jax._core import axes
from ucml_jax._core.method import Method
from ucml_jax.transforms import Composed


class Machine(NamedTuple):
    """A kernel MHKS machine: its scaling, kernel, γ, strength of balancing and regulariser."""

    view: str
    kernel: str
    gamma: float = 0.5
    balance: float = 0.5
    c: float = 0.5

    @property
    def name(self) -> str:
        """Its name in tables."""
        gamma = "" if self.kernel == "linear" else f" gamma={self.gamma:.3g}"
        return f"{self.view} {self.kernel}{gamma} balance={self.balance:.3g} c={self.c:.3g}"


class Other(NamedTuple):
    """A member of another family: its name, its record, and its model with axes for arrays."""

    name: str
    method: Method
    layout: Any


_DEEP_UCML = Other(
    "deep_ucml",
    deep.method(scaler=None),
    deep.Model._make([*axes.NETWORK, ucml.Model(*axes.multiset("hidden"))]),
)
# Fixed limits spare kernel UCML a program for each class ratio.
_KERNEL_UCML = Other(
    "kernel_ucml",
    kernels.kernelize(
        ucml.method(soft=True, scaler=None), "rbf", num_landmarks=128, scaler=None
    ).with_params(ridge=0.3, max_sets=32, max_set_size=128),
    Composed(kernels.FeatureMap(*axes.FEATURE_MAP), ucml.Model(*axes.multiset("landmarks"))),
)

# What each level adds to the one before. A model file holds a machine whole, but an `Other` by
# name, so that one must stay listed and score as it did.
MEMBERS: dict[str, tuple[Machine | Other, ...]] = {
    "small": (
        Machine("whitened", "exponential", c=0.3),
        Machine("standard", "laplacian", balance=0.25, c=1),
        Machine("learned", "laplacian", gamma=1, c=0.4),
        Machine("screened", "laplacian", gamma=1),
    ),
    "default": (
        Machine("whitened", "laplacian"),
        Machine("standard", "laplacian", gamma=2, c=0.25),
        Machine("ranked", "laplacian", c=0.25),
        Machine("learned", "rbf", c=0.25),
        Machine("whitened", "linear", c=0.05),
    ),
    "large": (
        Machine("standard", "rbf", gamma=1.5),
        Machine("standard", "exponential", balance=0, c=0.2),
        Machine("whitened", "rbf", gamma=0.3),
        Machine("learned", "exponential", gamma=1, balance=0.25, c=0.1),
        Machine("learned", "laplacian", balance=1, c=2),
        Machine("screened", "rbf"),
        Machine("ranked", "linear", c=0.3),
        _DEEP_UCML,
        _KERNEL_UCML,
    ),
}
EFFORTS = tuple(MEMBERS)
"""The effort levels, cheapest first."""


def members_at(effort: str) -> tuple[list[Machine], dict[str, Other]]:
    """A level's machines, and its other members by name."""
    check_name("effort", effort, EFFORTS)
    found = [member for level in EFFORTS[: EFFORTS.index(effort) + 1] for member in MEMBERS[level]]
    others = {member.name: member for member in found if isinstance(member, Other)}
    return [member for member in found if isinstance(member, Machine)], others


def known_others() -> dict[str, Other]:
    """Every member of another family, by name."""
    return members_at(EFFORTS[-1])[1]


def effort_members(effort: str) -> tuple[str, ...]:
    """Names the members of an effort level, without fitting them.

    Args:
        effort: One of `EFFORTS`.

    Returns:
        The names in the order of `member_scores`. A kernel machine's starts with one of `VIEWS`
        and its kernel, and a member of another family has one word, such as `deep_ucml`.
    """
    machines, others = members_at(effort)
    return *(machine.name for machine in machines), *sorted(others)
