from ._datasets.dataset import Dataset
from ._datasets.load import from_arrays, load
from ._datasets.load_all import load_all
from ._datasets.named import DATASET_GROUPS, PAPER_DATASETS, dataset_names
from ._describe import describe
from ._encode.encoder import Encoder, UnseenLevelWarning
from ._related.relations import Relations, find_relations
from ._types.labelled import Labelled, read_labelled, split_table
from ._types.table import Table, read_chunks, read_table
from ._write import write_csv

__all__ = [
    "DATASET_GROUPS",
    "PAPER_DATASETS",
    "Dataset",
    "Encoder",
    "Labelled",
    "Relations",
    "Table",
    "UnseenLevelWarning",
    "dataset_names",
    "describe",
    "find_relations",
    "from_arrays",
    "load",
    "load_all",
    "read_chunks",
    "read_labelled",
    "read_table",
    "split_table",
    "write_csv",
]
