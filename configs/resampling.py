"""Samplers and losses against a plain model, on the suite's 30 data sets."""

from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = Path(__file__).with_name("suite.txt").read_text(encoding="utf-8").split()
    config.methods = ["linear", "network"]
    config.treatments = [
        *("random_over", "smote", "borderline_smote", "adasyn", "smote_enn"),
        *("random_under", "edited_neighbours"),
        *("weighted_cross_entropy", "focal", "logit_adjusted", "ldam"),
        *("auc_surrogate", "ap_surrogate"),
    ]
    config.grids = {"linear": {"l2": [0.1, 1, 10, 100]}, "network": {"l2": [0.03, 0.3, 3]}}
    config.num_splits = 5
    config.num_folds = 3
    config.output_dir = "results/resampling"
    return config
