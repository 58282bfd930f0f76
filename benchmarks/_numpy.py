"""Both methods as one would write them straight from the equations, in NumPy and SciPy."""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist
from scipy.special import entr
from sklearn.neighbors import NearestNeighbors

from ucml_jax import hokashyap


def dense_ucml_votes(
    blocks: np.ndarray, minority: np.ndarray, sigma2: float, queries: np.ndarray
) -> np.ndarray:
    """Builds S, D and H, solves Eq. 10, and gives each query's share of minority votes."""
    v, m, dim = blocks.shape
    sets = [np.concatenate([block, minority]) for block in blocks]
    means = np.stack([blocks.mean(1).ravel(), np.tile(minority.mean(0), v)])
    within = scipy.linalg.block_diag(*(x.T @ x for x in sets)) - m / v * means.T @ means
    within += 1e-3 * np.trace(within) / (v * dim) * np.eye(v * dim)

    gap = (means[0] - means[1]) / v
    cost = min(1 + v, 0.9 / (gap @ scipy.linalg.solve(within, gap, assume_a="pos")))
    r = [(1 - np.exp(-cdist(x, x, "sqeuclidean") / (2 * sigma2)).mean(1)) @ x for x in sets]
    own = scipy.linalg.block_diag(*(np.outer(each, each) for each in r))
    uncorrelated = (np.outer(r, r) - own) / (2 * m)
    _, vectors = scipy.linalg.eigh(-uncorrelated, within - cost * np.outer(gap, gap))

    votes = np.zeros(len(queries))
    for x, w in zip(sets, vectors[:, -(v - 1) :].reshape(v, dim, v - 1), strict=True):
        known = x @ w
        known /= np.linalg.norm(known, axis=1, keepdims=True)
        votes += (queries @ w @ known.T).argmax(1) >= m
    return votes / v


def literal_ho_kashyap(a: np.ndarray, y: np.ndarray, s: np.ndarray, c: float) -> float:
    """Runs the updates on patterns [n, p, q], with our start and stopping rule, and returns J."""
    _, rho, tolerance, max_steps, b = np.array(hokashyap.Params())
    n, p, q = a.shape
    signs, centred = np.where(y, 1.0, -1.0), a - np.average(a, 0, s)
    spread = np.average(centred**2, 0, s)
    u = np.linalg.svd(np.tensordot(s * signs, centred, 1))[0][:, 0]
    margins, weights, bias = np.full(n, b), np.zeros((p, q)), 0.0
    for _ in range(int(max_steps)):
        last_weights, last_bias = weights, bias
        big_y = signs[:, None] * np.c_[np.einsum("p,npq->nq", u, a), np.ones(n)]
        weighted = big_y.T * s
        right = np.linalg.solve(
            weighted @ big_y + c * np.diag([q] * q + [0]), weighted @ (1 + margins)
        )
        v, bias = right[:-1], right[-1]
        errors = big_y @ right - 1 - margins
        rise = rho * (errors + abs(errors))
        margins = margins + rise
        z = signs[:, None] * np.einsum("npq,q->np", a, v)
        weighted = z.T * s
        u = np.linalg.solve(
            weighted @ z + c * p * np.eye(p), weighted @ (1 + margins - signs * bias)
        )

        weights = np.outer(u, v)
        size, moved = (spread * weights**2).sum(), (spread * (weights - last_weights) ** 2).sum()
        settled = moved <= tolerance**2 * size and rise @ rise <= tolerance**2
        if size < 1e-12 or (settled and (bias - last_bias) ** 2 <= tolerance**2 * max(size, 1)):
            break
    errors = signs * (a @ v @ u + bias) - 1 - margins
    return float(s @ errors**2 + c * (p * u @ u + q * v @ v))


def pruned_entropy_membership(x: np.ndarray, y: np.ndarray, k: int = 10) -> np.ndarray:
    """The exact entropy membership of standardised rows, quickly where the minority is small.

    A majority row needs no search once k others are known to be nearer than any minority row.
    """
    norms, common = (x**2).sum(1), np.flatnonzero(~y)
    reach = NearestNeighbors(n_neighbors=1).fit(x[y]).kneighbors(x)[0][:, 0] ** 2
    # A product of these is positive where a row is within reach, by more than any rounding error.
    queries = np.c_[2 * x, -np.ones(len(x)), reach - norms - 1e-4 * norms.max()].astype(np.float32)
    candidates = np.c_[x, norms, np.ones(len(x))].astype(np.float32)
    nearer = np.zeros(len(x), int)  # The row itself may be one of them.
    for block in np.array_split(common, len(common) // 2048 + 1):
        unsettled, others = common[nearer[common] <= k], candidates[block].T
        for rows in np.array_split(unsettled, len(unsettled) // 256 + 1):
            nearer[rows] += (queries[rows] @ others > 0).sum(1, dtype=np.int16)
    share, left = np.zeros(len(x)), nearer <= k
    nearest = NearestNeighbors(n_neighbors=k + 1).fit(x).kneighbors(x[left])[1]
    share[left] = (y[nearest].sum(1) - y[left]) / k
    return (1 - entr(share) - entr(1 - share)) * np.where(y, 1, y.sum() / len(common))
