"""The members at each effort level. Each level holds all those of the one before."""

from typing import NamedTuple

from ucml_jax import deep, kernels, ucml
from ucml_jax._errors import unknown_name
from ucml_jax._method import Method

# Model files hold places in these two lists, so add to their ends only.
VIEWS = ("standard", "whitened", "ranked", "learned", "screened")
"""The scalings on which the kernel machines work. A machine's name starts with its view."""

KERNELS = ("rbf", "laplacian", "exponential", "linear")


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


class Effort(NamedTuple):
    """The machines, and the names of members from other families."""

    machines: tuple[Machine, ...]
    others: tuple[str, ...] = ()


_SMALL = (
    Machine("whitened", "exponential", c=0.3),
    Machine("standard", "laplacian", balance=0.25, c=2),
    Machine("learned", "laplacian", gamma=1, c=0.4),
    Machine("screened", "laplacian", gamma=1),
)
_DEFAULT = (
    *_SMALL,
    Machine("whitened", "laplacian"),
    Machine("standard", "laplacian", gamma=2),
    Machine("ranked", "laplacian"),
    Machine("learned", "rbf"),
    Machine("whitened", "linear", c=0.05),
)
_LARGE = (
    *_DEFAULT,
    Machine("standard", "rbf", gamma=1.5),
    Machine("standard", "exponential", balance=0, c=0.2),
    Machine("whitened", "rbf", gamma=0.3),
    Machine("learned", "exponential", gamma=1, balance=0.25, c=0.1),
    Machine("learned", "laplacian", balance=1, c=2),
    Machine("screened", "rbf"),
    Machine("ranked", "linear", c=0.3),
)

LEVELS = {
    "small": Effort(_SMALL),
    "default": Effort(_DEFAULT),
    "large": Effort(_LARGE, ("deep_ucml", "kernel_ucml")),
}
EFFORTS = tuple(LEVELS)
"""The effort levels, cheapest first."""

# Model files hold these names. Fixed limits spare kernel UCML a program for each class ratio.
OTHERS: dict[str, Method] = {
    "deep_ucml": deep.method(scaler=None),
    "kernel_ucml": kernels.kernelize(
        ucml.method(soft=True, scaler=None), "rbf", num_landmarks=128, scaler=None
    ).with_params(ridge=0.3, max_sets=32, max_set_size=128),
}


def effort_members(effort: str) -> tuple[str, ...]:
    """Names the members of an effort level, without fitting them.

    Args:
        effort: One of `EFFORTS`.

    Returns:
        The names in the order of `member_scores`. A kernel machine's starts with one of `VIEWS`
        and its kernel, and a member of another family has one word, such as `deep_ucml`.
    """
    if effort not in EFFORTS:
        raise unknown_name("effort", effort, EFFORTS)
    return *(machine.name for machine in LEVELS[effort].machines), *sorted(LEVELS[effort].others)
