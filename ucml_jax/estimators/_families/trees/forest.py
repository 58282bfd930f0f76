"""Decision trees as plain arrays: taken from LightGBM, checked, and scored in JAX."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._core.arrays import on_cpu, pad_to
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._runtime.threads import guarded_threads

# The trees that descend together. So many fit in a processor's cache.
_BLOCK = 16
# The blocks that a single row descends at once. They are still added up in turn.
_SPAN = 64
_LARGEST = np.finfo(np.float32).max


class Forest(NamedTuple):
    """Trees whose leaves add up to a score. Each field is [tree, node], and node 0 is the root.

    A row goes to `child` if its `feature` is at most `threshold`, and else to the node after that.
    A leaf has child 0, so padding with zeros adds only trees that score 0.
    """

    feature: Any
    threshold: Any
    gap_goes_right: Any
    child: Any
    value: Any


LAYOUT = Forest._make(f"{kind}trees nodes" for kind in ("int ", "", "bool ", "int ", ""))


def from_booster(booster: Any, rounds: int) -> Forest:
    """The first trees of a `lightgbm.Booster` that has no categorical features."""
    trees = [_nodes(tree["tree_structure"]) for tree in booster.dump_model(rounds)["tree_info"]]
    table = np.zeros((max(1, len(trees)), max(map(len, trees), default=1), len(Forest._fields)))
    for row, nodes in zip(table, trees, strict=False):
        row[: len(nodes)] = nodes
    feature, exact, gap_goes_right, child, value = np.moveaxis(table, 2, 0)
    # A float32 is at most a float64 exactly when it is at most that number rounded down.
    threshold = exact.clip(-_LARGEST / 2, _LARGEST / 2).astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, -_LARGEST), threshold)
    feature, child = feature.astype(np.int32), child.astype(np.int32)
    return Forest(feature, threshold, gap_goes_right > 0, child, value.astype(np.float32))


def _nodes(root: dict[str, Any]) -> list[tuple[float, ...]]:
    """A tree's nodes breadth first, so that siblings are neighbours and follow their parent."""
    queue, nodes = [root], list[tuple[float, ...]]()
    for node in queue:
        if "leaf_value" in node:
            nodes.append((0, 0, False, 0, node["leaf_value"]))
            continue
        # In a feature that had no gap in training, LightGBM reads one as 0.
        has_gaps = node["missing_type"] == "NaN"
        goes_right = not node["default_left"] if has_gaps else node["threshold"] < 0
        nodes.append((node["split_feature"], node["threshold"], goes_right, len(queue), 0))
        queue += [node["left_child"], node["right_child"]]
    return nodes


def is_sound(forest: Forest, features: int) -> bool:
    """Whether every index is in range and every path ends, as those of a file might not."""
    child, places = forest.child, np.arange(forest.child.shape[1])
    descends = (child == 0) | ((places < child) & (child < len(places) - 1))
    return bool(descends.all() and 0 <= forest.feature.min() <= forest.feature.max() < features)


def joined(forests: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """One forest whose score is the weighted sum of theirs."""
    nodes = max(forest.child.shape[1] for forest in forests)
    scaled = (
        f._replace(value=f.value * np.float32(w)) for f, w in zip(forests, weights, strict=True)
    )
    return Forest._make(
        np.concatenate([pad_to(field, (len(field), nodes)) for field in fields])
        for fields in zip(*scaled, strict=True)
    )


@guarded_threads()
def forest_scorer(forest: Forest) -> Callable[[np.ndarray], np.ndarray]:
    """A function that sums the leaves [n] that rows [n, features] reach. NaN is a gap.

    Padding lets most forests share a program. A row's sum is the same in any batch.
    """
    trees, nodes = forest.child.shape
    shape = _power_of_four(trees, _SPAN * _BLOCK), _power_of_four(nodes, 128)
    padded = jax.device_put(Forest._make(pad_to(field, shape) for field in forest))
    blocks = jax.device_put(np.int32(-(-trees // _BLOCK)))

    @guarded_threads()
    def scores(x: np.ndarray) -> np.ndarray:
        size = 1 if len(x) <= 16 else 256 if on_cpu() else 2**14
        chunks = (x[start : start + size].astype("f4") for start in range(0, len(x) or 1, size))
        width = _power_of_four(x.shape[1], 64)
        sums = [_block_sums(padded, blocks, pad_to(chunk, (size, width))) for chunk in chunks]
        return np.concatenate(sums)[: len(x)].sum(1, dtype=np.float64)

    return scores


def _power_of_four(size: int, least: int) -> int:
    return least if size <= least else _power_of_four(size, 4 * least)


@jax.jit
def _block_sums(forest: Forest, blocks: jax.Array, x: jax.Array) -> jax.Array:
    """The leaves' values [n, _BLOCK], added up over the first `blocks` blocks of trees."""
    release_programs_if_crowded()  # It runs only while tracing, so only for a new program.
    nodes = forest.child.shape[1]
    span = _SPAN if len(x) == 1 else 1
    roots = nodes * jnp.arange(span * _BLOCK, dtype=jnp.int32)[None, :]
    starts = x.shape[1] * jnp.arange(len(x), dtype=jnp.int32)[:, None]
    flat = Forest._make(field.ravel() for field in forest)

    def read(array: jax.Array, places: jax.Array) -> jax.Array:
        return array.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
        root = roots + block * span * _BLOCK * nodes

        def descend(node: jax.Array) -> jax.Array:
            value, child = (
                read(x.ravel(), starts + read(flat.feature, node)),
                read(flat.child, node),
            )
            is_above = value > read(flat.threshold, node)
            goes_right = jnp.where(jnp.isnan(value), read(flat.gap_goes_right, node), is_above)
            return jnp.where(child > 0, root + child + goes_right.astype(jnp.int32), node)

        start = jnp.broadcast_to(root, (len(x), root.size))
        leaf = jax.lax.while_loop(lambda node: read(flat.child, node).any(), descend, start)
        values = read(flat.value, leaf).reshape(span, *total.shape)
        return jax.lax.scan(lambda total, each: (total + each, None), total, values)[0]

    zeros = jnp.zeros((len(x), _BLOCK), flat.value.dtype)
    return jax.lax.fori_loop(jnp.int32(0), -(-blocks // span), add_block, zeros)
