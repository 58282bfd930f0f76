"""Times the library beside its peers in one run, and checks that their answers agree.

Run it on an idle machine. It takes about six minutes on two cores.
"""

from absl import flags

from ucml_jax.cli import _configs
from ucml_jax.cli._runtime import configure_jax

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    config = _configs.defaults("benchmark")
    flags.DEFINE_list("cases", config["cases"], "What to measure.", flag_values=values)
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
    configure_jax()
    from ucml_jax.study._benchmark import benchmark

    benchmark(values.flag_values_dict())
