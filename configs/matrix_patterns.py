"""The matrix machines against the vector machines and the fuzzy SVMs, with few positives."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.dataset = ["mnist3", "images_held_out", "digits3", "yeast1", "yeast3"]
    config.pooled = ["images_held_out"]
    papers = ["ematmhks", "matmhks", "mhks"]
    config.methods = [*papers, "smooth_matmhks", "smooth_mhks", "fuzzy_svms"]
    # Newton's solver minimises the same objective as the Ho-Kashyap steps, in far fewer steps.
    config.grids = {name: {"c": [0.01, 0.1, 1, 10], "solver": ["newton"]} for name in papers}
    config.reference = "mhks"
    config.positives = [10, 20, 40]
    config.negatives = 300
    config.inspected_positives = 20
    config.effects = ["k", "shape", "rank"]
    config.num_splits = 4
    config.num_inner_folds = 3
    config.criterion = "average_precision"
    config.metrics = ["average_precision", "gmean"]
    config.workers = 0  # A cell takes less time than sending its images to a worker would.
    config.output_dir = "results/matrix_patterns"
    return config
