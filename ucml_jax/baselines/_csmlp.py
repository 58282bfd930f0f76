"""The cost-sensitive multilayer perceptron of Castro and Braga (2013)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ucml_jax.baselines._base import RareClassifier

_DAMPING_RANGE = (1e-9, 1e9)


def forward(weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the hidden activations [units, n] and the output before its tanh [n].

    `weights` holds each hidden unit's input weights and bias, then the output's.
    """
    units = len(weights) // (x.shape[1] + 2)
    first = weights[: -units - 1].reshape(units, -1)
    hidden = np.tanh(first[:, :-1] @ x.T + first[:, -1:])
    return hidden, weights[-units - 1 : -1] @ hidden + weights[-1]


def output_jacobian(weights: np.ndarray, x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Differentiates `scale` times the network's tanh output by the weights: [weights, n]."""
    hidden, output = forward(weights, x)
    at_output = scale * (1 - np.tanh(output) ** 2)
    at_hidden = weights[-len(hidden) - 1 : -1, None] * (1 - hidden**2) * at_output
    inputs = np.vstack([x.T, np.ones(len(x))])
    first = (at_hidden[:, None] * inputs).reshape(-1, len(x))
    return np.vstack([first, hidden * at_output, at_output])


def levenberg_marquardt(
    residuals: Callable[[np.ndarray], np.ndarray],
    jacobian: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    decay: float,
    max_iter: int,
    tol: float,
) -> np.ndarray:
    """Minimises ‖residuals(w)‖² + decay·‖w‖² from `weights`.

    It stops when a step gains less than the share `tol` of the loss. SciPy's version factorises
    the whole Jacobian, which is several times slower than these normal equations.
    """
    damping, identity = 0.1, np.eye(len(weights))
    errors = residuals(weights)
    loss = errors @ errors + decay * weights @ weights
    for _ in range(max_iter):
        derivatives = jacobian(weights)
        curvature, gradient = derivatives @ derivatives.T, derivatives @ errors + decay * weights
        while True:
            trial = weights - np.linalg.solve(curvature + (decay + damping) * identity, gradient)
            errors = residuals(trial)
            gain = loss - (errors @ errors + decay * trial @ trial)
            if gain > 0:
                break
            damping *= 10
            if damping > _DAMPING_RANGE[1]:
                return weights
        weights, loss, damping = trial, loss - gain, max(damping / 10, _DAMPING_RANGE[0])
        if gain < tol * loss:
            break
    return weights


@dataclass(repr=False, eq=False)
class CSMLPClassifier(RareClassifier):
    """A tanh network with one hidden layer, trained on targets ±1 by Levenberg-Marquardt.

    Squared errors weigh λ = n₋/n on the minority and 1 − λ on the majority, scaled to sum to
    one, so that a `weight_decay` means the same at any size and ratio.
    """

    hidden_units: int = 4
    weight_decay: float = 3e-3
    max_iter: int = 30
    tol: float = 1e-4

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        x = np.asfortranarray(x)  # The sums run along columns.
        cost = np.where(y == 1, 1 - y.mean(), y.mean())
        scale, targets = np.sqrt(cost / cost.sum()), 2 * y - 1
        size = self.hidden_units * (x.shape[1] + 2) + 1
        self.weights_ = levenberg_marquardt(
            lambda weights: scale * (np.tanh(forward(weights, x)[1]) - targets),
            lambda weights: output_jacobian(weights, x, scale),
            rng.normal(scale=0.5 / np.sqrt(x.shape[1] + 1), size=size),
            self.weight_decay,
            self.max_iter,
            self.tol,
        )

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return forward(self.weights_, x)[1]
