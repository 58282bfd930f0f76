"""Writing a fitted estimator as an ONNX file."""

import importlib.util
import os

from ucml_jax._base.errors import InputError
from ucml_jax._base.files import check_output, replacing
from ucml_jax.estimators._classifiers.auto import AutoClassifier
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._classifiers.ematmhks import EMatMHKSClassifier
from ucml_jax.estimators._model.fitted import fitted_of

_PACKAGES = ("onnx", "onnxruntime", "spox")


def export(model: MethodClassifier, path: str | os.PathLike[str]) -> float:
    """Writes a fitted estimator as one ONNX file, which `onnxruntime` alone can run.

    The file takes the raw columns by name, and gives `probabilities` and `label`. It is first
    compared with the model on made-up rows, and replaces only an earlier exported file. This needs
    the extra `ucml_jax[onnx]`.

    Args:
        model: An `AutoClassifier` or an `EMatMHKSClassifier`.
        path: The file to write.

    Returns:
        The largest difference from the model's probabilities on those rows.
    """
    if type(model) not in (AutoClassifier, EMatMHKSClassifier):
        raise InputError(
            f"A {type(model).__name__} cannot be exported. Fit an AutoClassifier or an "
            "EMatMHKSClassifier."
        )
    fitted = fitted_of(model)
    check_output("path", path, kind="exported ONNX")
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        raise InputError(f"Exporting needs the extra onnx. Run: pip install {' '.join(missing)}")
    from ucml_jax.estimators._export import check, graph

    content = graph.build(fitted).SerializeToString()
    difference = check.check(fitted, content)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return difference
