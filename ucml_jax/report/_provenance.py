"""What was evaluated, when and with what, so that a signed report can be traced."""

import datetime
import hashlib
import platform
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np

import ucml_jax
from ucml_jax import estimators
from ucml_jax._base.errors import InputError
from ucml_jax._base.files import sha256_of
from ucml_jax._base.text import listing
from ucml_jax.report._evaluation import Evaluation

_ROLES = {"target": "Label column", "groups": "Groups column", "time": "Time column"}


def provenance_rows(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Each fact and its value."""
    fitted, libraries = evaluation.model.fitted_, ("jax", "numpy", "pandas", "scikit-learn")
    versions = [f"ucml_jax {ucml_jax.__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in libraries]
    rows = [
        ("Written", datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")),
        ("Versions", ", ".join(versions)),
        ("Model SHA-256", _model_hash(evaluation.model)),
    ]
    if other := evaluation.other:
        rows.append(("Other model SHA-256", _model_hash(other.model)))
    if evaluation.sha256:
        rows.append(("Data SHA-256", evaluation.sha256))
    else:
        encoded = hashlib.sha256(np.column_stack([evaluation.x, evaluation.y]).tobytes())
        rows.append(("Encoded rows SHA-256", encoded.hexdigest()))
    rows += [("Training file SHA-256", digest) for digest in fitted.training_sha256]
    recipe, unused = fitted.recipe, [c.name for c in fitted.encoder.columns if c.kind == "unused"]
    rows += [(title, listing([recipe[k]])) for k, title in _ROLES.items() if recipe and k in recipe]
    dropped = "not recorded" if recipe is None else _all(recipe.get("drop", []))
    return [*rows, ("Columns dropped", dropped), ("Columns left out as ID-like", _all(unused))]


def _all(names: list[str]) -> str:
    return listing(names, len(names)) or "none"


def _model_hash(model: estimators.MethodClassifier) -> str:
    """That of its file, or else of the one that `save` would write."""
    if model.fitted_.sha256:
        return model.fitted_.sha256
    with tempfile.TemporaryDirectory() as folder:
        try:
            estimators.save(model, Path(folder, "model"))
        except InputError:
            return "none, since this model cannot be saved"
        return sha256_of(Path(folder, "model"))
