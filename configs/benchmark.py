"""The speed benchmark."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    # The other cases run only when named.
    config.cases = [
        *("ucml", "hokashyap", "newton", "smote", "network", "command", "family", "memory"),
        *("scale", "forest", "limits", "search", "stream", "startup"),
    ]
    config.estimators = []
    config.share = 1.0
    config.dataset = "abalone19"
    config.num_splits = 20
    config.repeats = 5
    config.output_dir = "results/benchmark"
    return config
