"""AutoClassifier's boosted trees: LightGBM trains them, and JAX scores them from plain arrays."""
