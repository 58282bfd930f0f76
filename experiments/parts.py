"""`python -m experiments.parts` is `ucml parts`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["parts", *sys.argv[1:]]))
