"""Methods over the 30 benchmark data sets, which suite.txt lists. Its yeast6 is Yeast7."""

from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = Path(__file__).with_name("suite.txt").read_text(encoding="utf-8").split()
    config.methods = ["auto", "peers"]
    config.num_splits = 10
    config.calibrate = True
    config.metrics = ["average_precision", "roc_auc"]
    # Sets from one parent are not independent, so ranks are given for each family too.
    config.families = {
        "abalone": ["abalone"],
        "ecoli": ["ecoli"],
        "glass": ["glass"],
        "page blocks": ["page"],
        "wine": ["winequality"],
        "yeast": ["yeast"],
    }
    config.output_dir = "results/suite"
    return config
