"""Plain data as a message and back, without pickle. What was one object, or a view of one, is so again."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

_AS_THEY_ARE = (type(None), bool, float, bytes)
_NO_SEEDS = {"entropy": 0}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


class NotPlainError(TypeError):
    """A value that only pickle could save."""


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


class Packer:
    """`given` names the objects that the reader has too. `records` are the classes whose attributes are saved."""

    def __init__(self, given: Mapping[Any, object], records: tuple[type, ...] = ()) -> None:
        self._seen = {id(value): (name, value) for name, value in given.items()}  # the value keeps its id taken
        self._records = records

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in _AS_THEY_ARE or (kind is int and abs(value) < 2**63):
            return value
        if kind is int:
            return "int", hex(value)
        if kind is str:  # msgpack refuses the surrogates that a file's name may hold
            return value if value.isascii() else ("text", value.encode(errors="surrogatepass"))
        if kind is complex:
            return "complex", value.real, value.imag
        if kind is tuple:
            return "tuple", *map(self.pack, value)
        if kind in (slice, range):
            return kind.__name__, *map(self.pack, (value.start, value.stop, value.step))
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return "scalar", np.asarray(value)
        if id(value) in self._seen:
            return "same", self._seen[id(value)][0]
        name = len(self._seen)
        self._seen[id(value)] = name, value
        return "new", name, *self._contents(value)

    def _contents(self, value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if kind is list or kind is deque:
            return kind.__name__, getattr(value, "maxlen", None), *map(self.pack, value)
        if kind is dict:
            return "dict", None, *map(self.pack, value.items())
        if kind in self._records:
            return "record", self._records.index(kind), *map(self.pack, vars(value).items())
        if kind is np.random.Generator and type(bits := value.bit_generator) in _BIT_GENERATORS.values():
            seeds = getattr(bits.seed_seq, "state", _NO_SEEDS)  # for `spawn`; Philox(key=...) has none
            return "generator", self.pack(bits.state), self.pack(seeds)
        if kind is np.ndarray and value.dtype.kind in "biufc":
            base = value.base
            if type(base) is np.ndarray and base.dtype == value.dtype and base.flags.forc:
                return "view", self.pack(base), _address(value) - _address(base), value.shape, value.strides
            # The order in memory decides which loop a product takes, and so its last bit.
            axes = np.argsort([-abs(stride) for stride in value.strides], kind="stable")
            return "array", value.transpose(axes), np.argsort(axes).tolist()
        raise NotPlainError(kind.__name__)


class Unpacker:
    def __init__(self, given: Mapping[Any, object], records: tuple[type, ...] = ()) -> None:
        self._seen, self._records = dict(given), records

    def unpack(self, message: Any) -> Any:
        if not isinstance(message, tuple):
            return message
        tag, *parts = message
        if tag == "new":
            return self._build(*parts)
        if tag == "same":
            return self._seen[parts[0]]
        if tag == "int":
            return int(parts[0], 16)
        if tag == "text":
            return parts[0].decode(errors="surrogatepass")
        if tag == "scalar":
            return parts[0][()]
        values = tuple(map(self.unpack, parts))
        return values if tag == "tuple" else {"complex": complex, "slice": slice, "range": range}[tag](*values)

    def _build(self, name: int, tag: str, first: Any, *rest: Any) -> Any:
        value: Any
        if tag in ("list", "deque"):
            value = self._seen[name] = [] if tag == "list" else deque(maxlen=first)
            value.extend(map(self.unpack, rest))
        elif tag in ("dict", "record"):
            value = self._seen[name] = {} if tag == "dict" else object.__new__(self._records[first])
            (value if tag == "dict" else vars(value)).update(map(self.unpack, rest))
        elif tag == "generator":
            state, seeds = self.unpack(first), self.unpack(rest[0]) if rest else _NO_SEEDS
            value = np.random.Generator(_BIT_GENERATORS[state["bit_generator"]](np.random.SeedSequence(**seeds)))
            value.bit_generator.state = state
        elif tag == "view":
            base, (offset, shape, strides) = self.unpack(first), rest
            value = np.ndarray(shape, base.dtype, base.ravel("K"), offset, strides)
        else:
            value = first.transpose(rest[0]).copy("K")
        self._seen[name] = value
        return value
