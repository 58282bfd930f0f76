"""Native UCML, both wrappers and the peers on several classes: `ucml suite --config=multiclass`."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    forms = ("multiclass", "multiclass_nocost", "ovr", "ovo")
    ours = [f"{name}_{form}" for name in ("ucml", "ucml_soft") for form in forms]
    config = ConfigDict()
    config.dataset = ["multiclass"]
    config.methods = [*ours, "peers"]
    # Nothing is tuned: the peers keep their defaults, and σ² is the paper's 2σ₀².
    config.grids = {name: {"sigma2_scale": [2.0]} for name in ours}
    config.reference = "ucml_soft_multiclass"
    config.num_splits = 10
    config.calibrate = False
    config.metrics = ["balanced_accuracy", "macro_f1", "gmean", "macro_roc_auc"]
    config.output_dir = "results/multiclass"
    return config
