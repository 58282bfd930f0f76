"""`python -m experiments.imbalance_ratio` is `ucml imbalance_ratio`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["imbalance_ratio", *sys.argv[1:]]))
