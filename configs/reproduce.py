"""Tables 3-7 of the UCML paper."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["abalone19"]
    config.methods = ["ucml"]
    config.output_dir = "results/reproduce"
    return config
