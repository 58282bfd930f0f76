"""Oversamplers that copy rows, or place new ones between neighbours."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_rows, chunk_elements, keep_rows, map_chunks
from ucml_jax._core.neighbours import centred_rows, nearest_among
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._checks import MAX_K, sampler
from ucml_jax.samplers._growth import Pool, draw, first_k, grown, interpolated, lacks_neighbours
from ucml_jax.samplers._resampled import Resampled


@sampler()
def random_over(key: jax.Array, data: TrainingSet, *, ratio: ArrayLike = 1.0) -> Resampled:
    """Adds copies of random rows to each class but the largest.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        ratio: Each class's size afterwards over the largest's. A class that has more keeps them.

    Returns:
        The rows that were given, and then the new ones.
    """
    pool = Pool.of(data, ratio)
    return grown(data, pool, draw(key, data, pool, pool.indices[:, None], 1))


@sampler()
def smote(
    key: jax.Array,
    data: TrainingSet,
    *,
    ratio: ArrayLike = 1.0,
    k: ArrayLike = 5.0,
    max_k: int = MAX_K,
) -> Resampled:
    """SMOTE (Chawla et al., 2002): new rows lie between a row and a neighbour of its class.

    A new row is x + u·(x' - x), with x a random row, x' one of its k nearest in the class, and u
    uniform on [0, 1). Its weight is interpolated likewise. A class of k rows or fewer uses the
    neighbours that it has, and a single row is copied; the status is then `FEW_NEIGHBOURS`.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        ratio: Each class's size afterwards over the largest's. A class that has more keeps them.
        k: The number of neighbours, which is imbalanced-learn's `k_neighbors`.
        max_k: The static limit of `k`.

    Returns:
        The rows that were given, and then the new ones.
    """
    pool = Pool.of(data, ratio)
    neighbours = pool.neighbours(data, pool.labels, max_k)
    has_few = pool.any_growing(lacks_neighbours(neighbours, k))
    return grown(data, pool, draw(key, data, pool, neighbours, k), (has_few, Status.FEW_NEIGHBOURS))


@sampler(kind=(1, 2))
def borderline_smote(
    key: jax.Array,
    data: TrainingSet,
    *,
    ratio: ArrayLike = 1.0,
    k: ArrayLike = 5.0,
    m: ArrayLike = 10.0,
    kind: int = 1,
    max_k: int = MAX_K,
) -> Resampled:
    """Borderline-SMOTE (Han et al., 2005): SMOTE from the rows that lie on the border.

    Those are the rows for which at least half, but not all, of the m nearest are of other classes.
    A class with none gets plain SMOTE, and the status `NO_BORDER`.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        ratio: As in `smote`.
        k: As in `smote`.
        m: The number of neighbours that decide what is on the border.
        kind: With 1, a partner is of the row's own class. With 2 it is any of the k nearest rows,
            and a step towards another class is shortened by a factor uniform on [0, 1/2).
        max_k: The static limit of `k` and `m`.

    Returns:
        The rows that were given, and then the new ones.
    """
    pool = Pool.of(data, ratio)
    nearest, foreign = _surroundings(data, pool, m, max_k)
    seen = first_k(nearest, m).sum(1)
    on_border = (2 * foreign >= seen) & (foreign < seen)
    has_border = pool.any_in_class(on_border)
    neighbours = pool.neighbours(data, pool.labels, max_k)
    if kind == 2:
        neighbours = jnp.where(has_border[:, None], nearest, neighbours)
    draws = draw(key, data, pool, neighbours, k, on_border | ~has_border)
    if kind == 2:
        factor = jax.random.uniform(jax.random.fold_in(key, 1), draws.step.shape, jnp.float32) / 2
        crosses = pool.labels[draws.base] != pool.labels[draws.partner]
        factor = jnp.where(crosses, factor, 1).astype(draws.step.dtype)
        draws = draws._replace(step=draws.step * factor)
    has_few = pool.any_growing(lacks_neighbours(neighbours, k) | lacks_neighbours(nearest, m))
    no_border = pool.any_growing(~has_border)
    return grown(data, pool, draws, (no_border, Status.NO_BORDER), (has_few, Status.FEW_NEIGHBOURS))


@sampler()
def adasyn(
    key: jax.Array,
    data: TrainingSet,
    *,
    ratio: ArrayLike = 1.0,
    k: ArrayLike = 5.0,
    max_k: int = MAX_K,
) -> Resampled:
    """ADASYN (He et al., 2008): SMOTE that makes more rows where a class is outnumbered.

    A row is the base of new ones in proportion to how many of its k nearest are of other classes.
    The counts are rounded so that `ratio` is met exactly. A class in which no row has such a
    neighbour gets plain SMOTE, and the status `NO_BORDER`.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        ratio: As in `smote`.
        k: The number of neighbours, which is imbalanced-learn's `n_neighbors`.
        max_k: The static limit of `k`.

    Returns:
        The rows that were given, and then the new ones.
    """
    pool = Pool.of(data, ratio)
    _, foreign = _surroundings(data, pool, k, max_k)
    has_border = pool.any_in_class(foreign > 0)
    neighbours = pool.neighbours(data, pool.labels, max_k)
    draws = draw(key, data, pool, neighbours, k, jnp.where(has_border, foreign, 1), evenly=True)
    has_few = pool.any_growing(lacks_neighbours(neighbours, k))
    no_border = pool.any_growing(~has_border)
    return grown(data, pool, draws, (no_border, Status.NO_BORDER), (has_few, Status.FEW_NEIGHBOURS))


@sampler()
def smote_nc(
    key: jax.Array,
    data: TrainingSet,
    *,
    categorical: tuple[int | tuple[int, ...], ...] = (),
    ratio: ArrayLike = 1.0,
    k: ArrayLike = 5.0,
    max_k: int = MAX_K,
) -> Resampled:
    """SMOTE-NC (Chawla et al., 2002): SMOTE for rows with categorical columns.

    A new row takes the commonest level among its base's k neighbours, and a random one of those
    that tie. Each category that differs adds s² to a squared distance, with s the median deviation
    of the class's other columns, or 1 if all columns are categorical.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        categorical: For each category, the index of the column that holds its codes, or a tuple of
            the indices of its one-hot columns. Codes are only compared, so they may be scaled.
        ratio: As in `smote`.
        k: As in `smote`.
        max_k: The static limit of `k`.

    Returns:
        The rows that were given, and then the new ones.
    """
    x, pool = as_rows(data.x), Pool.of(data, ratio)
    categories, is_numeric = _categories(categorical, x.shape[1])
    spread = _median_deviations(x[pool.indices][:, is_numeric], pool.members)

    def with_categories(squares: jax.Array, own: jax.Array) -> jax.Array:
        for columns in categories:
            differs = (x[own][:, None, columns] != x[pool.indices][None, :, columns]).any(2)
            squares += jnp.where(differs, spread[pool.labels[own]][:, None] ** 2, 0)
        is_same_class = pool.labels[own][:, None] == pool.labels[pool.indices][None]
        return jnp.where(is_same_class, squares, jnp.inf)

    numbers = centred_rows(jnp.where(is_numeric[None], x, 0), data.mask)
    neighbours, _ = nearest_among(numbers, pool.indices, pool.indices, max_k, with_categories)
    draws = draw(key, data, pool, neighbours, k)
    rows = interpolated(x, draws)
    for number, columns in enumerate(categories, 1):
        votes = _votes(x[:, columns], neighbours, k)[draws.place]
        noise = jax.random.uniform(jax.random.fold_in(key, number), votes.shape, jnp.float32)
        donor = neighbours[draws.place, (votes.astype(noise.dtype) + noise / 2).argmax(1)]
        donor = jnp.where(donor >= 0, donor, draws.base)
        rows = rows.at[:, columns].set(x[donor][:, columns])
    has_few = pool.any_growing(lacks_neighbours(neighbours, k))
    rows = rows.reshape(-1, *data.x.shape[1:])
    return grown(data, pool, draws, (has_few, Status.FEW_NEIGHBOURS), x=rows)


def _surroundings(
    data: TrainingSet, pool: Pool, k: ArrayLike, max_k: int
) -> tuple[jax.Array, jax.Array]:
    """The pool's nearest rows of any class [m, max_k], and how many of the first k are foreign."""
    everyone = jnp.where(data.mask, jnp.arange(len(data.mask), dtype=jnp.int32), -1)
    nearest, _ = nearest_among(centred_rows(data.x, data.mask), pool.indices, everyone, max_k)
    is_foreign = pool.labels[nearest] != pool.labels[pool.indices][:, None]
    return nearest, (first_k(nearest, k) & is_foreign).sum(1)


def _categories(categorical: Any, width: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each category's columns, and which columns belong to none."""
    categories = [np.atleast_1d(each) for each in categorical] if np.iterable(categorical) else []
    listed = [column for columns in categories for column in columns.tolist()]
    are_columns = all(type(column) is int and 0 <= column < width for column in listed)
    if not (listed and are_columns and len(set(listed)) == len(listed)):
        raise InputError(
            f"categorical must list different columns from 0 to {width - 1}, such as "
            f"(0, (3, 4)) for a column of codes and two one-hot columns, not {categorical!r}."
        )
    return categories, ~np.isin(np.arange(width), listed)


def _median_deviations(numbers: jax.Array, members: jax.Array) -> jax.Array:
    """For each class, the median over the columns of their standard deviations."""
    if not numbers.shape[1]:
        return jnp.ones(len(members), numbers.dtype)

    def of_class(mask: jax.Array) -> jax.Array:
        return jnp.median(jnp.nanstd(keep_rows(mask, numbers, jnp.nan), axis=0))

    return jax.lax.map(of_class, members)


def _votes(levels: jax.Array, neighbours: jax.Array, k: ArrayLike) -> jax.Array:
    """For each of a row's first k neighbours [m, max_k], how many of them have its level."""

    def count(chunk: jax.Array) -> jax.Array:
        counted = first_k(chunk, k)
        agree = (levels[chunk][:, :, None] == levels[chunk][:, None]).all(3)
        return (agree & counted[:, None] & counted[:, :, None]).sum(2)

    return map_chunks(count, neighbours, max(16, chunk_elements() // neighbours.shape[1] ** 2))
