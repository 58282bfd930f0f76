"""Each kind of model's score as a graph, from encoded rows to a column [n, 1]."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from spox.opset.ai.onnx import v21 as op
from spox.opset.ai.onnx.ml import v5 as ml

from ucml_jax import auto, hokashyap
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import listing
from ucml_jax.auto._machines import machines_of
from ucml_jax.auto._views import TIE, Views
from ucml_jax.data import Encoder
from ucml_jax.data._types.columns import Column
from ucml_jax.estimators._export.encoding import Encoded
from ucml_jax.estimators._export.tensor import Tensor, concatenate, map_rows, padded
from ucml_jax.estimators._families import history
from ucml_jax.estimators._families.blend import weights_by_family
from ucml_jax.estimators._families.trees.forest import Forest, joined
from ucml_jax.estimators._families.trees.model import inputs_of
from ucml_jax.estimators._families.trees.statistics import GAP_STEPS, STEPS, Statistics, mixed
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.transforms import Composed


class _Machine(NamedTuple):
    """Scores kernel(rate·distances)·coefficients, for the distances to landmarks in one view."""

    view: str
    kernel: str
    landmarks: np.ndarray
    rate: float
    coefficients: np.ndarray


def checksummed_columns(fitted: FittedModel) -> list[Column]:
    """The text columns whose rare levels change scores. The model holds only their checksums."""
    models = [head.model for head in fitted.heads if isinstance(head.model, dict)]
    tables = [model["history"] for model in models if "history" in model]
    for model in models:
        forest = _forest(model)
        if forest is not None and _reads_statistics(forest, fitted.encoder):
            tables.append(model["trees"].statistics)
    read = {fitted.sources[place] for table in tables for place in np.nonzero(table.keys)[1]}
    return [c for c in fitted.encoder.columns if c.rare_levels and c.name in read]


def head_scores(fitted: FittedModel, encoded: Encoded) -> Tensor:
    """The method's scores [n, head]."""
    models = [head.model for head in fitted.heads]
    if not isinstance(models[0], dict):
        kernel = fitted.params.get("kernel")
        return concatenate([_ematmhks(model, kernel, encoded.x) for model in models])
    rows = _tree_inputs(fitted.encoder, encoded.x)
    return concatenate([_blend(model, encoded, rows, fitted.encoder) for model in models])


def _total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def _ematmhks(model: Any, kernel: Any, x: Tensor) -> Tensor:
    model = jax.tree.map(lambda array: np.asarray(array, np.float64), model)
    linear: hokashyap.Model = model.model if isinstance(model, Composed) else model
    weights = np.ravel(np.c_[linear.u] @ np.c_[linear.v].T, order="F")
    if not isinstance(model, Composed):
        return x @ weights[: x.width, None] + linear.bias
    landmarks, rate, mixing, centre = model.transform
    weights = weights[: len(centre)]
    machine = _Machine("standard", kernel, landmarks, rate, mixing @ weights)
    return _machine_sum([machine], Views(), x) + (linear.bias - centre @ weights)


def _blend(model: dict[str, Any], encoded: Encoded, rows: Tensor, encoder: Encoder) -> Tensor:
    x = encoded.x
    weights = weights_by_family(model)
    _refuse(name for name in model if name not in ("kernels", "trees", "history", "blend"))
    terms = []
    if "kernels" in weights and weights["kernels"].any():
        terms.append(_kernels(model["kernels"], weights["kernels"].astype(float), x))
    if (forest := _forest(model)) is not None:
        features = rows
        if _reads_statistics(forest, encoder):
            found = _look_up(model["trees"].statistics, encoded.with_codes(rows), STEPS)
            features = concatenate([rows, found])
        terms.append(_leaf_sum(forest, features))
    if "history" in model:
        terms.append(_look_up(model["history"], encoded.with_codes(x), history.STEPS))
    return _total(terms or [x.take([0]) * 0])


def _refuse(parts: Iterable[str]) -> None:
    if names := sorted(set(parts)):
        raise InputError(
            f"The model scores with {listing(names)}, which cannot be exported. Fit it at the "
            "default effort."
        )


def _kernels(model: auto.Model, weights: np.ndarray, x: Tensor) -> Tensor:
    own = model.machines
    count = len(own.bias)
    others = zip(sorted(model.others), weights[count:], strict=True)
    _refuse(name for name, weight in others if weight)
    machines = [
        _Machine(
            each.view,
            each.kernel,
            np.asarray(own.landmarks[own.names.views.index(each.view)]),
            float(own.rate[place]),
            weights[place] * np.asarray(own.coefficients[place], float),
        )
        for place, each in enumerate(machines_of(own))
        if weights[place] > 0
    ]
    return _machine_sum(machines, own.views, x) + weights[:count] @ own.bias


def _ranks(views: Views, row: Tensor) -> Tensor:
    steps = (row - views.knots[:, : row.width]).clip(-TIE, TIE)
    ranks = Tensor.of(views.knot_weights[None]) @ steps
    return ranks * (views.rank_factor[: row.width] / TIE)


def _summed(terms: Tensor) -> Tensor:
    """Sums over the first axis. ONNX Runtime multiplies by ones several times as fast."""
    return Tensor.of(np.ones((1, terms.shape[0]), terms.dtype)) @ terms


# As `auto.VIEWS`, for one row [1, width] without its padding of zeros.
_VIEWS: dict[str, Callable[[Views, Tensor], Tensor]] = {
    "standard": lambda views, row: row,
    "whitened": lambda views, row: row @ views.whitening[: row.width, : row.width],
    "ranked": _ranks,
    "learned": lambda views, row: row * views.relevance[: row.width],
    "screened": lambda views, row: row * views.screening[: row.width],
}
# As `kernels.KERNELS`, from that row's offsets to the landmarks [width, m].
_DISTANCES: dict[str, Callable[[Tensor], Tensor]] = {
    "rbf": lambda offsets: _summed(offsets * offsets),
    "laplacian": lambda offsets: _summed(abs(offsets)),
    "exponential": lambda offsets: _summed(offsets * offsets).apply(op.sqrt),
}


