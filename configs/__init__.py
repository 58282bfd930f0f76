"""One `ml_collections` file per experiment, installed as `ucml_jax.configs`."""
