"""Errors, notices, limits, text, atomic files and progress. Nothing here imports JAX."""
