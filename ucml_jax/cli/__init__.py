"""The `ucml` command. Each subcommand is a private module with `define_flags` and `run`."""

from ucml_jax.cli._command import main

__all__ = ["main"]
