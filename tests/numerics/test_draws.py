import math

import numpy as np
import pytest
from scipy import special, stats

from coseed.numerics.draws import fill_normals, log, normal_quantile, philox
from coseed.numerics.keys import derive_keys
from coseed.runtime.sampler import Sampler
from tests.paper import addressed_normals

KEYS = derive_keys(7, range(2), "test")
FIRST_ONLY = np.array([True, False])


def test_the_bits_are_numpys_philox():
    expected = np.random.Philox(key=KEYS[0], counter=[4, 6, 7, 0]).random_raw(4)
    assert list(philox(KEYS[0], 5, 6, 7)) == expected.tolist()


def test_quantiles_and_logarithms_are_accurate():
    for p in [*np.logspace(-16, -0.31, 200), *(1 - np.logspace(-15, -0.31, 200))]:
        assert normal_quantile(p) == pytest.approx(special.ndtri(p), rel=1e-14)
        assert log(p) == pytest.approx(math.log(p), rel=1e-15)


def test_normals_are_normal_and_any_stretch_can_be_addressed():
    whole, part = np.empty(100_000), np.empty(9)
    fill_normals(whole, KEYS[1], 3, 4, 0)
    fill_normals(part, KEYS[1], 3, 4, 1234)
    assert stats.kstest(whole, "norm").pvalue > 0.01
    assert np.array_equal(part, whole[1234:1243])
    np.testing.assert_allclose(whole, addressed_normals(7, 1, "test", 0)(3, 4, 100_000), atol=1e-13)


def test_trap_the_stream_never_changes():
    """A canary: stored digests stay valid only while these bits do."""
    drawn = Sampler(derive_keys(0, [0], "sampler", 1)).normals(0, 3, step=1)
    assert [number.hex() for number in drawn] == [
        "0x1.d1c9e1e9ff852p+0",
        "-0x1.d58ac711fb93bp-4",
        "0x1.1ba1f3a1736afp-3",
    ]


def test_a_skip_shifts_a_stream_for_good_and_leaves_keyed_draws_alone():
    sequence = Sampler(KEYS, "stream").normals(0, 9, step=1)
    stream, keyed = Sampler(KEYS, "stream"), Sampler(KEYS, "keyed")
    stream.skip(FIRST_ONLY)
    keyed.skip(FIRST_ONLY)
    assert np.array_equal([*stream.normals(0, 4, step=1), *stream.normals(0, 4, step=9)], sequence[1:])
    assert np.array_equal(stream.normals(1, 4, step=1), Sampler(KEYS, "stream").normals(1, 4, step=1))
    assert np.array_equal(keyed.normals(0, 4, step=9), Sampler(KEYS, "keyed").normals(0, 4, step=9))


def test_every_part_of_an_address_matters():
    addresses = [(0, 0, "a", 0), (1, 0, "a", 0), (0, 1, "a", 0), (0, 0, "b", 0), (0, 0, "a", 1)]
    samplers = [Sampler(derive_keys(seed, [replica], *rest)) for seed, replica, *rest in addresses]
    drawn = {sampler.normals(0, 1, *when).item() for sampler in samplers for when in [(1, 0), (2, 0), (1, 1)]}
    assert len(drawn) == 15
