"""Time the library beside its peers in one run, and check that their answers agree.

Run it on an idle machine. The default cases take half an hour or more on two cores.

--cases takes any of these:

  ucml, hokashyap, newton   the solvers, against NumPy and scikit-learn
  smote, network            sweeps of the two learners, against scikit-learn's grid search
  imblearn                  our samplers' scores, beside imbalanced-learn's
  command, memory           the time and memory of `ucml reproduce`
  scale                     every estimator on up to a million generated rows
  forest, auto              against a balanced random forest, and against tuned LightGBM (slow)
  field                     AutoClassifier against CatBoost on the mixed tables (slow)
  study                     UCML's study of the suite, against a balanced random forest's (slow)
  family                    a study of three Ho-Kashyap machines, against the same
  tables                    AutoClassifier against CatBoost on 17 small numeric tables (slow)
  latency                   one row's score and reasons, and a new process's first score
  serving                   an exported model's time for one record, against CatBoost's
  limits                    what the limits on large data cost in accuracy
  search                    UCML's nearest-neighbour search, against scikit-learn's
  stream, startup           the memory of `ucml predict`, and the start of `ucml fit`
  read, refusals            the time to read a table, and to refuse a file past each limit
  shapes                    the memory mappings of a process that fits 300 shapes (slow)
  device                    UCML on a GPU, or whatever JAX computes on
"""

from absl import app, flags

from ucml_jax import study

_CONFIG = study.flags.define("benchmark", __doc__, shared=False)
_DEFAULT = _CONFIG.defaults
flags.DEFINE_list("cases", _DEFAULT["cases"], "What to measure.")
flags.DEFINE_list("estimators", _DEFAULT["estimators"], "Those that scale runs; all by default.")
flags.DEFINE_float("share", _DEFAULT["share"], "Generated tables' share of their full size.", 0, 1)
flags.DEFINE_string("dataset", _DEFAULT["dataset"], "A named data set.")
flags.DEFINE_string("output_dir", _DEFAULT["output_dir"], "The folder for the tables.")
flags.DEFINE_integer("num_splits", _DEFAULT["num_splits"], "How many stratified half splits.", 1)
flags.DEFINE_integer(
    "repeats", _DEFAULT["repeats"], "Runs for a median; 3 at most for commands.", 1
)
flags.DEFINE_integer("seed", _DEFAULT["seed"], "Decides the splits and the random draws.", 0)


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()  # It sets JAX up, so it comes before anything that computes.
    from ucml_jax.benchmarks import run

    run(config)


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
