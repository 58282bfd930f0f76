"""Table 8 of the UCML paper."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["all"]
    config.methods = ["ucml_noboth", "ucml_nocost", "ucml_nowei", "ucml"]
    config.output_dir = "results/ablation"
    return config
