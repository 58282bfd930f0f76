"""Readers, named data sets and column encoding. Nothing here imports JAX or scikit-learn."""

from ucml_jax.data._datasets.dataset import Dataset
from ucml_jax.data._datasets.load import from_arrays, load
from ucml_jax.data._datasets.load_all import load_all
from ucml_jax.data._datasets.named import DATASET_GROUPS, PAPER_DATASETS, dataset_names
from ucml_jax.data._describe import describe
from ucml_jax.data._encode.encoder import Encoder, UnseenLevelWarning
from ucml_jax.data._types.labelled import Labelled, read_labelled, split_table
from ucml_jax.data._types.table import Table, read_chunks, read_table
from ucml_jax.data._write import write_csv

__all__ = [
    "DATASET_GROUPS",
    "PAPER_DATASETS",
    "Dataset",
    "Encoder",
    "Labelled",
    "Table",
    "UnseenLevelWarning",
    "dataset_names",
    "describe",
    "from_arrays",
    "load",
    "load_all",
    "read_chunks",
    "read_labelled",
    "read_table",
    "split_table",
    "write_csv",
]
