import jax
import pytest


@pytest.fixture
def strict():
    """Makes any implicit change of dtype or rank an error."""
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def x64(strict):
    with jax.enable_x64():
        yield
