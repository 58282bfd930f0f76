"""Methods on a user's own files."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.methods = ["auto", "logreg", "svc", "extra_trees", "balanced_rf"]
    config.validation = "auto"
    config.num_splits = 10
    config.metrics = ["average_precision", "roc_auc", "f1", "gmean"]
    config.output_dir = "results/compare"
    return config
