"""What each part of AutoClassifier contributes, on the suite's data sets but not on its splits."""

from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = Path(__file__).with_name("suite.txt").read_text(encoding="utf-8").split()
    config.methods = ["auto_large"]
    config.num_splits = 5
    config.seed = 1
    config.metrics = ["average_precision", "roc_auc"]
    config.output_dir = "results/parts"
    return config
