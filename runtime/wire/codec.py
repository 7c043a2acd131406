"""Values as msgpack, for rounds, results and checkpoints. Never pickle.

An array is an extension of type 1. It holds one byte for the length of its header, NumPy's name of its type in seven
bytes, each axis's length in eight little-endian bytes, and then its numbers in row order.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
from msgpack import ExtType, Packer, unpackb
from numpy import ndarray
from numpy.typing import NDArray

Message: TypeAlias = """(
    int | float | str | bytes | np.generic | NDArray[np.generic]
    | Sequence[Message] | Mapping[str, Message] | Mapping[int, Message] | None
)"""

MAX_ARRAY_BYTES = 2**32 - 2**8  # msgpack's limit, less a header
_ARRAY = 1
_NUMERIC_KINDS = "biufc"
_WORD = 8  # headers are whole words, so that the data behind them is aligned
_MOST_AXES = 30  # a header's length is one byte
_new_tuple = tuple.__new__


class MalformedMessageError(ValueError):
    """Bytes that are not a message."""


@lru_cache(maxsize=1024)
def _header(dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> bytes:
    if dtype.kind not in _NUMERIC_KINDS:
        raise TypeError(f"a message can hold numeric arrays only, not one of {dtype}")
    if len(shape) > _MOST_AXES:
        raise TypeError(f"a message can hold arrays of at most {_MOST_AXES} axes")
    return struct.pack(f"<B7s{len(shape)}Q", _WORD * (1 + len(shape)), dtype.str.encode(), *shape)


@lru_cache(maxsize=1024)
def _layout(header: bytes) -> tuple[tuple[int, ...], np.dtype[np.generic], int]:
    _, name, *shape = struct.unpack(f"<B7s{len(header) // _WORD - 1}Q", header)
    dtype = np.dtype(name.rstrip(b"\0").decode())
    if dtype.kind not in _NUMERIC_KINDS:
        raise ValueError(f"an array of {dtype}")
    return tuple(shape), dtype, len(header) + prod(shape) * dtype.itemsize


def _pack_array(value: object) -> object:
    if type(value) is ndarray or (isinstance(value, ndarray) and not np.ma.isMaskedArray(value)):
        # ExtType's own constructor checks its arguments in Python, at half the cost of a small message.
        return _new_tuple(ExtType, (_ARRAY, _header(value.dtype, value.shape) + value.tobytes()))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):
        raise TypeError("a message cannot hold an integer of more than 64 bits; send it as text")
    raise TypeError(f"a message cannot hold this {type(value).__name__}; send numbers, text or plain arrays")


def _unpack_array(code: int, data: bytes) -> NDArray[np.generic]:
    offset = data[0]
    shape, dtype, size = _layout(data[:offset])
    if code != _ARRAY or size != len(data):
        raise ValueError("an extension that is not an array")
    return ndarray(shape, dtype, data, offset)


def encoder() -> Callable[[Message], bytes]:
    """An `encode` that reuses its buffer, for one thread."""
    pack: Callable[[Message], bytes] = Packer(default=_pack_array).pack
    return pack


def encode(message: Message) -> bytes:
    return encoder()(message)


def decode(data: bytes | memoryview) -> Any:
    """The message, in whatever shape its sender gave it. Lists become tuples, and arrays are read-only."""
    try:
        return unpackb(data, ext_hook=_unpack_array, use_list=False, strict_map_key=False)
    except Exception as error:  # NumPy's parser of type names alone raises four kinds
        raise MalformedMessageError(f"not a message: {error}") from error
