"""What every method shares: its record, its training rows, its status and array helpers."""
