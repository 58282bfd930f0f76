"""The structured forms of S, D and H, which the fast solver reads, and how they are written out."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import einsum, keep_rows
from ucml_jax._core.multiset import AnySets, Sets, cleaned

P = ParamSpec("P")
Form = TypeVar("Form", covariant=True)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scatter:
    """The form of S and D: blockdiag(Σ_p w_jp x_jp x_jpᵀ) + Σ_il C_il M_i M_lᵀ.

    M_i stacks the sets' means of class i. The fast solver takes an S of this form, and a D without
    `row_weights`.

    Attributes:
        sets: The sets that the definition was given. With others, the dense solver runs.
        mean_weights: C [classes, classes], which must be symmetric.
        row_weights: w, none of them negative: a number, or an array that broadcasts to [v, N] in
            the order of `Sets.rows`. `None` leaves the first term out.
    """

    sets: AnySets
    mean_weights: ArrayLike
    row_weights: ArrayLike | None = None

    def dense(self) -> jax.Array:
        """The matrix [v·dim, v·dim]."""
        sets = cleaned(self.sets)
        means = jnp.swapaxes(sets.means(), 0, 1).reshape(sets.num_classes, -1)
        weights = checked_mean_weights(sets, self.mean_weights)
        matrix = einsum("id,ie->de", means, einsum("il,le->ie", weights, means))
        if self.row_weights is None:
            return matrix
        rows = sets.rows()
        weighted = checked_row_weights(sets, self.row_weights)[..., None] * rows
        return matrix + _block_diagonal(einsum("vnd,vne->vde", weighted, rows))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class CrossCovariance:
    """The form of H: H_jl = scale·r_j r_lᵀ for j ≠ l and 0 for j = l, with r_j = Σ_p w_jp x_jp.

    Attributes:
        sets: The sets that the definition was given. With others, the dense solver runs.
        row_weights: w, which broadcasts to [v, N] in the order of `Sets.rows`.
        scale: A positive number. It scales the eigenvalues, and leaves the projections as they are.
    """

    sets: AnySets
    row_weights: ArrayLike
    scale: ArrayLike = 1.0

    def dense(self) -> jax.Array:
        """The matrix [v·dim, v·dim]."""
        sets = cleaned(self.sets)
        r = einsum("vn,vnd->vd", checked_row_weights(sets, self.row_weights), sets.rows())
        own = _block_diagonal(jnp.ones((*r.shape, r.shape[1]), bool))
        return jnp.where(own, 0, jnp.outer(r, r)) * jnp.asarray(self.scale, r.dtype)


class Definition(Protocol, Generic[P, Form]):
    """A function that returns a matrix, and has its structured form at hand."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> jax.Array:
        """The matrix."""

    def structured(self, *args: P.args, **kwargs: P.kwargs) -> Form:
        """The form that the matrix is written out from."""


# By identity: a user's wrapper may have copied the attribute, and must not be passed over.
_STRUCTURED: dict[Callable[..., Any], Callable[..., Any]] = {}


def definition(structured: Callable[P, Form]) -> Definition[P, Form]:
    """Makes a function return its form written out. The solvers still get the form."""

    @functools.wraps(structured)
    def dense(*args: Any, **kwargs: Any) -> jax.Array:
        return written_out(structured(*args, **kwargs))

    has_similarity = "similarity" in (structured.__kwdefaults__ or {})
    compiled = jax.jit(dense, static_argnames=["similarity"] * has_similarity)

    @functools.wraps(structured)
    def public(*args: Any, **kwargs: Any) -> jax.Array:
        return compiled(*args, **kwargs)

    vars(public)["structured"] = _STRUCTURED[public] = structured
    return public  # type: ignore[return-value]


def structured_version(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside one of our definitions; any other function as it is."""
    return _STRUCTURED.get(function, function)


def written_out(form: Any) -> jax.Array:
    """The matrix of what a definition returned."""
    return form.dense() if isinstance(form, Scatter | CrossCovariance) else jnp.asarray(form)


def checked_matrix(role: str, sets: Sets, form: Any) -> jax.Array:
    """What a definition returned as a matrix that is zero for the masked sets, whatever it held."""
    v, _, dim = sets.blocks.shape
    is_matrix = isinstance(form, Scatter | CrossCovariance) or hasattr(form, "shape")
    matrix = written_out(form) if is_matrix else None
    if matrix is None or matrix.shape != (v * dim, v * dim):
        found = type(form).__name__ if matrix is None else f"the shape {matrix.shape}"
        raise InputError(
            f"{role} must return a structured form, or a matrix of {v * dim} × {v * dim} for these "
            f"{v} sets of {dim} columns, not {found}."
        )
    real = jnp.repeat(sets.set_mask, dim)
    return keep_rows(real[:, None] & real[None, :], matrix.astype(sets.blocks.dtype))


def checked_mean_weights(sets: Sets, weights: ArrayLike) -> jax.Array:
    """A `Scatter`'s C, in the sets' type."""
    matrix = jnp.asarray(weights, sets.blocks.dtype)
    if matrix.shape != (shape := (sets.num_classes,) * 2):
        raise InputError(f"mean_weights must have the shape {shape}, not {matrix.shape}.")
    return matrix


def checked_row_weights(sets: Sets, weights: ArrayLike) -> jax.Array:
    """A form's w [v, N], in the sets' type, and zero for padding, whatever it held."""
    real = sets.set_mask[:, None] & sets.real_rows()[None, :]
    given = jnp.asarray(weights, sets.blocks.dtype)
    try:
        return keep_rows(real, jnp.broadcast_to(given, real.shape))
    except ValueError:
        raise InputError(
            f"row_weights must broadcast to {real.shape}, for each row of each set, but has the "
            f"shape {given.shape}."
        ) from None


def _block_diagonal(blocks: jax.Array) -> jax.Array:
    """Lays blocks [v, d, d] along the diagonal of a [v·d, v·d] matrix."""
    v, d, _ = blocks.shape
    on_diagonal = jnp.eye(v, dtype=bool)[:, None, :, None]
    spread = jnp.where(on_diagonal, blocks[:, :, None, :], jnp.zeros((), blocks.dtype))
    return spread.reshape(v * d, v * d)
