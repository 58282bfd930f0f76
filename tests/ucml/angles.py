import numpy as np


def assert_same_angles(actual, expected, tolerance=1e-9):
    """Angles in set j depend on its projection through W_j W_jᵀ alone."""
    actual, expected = (np.einsum("vdk,vek->vde", w, w) for w in (actual, expected))
    np.testing.assert_allclose(actual, expected, atol=tolerance * abs(expected).max())
