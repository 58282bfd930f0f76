"""What five common mistakes cost, on the paper's data sets and one that is mostly duplicates."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["all", "flare-F"]
    config.methods = ["extra_trees"]
    config.grids = {"extra_trees": {"n_estimators": [100]}}
    config.num_splits = 10
    config.num_folds = 3
    config.output_dir = "results/pitfalls"
    return config
