from . import analysis, flags, methods, output, paper, protocol, running
from ._compare import Comparison, compare
from ._experiment import Experiment
from ._inputs import load_methods, load_metrics, load_trials
from .analysis import corrected_t_test
from .methods import Contender, contenders, method_names
from .protocol import Protocol, Trial
from .running import Results, evaluate, read_store

__all__ = [
    "Comparison",
    "Contender",
    "Experiment",
    "Protocol",
    "Results",
    "Trial",
    "analysis",
    "compare",
    "contenders",
    "corrected_t_test",
    "evaluate",
    "flags",
    "load_methods",
    "load_metrics",
    "load_trials",
    "method_names",
    "methods",
    "output",
    "paper",
    "protocol",
    "read_store",
    "running",
]
