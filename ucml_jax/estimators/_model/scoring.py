"""Scoring encoded rows with a model's arrays, which stay on the device while it lives."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from ucml_jax._core.arrays import map_leading, on_cpu, pad_to
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._runtime.threads import guarded_threads
from ucml_jax.data import Encoder

Score: TypeAlias = Callable[[np.ndarray], np.ndarray]

_MANY_ROWS = 20_000
_BLOCK = 32


class Inputs(NamedTuple):
    """What a model takes: an encoder's columns, padded to `width`. It trained on `rows` rows."""

    encoder: Encoder
    width: int
    rows: int = 0


class ModelKind(Protocol):
    """What gives a model's arrays their meaning. It holds nothing that was learnt."""

    @property
    def threshold(self) -> float:
        """The score from which the method itself calls a row positive."""

    def scorer(self, model: Any, inputs: Inputs) -> Score:
        """The pure function from encoded rows to their scores under these arrays."""

    def reads_codes(self, model: Any) -> bool:
        """Whether the encoded rows end in the level codes of the text columns."""

    def structure(self, model: Any) -> Any:
        """JSON values that name the model's parts, where the parameters do not settle them."""

    def layout(self, structure: Any) -> Any:
        """The model's pytree with each array's axes in its place, such as `"sets width 3"`.

        Model files name and check their arrays by it. `width` counts the columns, other names
        stand for any size, and a leading `bool`, `int` or `long` is a type. Axes may be reordered
        in a later release, but no field or axis may be renamed.
        """

    def check(self, model: Any, inputs: Inputs) -> None:
        """Raises for arrays from a file that could not be scored safely."""


class Scorer:
    """`function(model, x)` as float64, computed in the model's own precision, which it holds ready.

    All chunks have one shape. So there is one program, and a row's result is the same in any batch.

    Args:
        function: A pure function of a model and rows.
        model: Its arrays.
        width: The columns that rows are padded to.
        trained_rows: A model of many rows will score many, and gets larger chunks.
        skips_padding: Whether a row costs so much that a chunk's unused blocks should be skipped.
    """

    def __init__(
        self,
        function: Callable[[Any, jax.Array], jax.Array],
        model: Any,
        width: int,
        trained_rows: int = 0,
        skips_padding: bool = False,
    ) -> None:
        size = (2048 if trained_rows > _MANY_ROWS else 256) if on_cpu() else 2**14
        self._block = _BLOCK if skips_padding else size
        self._function, self._shape = function, (size, width)
        self._dtype = np.result_type(np.float32, *(leaf.dtype for leaf in jax.tree.leaves(model)))
        with guarded_threads(), self._precision():
            self._model = jax.device_put(model)

    @guarded_threads()
    def __call__(self, x: np.ndarray) -> np.ndarray:
        size, results = self._shape[0], []
        with self._precision():
            for chunk in (x[start : start + size] for start in range(0, len(x) or 1, size)):
                rows, count = pad_to(chunk.astype(self._dtype), self._shape), np.int32(len(chunk))
                results.append(_apply(self._function, self._block, self._model, rows, count))
        return np.concatenate(results, dtype=np.float64)[: len(x)]

    def _precision(self) -> Any:
        return jax.enable_x64(bool(self._dtype == np.float64))


@jax.jit(static_argnums=(0, 1))
def _apply(
    function: Callable[[Any, jax.Array], jax.Array],
    block: int,
    model: Any,
    x: jax.Array,
    count: jax.Array,
) -> jax.Array:
    release_programs_if_crowded()  # It runs only while tracing, so only for a new program.
    return map_leading(lambda rows: function(model, rows), x, count, block)
