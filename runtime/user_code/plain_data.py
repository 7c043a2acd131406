"""Plain data as a message and back, without pickle. What was one object, or a view of one, is so again.

A value that msgpack lacks becomes a tuple that begins with a tag. Checkpoints of every format use these tags.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

_NO_SEEDS = {"entropy": 0}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


class NotPlainError(TypeError):
    """A value that only pickle could save."""


def pack(value: object, given: Mapping[str, object], record: type | None = None) -> object:
    """`given` names the objects that the reader has too. Objects of the class `record` are saved by attribute."""
    seen: dict[int, tuple[str | int, object]] = {id(each): (name, each) for name, each in given.items()}

    def packed(value: Any) -> object:
        kind = type(value)
        if kind in (type(None), bool, float, bytes, str) or (kind is int and abs(value) < 2**63):
            is_text = kind is str and not value.isascii()  # msgpack refuses the surrogates of a file's name
            return ("text", value.encode(errors="surrogatepass")) if is_text else value
        if kind is int:
            return "int", hex(value)
        if kind is complex:
            return "complex", value.real, value.imag
        if kind in (tuple, slice, range):
            return kind.__name__, *map(packed, value if kind is tuple else (value.start, value.stop, value.step))
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return "scalar", np.asarray(value)
        if id(value) in seen:
            return "same", seen[id(value)][0]
        seen[id(value)] = (name := len(seen)), value  # the value keeps its id taken
        if kind in (list, deque, dict):
            items = value.items() if kind is dict else value
            return "new", name, kind.__name__, getattr(value, "maxlen", None), *map(packed, items)
        if kind is record:
            return "new", name, "record", 0, *map(packed, vars(value).items())
        if kind is np.random.Generator and type(bits := value.bit_generator) in _BIT_GENERATORS.values():
            seeds = getattr(bits.seed_seq, "state", _NO_SEEDS)  # for `spawn`; Philox(key=...) has none
            return "new", name, "generator", packed(bits.state), packed(seeds)
        if kind is not np.ndarray or value.dtype.kind not in "biufc":
            raise NotPlainError(kind.__name__)
        if type(base := value.base) is np.ndarray and base.dtype == value.dtype and base.flags.forc:
            return "new", name, "view", packed(base), value.ctypes.data - base.ctypes.data, value.shape, value.strides
        # The order in memory decides which loop a product takes, and so its last bit.
        axes = np.argsort([-abs(stride) for stride in value.strides], kind="stable")
        return "new", name, "array", value.transpose(axes), np.argsort(axes).tolist()

    return packed(value)


def unpack(message: object, given: Mapping[str, object], record: type = object) -> Any:
    """The value that `pack` was given."""
    seen: dict[str | int, object] = dict(given.items())

    def unpacked(message: Any) -> Any:
        match message:
            case "new", name, "list" | "deque" as tag, longest, *items:
                seen[name] = sequence = [] if tag == "list" else deque[object](maxlen=longest)
                sequence.extend(map(unpacked, items))
            case "new", name, "dict" | "record" as tag, _, *items:
                seen[name] = members = dict[object, object]() if tag == "dict" else object.__new__(record)
                (members if isinstance(members, dict) else vars(members)).update(map(unpacked, items))
            case "new", name, "generator", state, *rest:
                state, seeds = unpacked(state), unpacked(rest[0]) if rest else _NO_SEEDS
                bits = _BIT_GENERATORS[state["bit_generator"]](np.random.SeedSequence(**seeds))
                bits.state, seen[name] = state, np.random.Generator(bits)
            case "new", name, "view", base, offset, shape, strides:
                base = unpacked(base)
                seen[name] = np.ndarray(shape, base.dtype, base.ravel("K"), offset, strides)
            case "new", name, "array", array, axes:
                seen[name] = array.transpose(axes).copy("K")
            case "same", name:
                pass
            case "int", digits:
                return int(digits, 16)
            case "text", text:
                return text.decode(errors="surrogatepass")
            case "scalar", array:
                return array[()]
            case "tuple", *parts:
                return tuple(map(unpacked, parts))
            case tag, *parts:
                return {"complex": complex, "slice": slice, "range": range}[tag](*map(unpacked, parts))
            case _:
                return message
        return seen[name]

    return unpacked(message)
