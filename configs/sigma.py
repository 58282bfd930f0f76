"""Figure 4 of the UCML paper."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["pc1"]
    config.methods = ["ucml"]
    config.grids = {"ucml": {"sigma2_scale": [2.0**power for power in range(-3, 4)]}}
    config.output_dir = "results/sigma"
    return config