def _machine_sum(machines: list[_Machine], views: Views, x: Tensor) -> Tensor:
    """The machines' summed scores. Those with the same view and kernel share their distances."""
    _refuse(machine.view for machine in machines if machine.view not in _VIEWS)
    _refuse(m.kernel for m in machines if m.kernel not in (*_DISTANCES, "linear"))
    linear = [machine for machine in machines if machine.kernel == "linear"]
    curved = [machine for machine in machines if machine.kernel != "linear"]
    landmarks = {machine.view: machine.landmarks[:, : x.width] for machine in machines}

    def score(row: Tensor) -> Tensor:
        rows = {view: _VIEWS[view](views, row) for view in landmarks}
        features = [rows[machine.view].astype(np.float64) for machine in linear]
        weights = [m.rate * (m.coefficients @ landmarks[m.view]) for m in linear]
        if curved:
            offsets = {m.view: rows[m.view].transpose() - landmarks[m.view].T for m in curved}
            apart = {(m.view, m.kernel): _DISTANCES[m.kernel](offsets[m.view]) for m in curved}
            distances = concatenate([apart[m.view, m.kernel] for m in curved]).astype(np.float64)
            rates = np.concatenate([np.full(len(m.landmarks), m.rate) for m in curved])
            features.append((distances * -rates).apply(op.exp))
            weights += [machine.coefficients for machine in curved]
        return concatenate(features) @ np.concatenate(weights)

    return map_rows(score, x.astype(machines[0].landmarks.dtype).unsqueeze(1))


def _forest(model: dict[str, Any]) -> Forest | None:
    """The trees that have a share, with their weights in their leaves."""
    weights = weights_by_family(model).get("trees", np.zeros(0))
    if not (weights > 0).any():
        return None
    forests = [forest for _, forest in sorted(model["trees"].forests.items())]
    return joined(
        [forests[at] for at in np.flatnonzero(weights > 0)], weights[weights > 0].tolist()
    )


def _reads_statistics(forest: Forest, encoder: Encoder) -> bool:
    return bool((forest.feature[forest.child > 0] >= encoder.width).any())


def _tree_inputs(encoder: Encoder, x: Tensor) -> Tensor:
    """As `tree_inputs`: rounded to float32, with gaps as NaN and flags as 0 or 1."""
    places = inputs_of(encoder)
    rows = x.astype(np.float32).astype(np.float64)
    is_set = rows > 0
    is_flag = Tensor.of(np.isin(range(encoder.width), places.flags))
    rows = rows.replaced(is_flag, is_set.astype(np.float64))
    indicators: list[list[float]] = [[] for _ in range(encoder.width)]
    for place, indicator in places.gaps:
        indicators[place].append(indicator)
    for own in padded(indicators, -1).T:
        rows = rows.replaced(is_set.take(own) & (own >= 0), np.nan)
    return rows


def _look_up(statistics: Statistics, rows: Tensor, steps: int) -> Tensor:
    """As `look_up`. Padding comes first in a short key, and sets its hash back to 0."""
    keys, cells, values = statistics
    bits = (rows * steps).apply(op.round).filled(GAP_STEPS).astype(np.int64).astype(np.uint64)
    hashes: Any = np.zeros(len(keys), np.uint64)
    for column in padded([np.flatnonzero(key)[::-1].tolist() for key in keys], -1).T[::-1]:
        hashes = mixed(bits.take(column) + mixed(hashes + (column + 1).astype(np.uint64)))
        hashes = hashes if column.min() >= 0 else hashes * (column >= 0)
    found = hashes.astype(np.int64).apply(
        ml.label_encoder,
        keys_tensor=np.asarray(cells, np.int64),
        values_tensor=np.arange(len(cells), dtype=np.int64),
        default_tensor=np.array([len(cells)], np.int64),
    )
    table = Tensor.of(np.pad(values, ((0, 1), (0, 0))))
    return table.take(found, 0).apply(op.flatten).astype(np.float64)


def _leaf_sum(forest: Forest, features: Tensor) -> Tensor:
    """ONNX numbers the splits and the leaves apart, and has no tree that is only a leaf."""
    is_split = forest.child > 0
    constant = forest.value[~is_split[:, 0], 0].sum(dtype=float)
    if not is_split.any():
        return features.take([0]).filled(0) * 0 + constant
    tree, _ = np.nonzero(is_split)
    left = tree, forest.child[is_split]
    right = tree, forest.child[is_split] + 1
    is_leaf = np.zeros_like(is_split)
    is_leaf[left] = ~is_split[left]
    is_leaf[right] = ~is_split[right]
    number = np.where(is_split.ravel(), is_split.cumsum(), is_leaf.cumsum()) - 1
    number = number.reshape(is_split.shape)
    sums = features.apply(
        ml.tree_ensemble,
        n_targets=1,
        tree_roots=number[is_split[:, 0], 0].tolist(),
        nodes_featureids=forest.feature[is_split].tolist(),
        nodes_splits=forest.threshold[is_split].astype(float),
        nodes_modes=np.zeros(len(tree), np.uint8),  # True if the feature is at most the split.
        nodes_missing_value_tracks_true=(~forest.gap_goes_right[is_split]).astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=[0] * int(is_leaf.sum()),
        leaf_weights=forest.value[is_leaf].astype(float),
    )
    return sums + constant
