"""Settings for `ucml suite --config=forecast`: tables that are split by entity or by date."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["forecast"]
    config.methods = ["auto", "catboost", "lightgbm_tuned"]
    config.num_splits = 2
    config.one_split_above = 15_000
    config.calibrate = False
    config.output_dir = "results/forecast"
    return config
