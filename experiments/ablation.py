"""`python -m experiments.ablation` is `ucml ablation`."""

import sys

from ucml_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["ablation", *sys.argv[1:]]))
