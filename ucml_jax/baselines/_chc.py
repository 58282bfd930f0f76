"""The CHC genetic search (Eshelman, 1991) over subsets, biased towards small ones.

Subsets are bit sets: arrays of 64-bit words, on which set operations and counts are cheap.
"""

from collections.abc import Callable

import numpy as np

from ucml_jax._core.arrays import pad_to

_SWITCH_ON = 0.25  # The chance that crossover or a restart sets a bit.
_REDRAWN = 0.35  # The share of bits that a restart draws again.


def pack(members: np.ndarray) -> np.ndarray:
    """Turns booleans along the last axis into a bit set."""
    size = members.shape[-1]
    padded = pad_to(members, (*members.shape[:-1], size + -size % 64))
    return np.packbits(padded, axis=-1).view(np.uint64)


def unpack(bits: np.ndarray, size: int | None = None) -> np.ndarray:
    """Turns a bit set into its first `size` booleans."""
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=size).view(bool)


def count(bits: np.ndarray) -> np.ndarray:
    """Counts the members of a bit set."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


def crossover(mothers: np.ndarray, fathers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gives two children per pair, by exchanging half of the bits in which the parents differ.

    An exchange always clears a set bit, and sets a clear one only a quarter of the time.
    """
    exchanged = unpack(mothers ^ fathers)
    for differs in exchanged:
        places = differs.nonzero()[0]
        rng.shuffle(places)
        differs[places[len(places) // 2 :]] = False
    swap = pack(exchanged)
    coins = rng.integers(2**64, size=(2, *swap.shape), dtype=np.uint64)
    gained = swap & coins[0] & coins[1]
    return np.vstack([(parent & ~swap) | (gained & ~parent) for parent in (mothers, fathers)])


def search(
    fitness: Callable[[np.ndarray], np.ndarray],
    size: int,
    population_size: int,
    evaluations: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Returns the fittest subset of `size` items found in about `evaluations` evaluations.

    `fitness` scores a stack of bit sets. Only pairs that are far enough apart mate. That bar drops
    whenever no child survives, and when it reaches zero the search restarts around its best.
    """
    population = pack(rng.random((population_size, size)) < 0.5)
    scores, spent, threshold = fitness(population), population_size, size // 4
    while spent < evaluations:
        pairs = population[rng.permutation(population_size)[population_size % 2 :]]
        mothers, fathers = pairs[::2], pairs[1::2]
        mate = count(mothers ^ fathers) > 2 * threshold
        child_survived = False
        if mate.any():
            children = crossover(mothers[mate], fathers[mate], rng)
            spent += len(children)
            scores = np.concatenate([scores, fitness(children)])
            survivors = np.argsort(-scores, kind="stable")[:population_size]
            population, scores = np.vstack([population, children])[survivors], scores[survivors]
            child_survived = survivors.max() >= population_size
        threshold -= not child_survived
        if threshold <= 0:
            population = _restart(population[scores.argmax()], size, population_size, rng)
            scores, spent, threshold = fitness(population), spent + population_size, size // 4
    return population[scores.argmax()]


def _restart(
    best: np.ndarray, size: int, population_size: int, rng: np.random.Generator
) -> np.ndarray:
    draws = rng.random((population_size - 1, size))
    mutants = np.where(draws < _REDRAWN, draws < _REDRAWN * _SWITCH_ON, unpack(best, size))
    return np.vstack([best, pack(mutants)])
