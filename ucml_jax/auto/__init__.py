"""A blend of kernel machines that needs no settings. It is our own design, not the papers'.

Each member is fitted on every fold. Their out-of-fold scores then decide how much each counts.
"""

from ucml_jax.auto._blend import BLENDS, Blend, choose_blend, fit_blend
from ucml_jax.auto._members import EFFORTS, effort_members
from ucml_jax.auto._record import Model, member_names, member_scores, members, method
from ucml_jax.auto._structure import model_layout
from ucml_jax.auto._views import VIEWS

__all__ = [
    "BLENDS",
    "EFFORTS",
    "VIEWS",
    "Blend",
    "Model",
    "choose_blend",
    "effort_members",
    "fit_blend",
    "member_names",
    "member_scores",
    "members",
    "method",
    "model_layout",
]
