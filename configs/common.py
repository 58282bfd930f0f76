"""The settings that every experiment starts from. Each is also a flag, apart from `grids`."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.validation = "halves"
    config.num_splits = 20
    config.num_folds = 5
    config.num_inner_folds = None
    config.one_split_above = None
    config.seed = 0
    config.criterion = "balanced_f1"
    config.search = None
    config.tune_threshold = None
    config.calibrate = False
    config.metrics = ["balanced_f1", "f1"]
    config.reference = None
    config.rope = 0.01
    # Axes that replace or add to a method's own, such as {"csmlp": {"hidden_units": [3, 9]}}.
    config.grids = {}

    config.store = None
    config.fresh = False
    config.reuse = False
    config.time_stages = False
    config.workers = None
    config.timeout = None
    config.scheduler = None
    return config
