"""A focal-loss network behind SMOTE: swept, and then compared in a study with a LaTeX table."""

import jax

from ucml_jax import data, losses, network, samplers, splits, study, sweep

method = samplers.compose(samplers.smote, network.method(losses.focal))
grid = {"gamma": [0.5, 2.0], "ratio": [0.25, 1.0]}
yeast = data.load("yeast7")
halves = splits.stratified(yeast.y, num_splits=5)
swept = sweep.run(method, jax.random.key(0), yeast.features, yeast.y, halves, grid)
print(swept.best("average_precision"))
ours = study.Contender("SMOTE + focal", method, grid)
print(study.compare(["yeast7", "ecoli4"], [ours, "logreg", "svc"], num_splits=5).table().latex())
