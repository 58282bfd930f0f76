"""Figures 1 and 3 of the UCML paper."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["abalone19"]
    config.methods = ["ucml", "gsvm_ru", "eusboost", "jia"]
    config.ratios = [1, 2, 4, 8, 16, 32, 64, 128]
    config.output_dir = "results/imbalance_ratio"
    return config
