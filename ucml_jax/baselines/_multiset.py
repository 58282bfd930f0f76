"""MCCA and MvDA: the multiset methods that the UCML paper compares with, on UCML's own sets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import transforms, ucml
from ucml_jax._core import linalg
from ucml_jax._core.arrays import all_finite, chunk_elements, einsum, keep_rows, map_chunks
from ucml_jax._core.method import Method, Params, require
from ucml_jax._core.multiset import Sets, cleaned, factorise, ridge_size
from ucml_jax._core.status import Info, Status, first_status
from ucml_jax._core.training_set import TrainingSet

# An eigenvalue below this share of the largest is rounding error.
_NEGLIGIBLE = 1e-6


class LineModel(NamedTuple):
    """Each set's direction [v, dim], and its rows' places along it [v, 2, m], by class.

    Padding rows are placed at infinity.
    """

    directions: jax.Array
    places: jax.Array
    set_mask: jax.Array


def mcca() -> Method:
    """Multiset canonical correlation analysis (Li et al., 2009), then UCML's neighbours and vote.

    `ridge` is as in UCML. `component_share` is the share of the leading `dim` components to keep.
    It keeps two at least, since a cosine sees only the sign of one.
    """
    record = Method(
        prepare=_prepare_mcca,
        fit=_fit_mcca,
        score=_score_mcca,
        params={"ridge": 1e-3, "component_share": 1.0},
        threshold=0.5,
        prepare_params=("ridge",),
        check=_check,
    )
    return transforms.compose(transforms.standardize, record)


def mvda() -> Method:
    """Multi-view discriminant analysis (Kan et al., 2016), then Euclidean neighbours and a vote.

    `ridge` is as in UCML.
    """
    record = Method(
        prepare=_prepare_mvda,
        fit=_fit_mvda,
        score=_score_mvda,
        params={"ridge": 1e-3},
        threshold=0.5,
        check=_check,
    )
    return transforms.compose(transforms.standardize, record)


def mcca_projections(sets: Sets, ridge: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The leading λ [k] and w [v, dim, k] of C w = λ (blockdiag(C) + εI) w, with k ≤ dim.

    This is the MAXVAR criterion, for the scatter C of the centred sets side by side. Once each set
    is whitened it is the SVD of a 2m × v·dim matrix, so the cost is linear in v.
    """
    v, m, dim = sets.blocks.shape
    centred = sets.rows() - sets.means().mean(1, keepdims=True)
    centred = keep_rows(jnp.tile(sets.row_mask, 2)[None, :], centred)
    size = ridge_size(sets, ridge, jnp.zeros_like(ridge))
    scatter = einsum("vnd,vne->vde", centred, centred)
    root = jax.vmap(linalg.cholesky)(scatter + size * jnp.eye(dim, dtype=scatter.dtype)[None])
    whitened = jax.vmap(linalg.solve_lower)(root, centred.mT).reshape(v * dim, 2 * m)
    axes, lengths, _ = linalg.svd(whitened)
    leading = axes[:, :dim].reshape(v, dim, -1)
    return lengths[:dim] ** 2, jax.vmap(linalg.solve_upper)(root.mT, leading)


def mvda_directions(sets: Sets, ridge: jax.Array) -> jax.Array:
    """The one solution w [v, dim] of D w = λ (S + εI) w with λ > 0.

    D = ΔΔᵀ has rank one, so w = (S + εI)⁻¹Δ. S is block diagonal minus rank two, which leaves one
    solve per set and a 2 × 2 system, by Woodbury's identity.
    """
    factors = factorise(sets, ridge, jnp.zeros_like(ridge))
    dtype = sets.blocks.dtype
    coupling = jnp.eye(2, dtype=dtype) - sets.m / sets.v * factors.mean_products
    mixture = jnp.linalg.solve(coupling, jnp.array([1, -1], dtype))
    return einsum("vid,i->vd", factors.solved_means, mixture)


def _check(params: Params) -> None:
    require(params["ridge"] >= 0, "ridge", params, "zero or more")
    is_share = 0 < params.get("component_share", 1) <= 1
    require(is_share, "component_share", params, "above 0 and at most 1")


def _info(sets: Sets, projections: jax.Array, params: Params) -> Info:
    status = first_status(
        (~(sets.row_mask.any() & sets.set_mask.any()), Status.MISSING_CLASS),
        ((sets.rows() == 0).all(), Status.NO_VARIANCE),
        (~all_finite(projections), Status.NON_FINITE),
        (params["ridge"] < 0, Status.INVALID_INPUT),
    )
    return Info(status)


def _prepare_mcca(
    key: jax.Array, data: TrainingSet, params: Params
) -> tuple[ucml.Multiset, jax.Array, jax.Array]:
    sets = ucml.sets_of(key, data)
    return sets, *mcca_projections(cleaned(sets), params["ridge"])


def _fit_mcca(
    state: tuple[ucml.Multiset, jax.Array, jax.Array], params: Params
) -> tuple[ucml.Model, Info]:
    sets, values, projections = state
    exists = values > _NEGLIGIBLE * values[0]
    count = jnp.maximum(params["component_share"] * exists.sum().astype(values.dtype), 2)
    kept = exists & (jnp.arange(len(values), dtype=values.dtype) < count)
    model = ucml.build_model(sets, jnp.where(kept[None, None, :], projections, 0))
    return model, _info(cleaned(sets), projections, params)


def _score_mcca(model: ucml.Model, x: jax.Array) -> jax.Array:
    return ucml.vote_share(model, x.reshape(len(x), model.projections.shape[1]))


def _prepare_mvda(key: jax.Array, data: TrainingSet, params: Params) -> Sets:
    return cleaned(ucml.sets_of(key, data))


def _fit_mvda(sets: Sets, params: Params) -> tuple[LineModel, Info]:
    directions = mvda_directions(sets, params["ridge"])
    places = einsum("vnd,vd->vn", sets.rows(), directions).reshape(len(directions), 2, -1)
    places = jnp.where(sets.row_mask[None, None, :], places, jnp.inf)
    return LineModel(directions, places, sets.set_mask), _info(sets, directions, params)


def _score_mvda(model: LineModel, x: jax.Array) -> jax.Array:
    """The share of sets whose nearest row is a minority row; a tie goes to the majority."""

    def count_votes(rows: jax.Array) -> jax.Array:
        queries = einsum("nd,vd->nv", rows, model.directions)
        nearest = abs(queries[:, :, None, None] - model.places[None]).min(-1)
        return ((nearest[..., 1] < nearest[..., 0]) & model.set_mask[None, :]).sum(1)

    rows = x.reshape(len(x), model.directions.shape[1])
    votes = map_chunks(count_votes, rows, chunk_elements() // model.places.size)
    sets = jnp.maximum(model.set_mask.sum(), 1)
    # Measured from the threshold, so that rounding cannot move an even split off it.
    return 0.5 + (2 * votes - sets).astype(rows.dtype) / (2 * sets).astype(rows.dtype)
