"""The experiment binaries: `python -m experiments.NAME` is the same as `ucml NAME`."""
