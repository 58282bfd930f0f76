"""Readers, named data sets and column encoding. Nothing here imports JAX or scikit-learn."""

from ucml_jax.data._dataset import Dataset
from ucml_jax.data._encoder import Encoder, UnseenLevelWarning
from ucml_jax.data._load import PAPER_DATASETS, dataset_names, load

__all__ = ["PAPER_DATASETS", "Dataset", "Encoder", "UnseenLevelWarning", "dataset_names", "load"]
