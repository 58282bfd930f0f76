"""The fitted value: its scores, its reasons, drift and the summary."""
