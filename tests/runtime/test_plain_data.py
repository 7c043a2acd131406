from collections import deque

import numpy as np
import pytest

from coseed.runtime.user_code.plain_data import NotPlainError, pack, unpack
from coseed.runtime.wire.codec import decode, encode


def copied(value):
    return unpack(decode(encode(pack(value, {}))), {})


def test_values_keep_their_types():
    value = [
        None,
        True,
        -(2**70),
        1j,
        "é\udce9",
        b"b",
        ("same", 0),
        {(1, 2): [np.float32(0.1)]},
        deque([1], 2),
        slice(1, 2),
    ]
    assert repr(copied(value)) == repr(value)


def test_arrays_keep_their_layout_and_what_they_share():
    base = np.asfortranarray(np.arange(24.0).reshape(2, 3, 4))
    views = [base[::-1, 1:, ::2], base.T, base[1, 2], base[:0], np.broadcast_to(base[0, 0], (2, 4))]
    again, same, *seen = copied([base, base, *views])
    assert again is same
    assert again.flags.f_contiguous
    again += 1
    for view, original in zip(seen, views, strict=True):
        np.testing.assert_array_equal(view, original + 1)


def test_a_generator_goes_on_where_it_was_and_a_cycle_closes():
    rng = np.random.default_rng(1)
    rng.integers(9, dtype=np.uint32)
    loop = [rng]
    loop.append(loop)
    again = copied(loop)
    assert again[1] is again
    assert (
        again[0].integers(2**30, size=3, dtype=np.uint32).tolist()
        == rng.integers(2**30, size=3, dtype=np.uint32).tolist()
    )


@pytest.mark.parametrize("value", [len, object(), np.array([None]), np.ma.array([1]), {1}])
def test_anything_else_is_not_plain(value):
    with pytest.raises(NotPlainError):
        copied({"value": value})
