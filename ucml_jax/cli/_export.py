"""Writes a saved model as one ONNX file, which onnxruntime can run without this library.

The file takes each raw column by its name, and gives `probabilities` and `label`. It is compared
with the model before it is written. The model's method must be auto or ematmhks, and the command
needs the extra ucml_jax[onnx].
"""

from absl import flags

from ucml_jax import estimators
from ucml_jax._base.files import check_output
from ucml_jax._base.text import listing
from ucml_jax.cli import _model_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model", None, "The file that `ucml fit` wrote.", flag_values=values)
    flags.DEFINE_string("output", None, "The ONNX file to write.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    path = _model_flags.required(values, "model")
    output = _model_flags.required(values, "output")
    check_output("--output", output, path, kind="exported ONNX")
    model = _model_flags.load_model(path)
    difference = estimators.export(model, output)
    print(f"Wrote {output}. On made-up rows it is within {difference:.0e} of the model.")

    # These need the extra, whose absence `export` has explained.
    from ucml_jax.estimators._export.encoding import checksum_name
    from ucml_jax.estimators._export.scores import checksummed_columns

    if names := list(map(checksum_name, checksummed_columns(model.fitted_))):
        print(
            f"The model knows its rarer levels only by their checksums, so the file also takes "
            f"{listing(names)}. The manual's page on serving shows how to compute them."
        )
