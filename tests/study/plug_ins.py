"""Cheap and awkward methods, in a module that worker processes can import."""

import os
import time
from pathlib import Path

import jax.numpy as jnp
import loky
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from threadpoolctl import threadpool_info

from ucml_jax import Method
from ucml_jax.study import Contender


def _fit_centroids(data, params):
    rare, common = (
        (data.x * side[:, None]).sum(0) / side.sum() for side in (data.y, data.mask & ~data.y)
    )
    return (rare - common, (rare + common) / 2, params["shift"]), None


def _score_centroids(model, x):
    direction, middle, shift = model
    return (x - middle[None]) @ direction / jnp.sqrt(shift + 100) + shift


centroid_record = Method(fit=_fit_centroids, score=_score_centroids, params={"shift": 0.0})
"""Its scores are NaN for a shift below -100."""


class Centroids(ClassifierMixin, BaseEstimator):
    """The same classifier as `centroid_record`."""

    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, x, y):
        self.classes_ = np.array([0, 1])
        rare, common = x[y == 1].mean(0), x[y == 0].mean(0)
        self.direction_, self.middle_ = rare - common, (rare + common) / 2
        return self

    def decision_function(self, x):
        return (x - self.middle_) @ self.direction_ / np.sqrt(self.shift + 100) + self.shift

    def predict(self, x):
        return (self.decision_function(x) >= 0).astype(int)


class Awkward(Centroids):
    """Misbehaves in the named way."""

    def __init__(self, habit="raise", shift=0.0):
        self.habit, self.shift = habit, shift

    def fit(self, x, y):
        if self.habit == "hang":
            time.sleep(600)
        if self.habit == "crash":
            os._exit(3)
        if self.habit == "report":
            threads = max(pool["num_threads"] for pool in threadpool_info())
            growth = loky.process_executor._MAX_MEMORY_LEAK_SIZE / 1e9
            raise RuntimeError(f"{threads} thread, {jnp.result_type(float)}, {growth:g} GB")
        raise RuntimeError("no luck")


class Gated(Centroids):
    """Notes each fit in fits.log, and from the third waits while the file `gate` exists."""

    def __init__(self, shift=0.0, random_state=None):
        self.shift, self.random_state = shift, random_state

    def fit(self, x, y):
        with Path("fits.log").open("a") as log:
            print(os.getpid(), file=log)
        while Path("gate").exists() and len(Path("fits.log").read_text().split()) > 2:
            time.sleep(0.05)
        noise = np.random.default_rng(self.random_state).normal(size=x.shape)
        return super().fit(x + noise, y)


def tuned_centroids():
    return Contender("centroids", Centroids(), {"shift": [0.0, 0.5]}, label="Nearest centroid")


def keep_all(rng, rows, *, share=1.0):
    return rows


def squared(logits, labels, mask, weight, counts, *, margin=1.0, power=2.0):
    return (mask * abs(margin * labels - logits) ** power).mean()


squared.space = {"margin": [0.5, 2.0]}
