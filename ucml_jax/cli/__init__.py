"""The `ucml` command: the table commands, and a dispatcher that finds the experiments."""

from ucml_jax.cli._command import main

__all__ = ["main"]
