"""`python -m experiments.benchmark` is `ucml benchmark`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["benchmark", *sys.argv[1:]]))
