"""A method over a grid. An axis that is not named here, such as the matrix shape, is its own."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["yeast7"]
    config.methods = ["ematmhks"]
    config.metrics = ["balanced_f1", "gmean", "average_precision"]
    config.grids = {
        "ucml": {"sigma2_scale": [2.0**power for power in range(-3, 4)]},
        "ucml_soft": {"sigma2_scale": [2.0**power for power in range(-3, 4)]},
        "ematmhks": {"c": [10.0**power for power in range(-3, 4)]},
        "matmhks": {"c": [10.0**power for power in range(-3, 4)]},
        "mhks": {"c": [10.0**power for power in range(-3, 4)]},
    }
    config.output_dir = "results/sweep"
    return config
