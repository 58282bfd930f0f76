"""`python -m experiments.sigma` is `ucml sigma`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["sigma", *sys.argv[1:]]))
