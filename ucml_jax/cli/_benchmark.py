"""Times the library beside its peers in one run, and checks that their answers agree.

Run it on an idle machine. The default cases take half an hour or more on two cores.

--cases takes any of these:

  ucml, hokashyap, newton   the solvers, against NumPy and scikit-learn
  command, memory           the time and memory of `ucml reproduce`
  scale                     every estimator on up to a million generated rows
  forest, auto              against a balanced random forest, and against tuned LightGBM (slow)
  limits                    what the limits on large data cost in accuracy
  search                    UCML's nearest-neighbour search, against scikit-learn's
  stream, startup           the memory of `ucml predict`, and the start of `ucml fit`
  device                    UCML on a GPU, or whatever JAX computes on
"""

from absl import flags

from ucml_jax.cli import _configs
from ucml_jax.cli._runtime import configure_jax

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    config = _configs.defaults("benchmark")
    flags.DEFINE_list("cases", config["cases"], "What to measure.", flag_values=values)
    summary = "The methods of `ucml fit` that the case scale runs; all by default."
    flags.DEFINE_list("estimators", config["estimators"], summary, flag_values=values)
    summary = "The share of their full size at which tables are generated."
    flags.DEFINE_float("share", config["share"], summary, 0, 1, flag_values=values)
    summary = "A config file of settings to change, or smoke for a quick run. Flags override it."
    flags.DEFINE_string("config", None, summary, flag_values=values)
    texts = {"dataset": "A named data set.", "output_dir": "The folder for the tables."}
    for name, summary in texts.items():
        flags.DEFINE_string(name, config[name], summary, flag_values=values)
    integers = {
        "num_splits": (1, "How many stratified half splits."),
        "repeats": (1, "Runs of which the median counts; at most 3 for whole commands."),
        "seed": (0, "Decides the splits and the random draws."),
    }
    for name, (least, summary) in integers.items():
        flags.DEFINE_integer(name, config[name], summary, lower_bound=least, flag_values=values)


def run(values: flags.FlagValues) -> None:
    changes = _configs.changes("benchmark", values.config) if values.config else {}
    for name in changes.keys() & set(values):
        values.set_default(name, changes[name])
    configure_jax()
    from ucml_jax.study._benchmark import benchmark

    benchmark(values.flag_values_dict())
