"""Finding the rows that belong together, which validation must not separate."""

from ucml_jax.data._related.relations import Relations, find_relations

__all__ = ["Relations", "find_relations"]
