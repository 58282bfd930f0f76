"""What experiments are made of. A cell is one method on one split of one data set.

`protocol` draws the splits, `methods` names what is compared, `running` computes and stores cells,
`analysis` summarises and tests their data frames, and `output` writes tables and figures. `flags`
and `Experiment` join them into a binary. Names load on first use, so `--help` needs no JAX.
"""

from typing import TYPE_CHECKING

from ucml_jax._base.lazy import lazy_names

if TYPE_CHECKING:
    from ucml_jax.study import analysis, flags, methods, output, paper, protocol, running
    from ucml_jax.study._experiment import Experiment
    from ucml_jax.study._inputs import load_methods, load_trials
    from ucml_jax.study.analysis import TTestResult, corrected_t_test
    from ucml_jax.study.methods import Contender, contenders, method_names
    from ucml_jax.study.protocol import Protocol, Trial
    from ucml_jax.study.running import Results, evaluate, read_store

__all__ = [
    "Contender",
    "Experiment",
    "Protocol",
    "Results",
    "TTestResult",
    "Trial",
    "analysis",
    "contenders",
    "corrected_t_test",
    "evaluate",
    "flags",
    "load_methods",
    "load_trials",
    "method_names",
    "methods",
    "output",
    "paper",
    "protocol",
    "read_store",
    "running",
]

_HOMES = {
    "Experiment": "_experiment",
    **dict.fromkeys(["load_methods", "load_trials"], "_inputs"),
    **dict.fromkeys(["TTestResult", "corrected_t_test"], "analysis"),
    **dict.fromkeys(["Contender", "contenders", "method_names"], "methods"),
    **dict.fromkeys(["Protocol", "Trial"], "protocol"),
    **dict.fromkeys(["Results", "evaluate", "read_store"], "running"),
}

__getattr__, __dir__ = lazy_names(__name__, __all__, _HOMES)
