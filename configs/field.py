"""Settings for `ucml suite --config=field`: AutoClassifier and its peers on mixed tables."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["field"]
    # Every peer but the SVM, whose time grows with the square of the rows.
    config.methods = [
        *("auto", "catboost", "lightgbm", "lightgbm_tuned", "logreg", "extra_trees"),
        *("balanced_rf", "easy_ensemble", "rusboost", "smote", "self_paced"),
    ]
    config.num_splits = 3
    config.one_split_above = 50_000
    config.calibrate = False
    config.output_dir = "results/field"
    return config
