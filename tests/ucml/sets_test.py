import jax
import numpy as np
import pytest

from ucml_jax import InputError, training_set, ucml

pytestmark = pytest.mark.usefixtures("strict")
KEY = jax.random.key(0)


def numbered(count):
    return np.arange(count, dtype=np.float32)[:, None]


@pytest.mark.parametrize("seed", range(40))
def test_partition_properties(seed):
    random = np.random.default_rng(seed)
    majority = random.permutation(60) < random.integers(1, 61)
    minority = random.permutation(12) < random.integers(1, 13)
    n, m = majority.sum(), minority.sum()
    key = jax.random.key(seed)
    sets = ucml.partition(key, numbered(60), numbered(12), majority, minority, max_sets=60)
    v = max(1, int(np.floor(n / m + 0.5)))

    assert (int(sets.set_mask.sum()), int(sets.row_mask.sum())) == (v, m)
    np.testing.assert_array_equal(sets.minority[:m, 0], np.flatnonzero(minority))
    blocks = np.asarray(sets.blocks)[:v, :m, 0].astype(int)
    assert majority[blocks].all()
    assert all(len(set(block)) == min(m, n) for block in blocks)
    assert len(set(blocks.ravel())) == min(n, v * m)
    assert len(set(blocks[:-1].ravel())) == (v - 1) * m


def test_masking_rows_equals_deleting_them():
    random = np.random.default_rng(0)
    x, z = numbered(60), numbered(12)
    majority, minority = random.permutation(60) < 47, random.permutation(12) < 7
    plain = ucml.partition(KEY, x[majority], z[minority])
    masked = ucml.partition(KEY, x, z, majority, minority)
    assert plain.blocks.shape == (7, 7, 1)
    np.testing.assert_array_equal(masked.blocks[:7, :7], plain.blocks)
    with jax.enable_x64():
        wide = ucml.partition(KEY, x[majority].astype(float), z[minority].astype(float))
    assert wide.blocks.dtype == np.float64
    np.testing.assert_array_equal(wide.blocks, plain.blocks)


def test_every_row_is_equally_likely_in_every_place():
    keys = jax.random.split(KEY, 3000)
    blocks = jax.vmap(lambda key: ucml.partition(key, numbered(10), numbered(4)).blocks)(keys)
    for place in np.asarray(blocks).reshape(3000, 12).T.astype(int):
        np.testing.assert_allclose(np.bincount(place) / 3000, 0.1, atol=0.025)


def test_max_sets_keeps_the_first_sets():
    every = ucml.partition(KEY, numbered(47), numbered(7))
    np.testing.assert_array_equal(
        ucml.partition(KEY, numbered(47), numbered(7), max_sets=3).blocks, every.blocks[:3]
    )


def test_sizes_that_cannot_be_known_are_refused():
    with pytest.raises(InputError, match="max_sets"):
        jax.jit(ucml.partition)(KEY, numbered(9), numbered(3), None, np.ones(3, bool))
    with pytest.raises(InputError, match="minority 0"):
        ucml.partition(KEY, numbered(9), numbered(0))


def test_a_limit_on_the_set_size_samples_the_minority_evenly():
    keys = jax.random.split(KEY, 2000)
    sets = jax.vmap(lambda k: ucml.partition(k, numbered(47), numbered(10), max_set_size=9))(keys)
    assert sets.blocks.shape == (2000, 12, 4, 1)
    chosen = np.asarray(sets.minority)[..., 0].astype(int)
    assert (np.diff(chosen) > 0).all()
    np.testing.assert_allclose(np.bincount(chosen.ravel()) / 2000, 0.4, atol=0.04)


@pytest.mark.parametrize("real", [3, 9])
def test_a_limit_on_the_set_size_ignores_masked_rows(real):
    x, z, mask = numbered(36), numbered(12), np.random.default_rng(0).permutation(12) < real
    plain = ucml.partition(KEY, x, z[mask], max_set_size=8)
    masked = ucml.partition(KEY, x, z, None, mask, max_set_size=8)
    np.testing.assert_array_equal(masked.blocks[:, masked.row_mask], plain.blocks)
    np.testing.assert_array_equal(masked.minority[masked.row_mask], plain.minority)


def test_a_records_smaller_sets_still_use_the_whole_majority():
    data = training_set(numbered(114), np.arange(114) < 21)
    assert int(ucml.sets_of(KEY, data, max_set_size=6).set_mask.sum()) == 31
    assert ucml.sets_of(KEY, data, max_set_size=6, max_sets=5).blocks.shape == (5, 3, 1)
    with pytest.raises(InputError, match="max_set_size must be None or an integer from 2 up"):
        ucml.method().with_params(max_set_size=1)
