import pickle

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from coseed.runtime.wire.codec import MalformedMessageError, decode, encode

seeded = settings(derandomize=True, deadline=None, max_examples=200)
numeric = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
leaves = st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
messages = st.recursive(
    leaves | arrays.arrays(numeric, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)),
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.dictionaries(st.integers(0, 9) | st.text(), inner),
    max_leaves=6,
)


@seeded
@given(messages)
def test_a_message_comes_back_as_it_was(message):
    data = encode(message)
    np.testing.assert_equal(decode(data), message)
    assert encode(decode(data)) == data


@seeded
@given(messages, st.data())
def test_damaged_bytes_give_a_message_or_one_kind_of_error(message, data):
    damaged = bytearray(encode(message))
    with pytest.raises(MalformedMessageError):
        decode(damaged[: data.draw(st.integers(0, len(damaged) - 1))])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        decoded = decode(damaged)
    except MalformedMessageError:
        return
    encode(decoded)


def test_arrays_arrive_contiguous_aligned_and_read_only():
    sent = np.arange(24.0).reshape(4, 6)[::2, 1:4].T
    _, array = decode(encode((b"odd", sent)))
    assert np.array_equal(array, sent)
    assert array.flags.c_contiguous and array.flags.aligned and not array.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        object(),
        np.array([object()]),
        np.array(["text"]),
        {1, 2},
        2**64,
        np.ma.masked_equal([1, 2], 2),
        np.ones([1] * 31),
    ],
)
def test_objects_and_whatever_else_would_not_arrive_whole_are_never_sent(value):
    with pytest.raises(TypeError):
        encode(value)


def test_objects_are_never_received():
    pointers = encode(np.zeros(1)).replace(b"<f8", b"|O8")
    for data in (pointers, pickle.dumps([1]), msgpack.packb(msgpack.ExtType(5, pickle.dumps([1])))):
        with pytest.raises(MalformedMessageError):
            decode(data)
