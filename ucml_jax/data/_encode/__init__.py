"""From typed columns to arrays."""
