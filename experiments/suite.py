"""`python -m experiments.suite` is `ucml suite`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["suite", *sys.argv[1:]]))
