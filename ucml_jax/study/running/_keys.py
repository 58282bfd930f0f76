"""What a stored cell depends on: the data, the rows, the settings and the code that ran."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ucml_jax._base.text import listing
from ucml_jax.data import Dataset
from ucml_jax.study.methods._contender import Contender, fingerprint_of
from ucml_jax.study.methods._identity import fingerprint, is_user_code
from ucml_jax.study.methods._source import source_hashes
from ucml_jax.study.protocol import Protocol
from ucml_jax.study.running._cells import Job
from ucml_jax.study.running._jobs import adapter_of, uses_float64

# A hash or version by module, and under this name a hash of the settings.
Provenance = Mapping[str, str]
_SETTINGS = ""


class Key(NamedTuple):
    """A cell's key. `data`, `settings` and `rows` are hashes; `settings` is of a `Provenance`."""

    data: str
    method: str
    settings: str
    rows: str
    split: int
    seed: int


def provenance_of(contender: Contender, protocol: Protocol) -> tuple[Provenance, bool]:
    """The settings and all code that a fit can run, and whether any of that is the user's own."""
    own, modules = fingerprint_of(contender)
    search = protocol.search and [protocol.search, list(contender.space.items())]
    tuning, more = fingerprint([search, protocol.criterion if contender.grid or search else None])
    modules |= more
    settings = digest([own, tuning, protocol.tune_threshold, uses_float64()])
    hashes = source_hashes([*modules, adapter_of(contender)])
    return {_SETTINGS: settings} | hashes, any(map(is_user_code, modules))


def keys_of(job: Job, data: str, provenance: Provenance) -> list[Key]:
    """The keys of a job's cells. Each names all rows of the job, since a batch is padded as one."""
    trial = job.trial
    masks = b"".join(np.packbits(mask).tobytes() for mask in (*trial.splits, *trial.folds))
    rows = masks + repr(trial.numbers).encode() + b"+" * trial.gives_folds
    shared = data, job.contender.name, digest(provenance), hashlib.sha256(rows).hexdigest()
    return [Key(*shared, number, trial.protocol.seed) for number in trial.numbers]


def data_hash(dataset: Dataset) -> str:
    """A hash of the file, of how it was read, and of the values that came out."""
    rows = pd.util.hash_pandas_object(dataset.features, index=False).to_numpy()
    source = f"{dataset.sha256} {dataset.pattern_shape}".encode()
    return hashlib.sha256(source + rows.tobytes() + dataset.y.tobytes()).hexdigest()


def digest(value: object) -> str:
    """A hash of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def why_stale(now: Provenance, stored: Iterable[Provenance]) -> str:
    """How the code and settings differ from the nearest of those that stored the same cell."""
    changes = [
        sorted(name for name in {*now, *then} if now.get(name) != then.get(name))
        for then in stored
        if then
    ]
    if not changes:
        return "the stored cells do not record the code that made them"
    nearest = min(changes, key=lambda names: (_SETTINGS in names, len(names)))
    if _SETTINGS in nearest:
        return "its settings or its own code differ from those of the stored cells"
    return f"{listing(nearest, limit=4)} changed"
