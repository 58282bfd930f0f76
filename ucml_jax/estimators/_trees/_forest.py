"""Decision trees as plain arrays: taken from LightGBM, checked, and scored in JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._arrays import on_cpu, pad_to
from ucml_jax._programs import release_programs_if_crowded

# The trees that descend together. So many fit in a processor's cache.
_BLOCK = 16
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


def forest_scores(forest: Forest, x: np.ndarray) -> np.ndarray:
    """The sum [n] of the leaves that rows [n, features] reach. NaN is a gap.

    Padding lets most forests share a program. A row's sum is the same in any batch.
    """
    size = 4 if len(x) <= 16 else 512 if on_cpu() else 2**14
    trees, nodes = forest.child.shape
    shape = _power_of_four(trees, 16 * _BLOCK), _power_of_four(nodes, 128)
    padded = jax.device_put(Forest._make(pad_to(field, shape) for field in forest))
    blocks, width = np.int32(-(-trees // _BLOCK)), _power_of_four(x.shape[1], 64)
    sums = [
        _block_sums(padded, blocks, pad_to(x[start : start + size].astype("f4"), (size, width)))
        for start in range(0, len(x) or 1, size)
    ]
    return np.concatenate(sums)[: len(x)].sum(1, dtype=np.float64)


def _power_of_four(size: int, least: int) -> int:
    return least if size <= least else _power_of_four(size, 4 * least)


@jax.jit
def _block_sums(forest: Forest, blocks: jax.Array, x: jax.Array) -> jax.Array:
    """The leaves' values [n, _BLOCK], added up over the first `blocks` blocks of trees."""
    release_programs_if_crowded()  # It runs only while tracing, so only for a new program.
    nodes = forest.child.shape[1]
    roots = nodes * jnp.arange(_BLOCK, dtype=jnp.int32)[None, :]
    starts = x.shape[1] * jnp.arange(len(x), dtype=jnp.int32)[:, None]
    flat = Forest._make(field.ravel() for field in forest)

    def read(array: jax.Array, places: jax.Array) -> jax.Array:
        return array.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
        root = roots + block * _BLOCK * nodes

        def descend(node: jax.Array) -> jax.Array:
            value, child = (
                read(x.ravel(), starts + read(flat.feature, node)),
                read(flat.child, node),
            )
            is_above = value > read(flat.threshold, node)
            goes_right = jnp.where(jnp.isnan(value), read(flat.gap_goes_right, node), is_above)
            return jnp.where(child > 0, root + child + goes_right.astype(jnp.int32), node)

        start = jnp.broadcast_to(root, total.shape)
        leaf = jax.lax.while_loop(lambda node: read(flat.child, node).any(), descend, start)
        return total + read(flat.value, leaf)

    zeros = jnp.zeros((len(x), _BLOCK), flat.value.dtype)
    return jax.lax.fori_loop(jnp.int32(0), blocks, add_block, zeros)
