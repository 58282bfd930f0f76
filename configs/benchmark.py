"""The speed benchmark."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.cases = ["ucml", "hokashyap", "newton", "command", "memory"]
    config.dataset = "abalone19"
    config.num_splits = 20
    config.repeats = 5
    config.output_dir = "results/benchmark"
    return config
