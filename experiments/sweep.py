"""`python -m experiments.sweep` is `ucml sweep`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
