"""WEOB2, the weighted ensemble of online bagging of Wang, Minku and Yao (2015)."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from ucml_jax.baselines._base import RareClassifier


def sampling_rates(y: np.ndarray, decay: float) -> np.ndarray:
    """Gives each row of a stream its Poisson rates (w_max/w_y, w_min/w_y): [n, 2].

    w are the decayed class sizes, the row itself included.
    """
    sizes = lfilter([1 - decay], [1, -decay], np.eye(2)[y], axis=0)
    own = sizes[np.arange(len(y)), y]
    return np.column_stack([sizes.max(axis=1), sizes.min(axis=1)]) / own[:, None]


def smoothed_gmean(y: np.ndarray, predicted: np.ndarray, decay: float, window: int) -> float:
    """The G-mean of the decayed recalls of a stream, each averaged over the last `window` rows."""
    recalls = []
    for label in (0, 1):
        arrived = y == label
        after_arrival = lfilter([1 - decay], [1, -decay], predicted[arrived] == label)
        at_each_row = np.append(0.0, after_arrival)[np.cumsum(arrived)]
        recalls.append(at_each_row[-window:].mean())
    return float(np.sqrt(np.prod(recalls)))


class OnlineNetworks:
    """Networks with a fixed random tanh layer, whose outputs learn by recursive least squares.

    After any stream, each output layer is the ridge regression on the rows that its network saw.
    """

    def __init__(
        self, count: int, dim: int, units: int, ridge: float, rng: np.random.Generator
    ) -> None:
        self.input_weights = rng.normal(scale=dim**-0.5, size=(dim, count * units))
        self.biases = rng.normal(scale=0.5, size=(count, units))
        self.output_weights = np.zeros((count, units))
        self.inverse_gram = np.tile(np.eye(units) / ridge, (count, 1, 1))

    def hidden(self, row: np.ndarray) -> np.ndarray:
        """Returns every network's activations for one row. The first unit is a constant."""
        hidden = np.tanh((row @ self.input_weights).reshape(self.biases.shape) + self.biases)
        hidden[:, 0] = 1
        return hidden

    def outputs(self, hidden: np.ndarray) -> np.ndarray:
        """Returns every network's output for one row's activations."""
        return np.vecdot(hidden, self.output_weights)

    def learn(self, hidden: np.ndarray, target: float, repeats: np.ndarray) -> None:
        """Shows network i one row `repeats[i]` times."""
        active = np.flatnonzero(repeats)
        errors, hidden = (target - self.outputs(hidden))[active], hidden[active]
        direction = (self.inverse_gram[active] @ hidden[:, :, None])[:, :, 0]
        gain = direction / (1 / repeats[active] + np.vecdot(hidden, direction))[:, None]
        self.output_weights[active] += gain * errors[:, None]
        self.inverse_gram[active] -= np.einsum("ni,nj->nij", gain, direction)


@dataclass(repr=False, eq=False)
class WEOB2Classifier(RareClassifier):
    """An oversampling and an undersampling online bagging ensemble, fed one shuffled pass.

    Both predict each row before they learn it. The one that ends with the higher G-mean answers,
    and `chosen_` is 0 for the oversampling ensemble or 1 for the undersampling one.
    """

    n_estimators: int = 50
    hidden_units: int = 20
    ridge: float = 1.0
    decay: float = 0.9
    window: int = 1000

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        order = rng.permutation(len(y))
        x, y = x[order], y[order]
        self.networks_ = OnlineNetworks(
            2 * self.n_estimators, x.shape[1], self.hidden_units + 1, self.ridge, rng
        )
        predicted = np.empty((2, len(y)), bool)
        for step, rates in enumerate(sampling_rates(y, self.decay)):
            hidden = self.networks_.hidden(x[step])
            predicted[:, step] = self._margins(hidden) >= 0
            repeats = rng.poisson(rates.repeat(self.n_estimators))
            self.networks_.learn(hidden, 2 * y[step] - 1, repeats)
        self.gmeans_ = [smoothed_gmean(y, labels, self.decay, self.window) for labels in predicted]
        self.chosen_ = int(self.gmeans_[1] >= self.gmeans_[0])

    def _margins(self, hidden: np.ndarray) -> np.ndarray:
        """Returns each ensemble's mean output for one row."""
        return self.networks_.outputs(hidden).reshape(2, -1).mean(axis=1)

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return np.array([self._margins(self.networks_.hidden(row))[self.chosen_] for row in x])
