"""A quick run of any experiment, with `--config=smoke`. It checks the machinery, not a method."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.num_splits = 2
    config.num_folds = 2
    config.workers = 0
    config.reproduce = {"dataset": ["glass5"], "methods": ["ucml", "logreg"]}
    config.sweep = {"dataset": ["glass5"], "methods": ["mhks"], "grids": {"mhks": {"c": [1, 10]}}}
    config.sigma = {"dataset": ["glass5"]}
    config.ablation = {"dataset": ["glass5"], "methods": ["ucml_nowei", "ucml"]}
    config.imbalance_ratio = {"dataset": ["glass5"], "methods": ["logreg", "svc"], "ratios": [1, 8]}
    config.suite = {
        "dataset": ["glass5", "glass4", "ecoli4"],
        "methods": ["logreg", "svc", "rusboost"],
        "metrics": ["average_precision"],
    }
    config.parts = {
        "dataset": ["glass5", "glass4"],
        "methods": ["auto_small"],
        "grids": {"auto_small": {"n_landmarks": [32]}},
    }
    config.pitfalls = {"dataset": ["glass5"], "grids": {"extra_trees": {"n_estimators": [20]}}}
    config.resampling = {
        "dataset": ["glass4", "ecoli4"],
        "methods": ["linear"],
        "treatments": ["random_over", "weighted_cross_entropy"],
    }
    config.matrix_patterns = {
        "dataset": ["digits3", "digits8"],
        "pooled": ["digits"],
        "methods": ["mhks", "smooth_matmhks"],
        "positives": [6, 12],
        "negatives": 60,
        "effects": ["k"],
    }
    config.compare = {"methods": ["logreg", "svc"]}
    config.benchmark = {"dataset": "glass5", "repeats": 1, "share": 0.001}
    return config
