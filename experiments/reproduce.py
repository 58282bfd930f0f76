"""`python -m experiments.reproduce` is `ucml reproduce`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["reproduce", *sys.argv[1:]]))
