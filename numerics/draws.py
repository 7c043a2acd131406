"""Addressed random numbers: each is a function of a key and an address, with the same bits on every CPU.

The bits come from Philox4x64-10 (Salmon et al., 2011). A normal is the inverse distribution function of one
word, by Wichura's algorithm AS 241 (1988), so that the n-th normal never depends on those before it.
"""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite.ir import IntType, IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from coseed.numerics.arrays import Floats, Words
from coseed.numerics.jit import Intrinsic, inline_kernel, kernel

_MULTIPLIERS = (np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157))
_KEY_STEPS = (np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B))

# Numerators and denominators of AS 241's three ranges, highest power first.
# fmt: off
_CENTRE = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4, 4.5921953931549871457e4,
     1.3731693765509461125e4, 1.9715909503065514427e3, 1.3314166789178437745e2, 3.3871328727963666080e0),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4, 2.1213794301586595867e4,
     5.3941960214247511077e3, 6.8718700749205790830e2, 4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.7454501427834140764e-4, 2.2723844989269184583e-2, 2.4178072517745061177e-1, 1.2704582524523683826e0,
     3.6478483247632046050e0, 5.7694972214606914055e0, 4.6303378461565452959e0, 1.4234371107496835773e0),
    (1.0507500716444168432e-9, 5.4759380849953449460e-4, 1.5198666563616457197e-2, 1.4810397642748007459e-1,
     6.8976733498510000455e-1, 1.6763848301838038494e0, 2.0531916266377588219e0, 1.0),
)
_FAR_TAIL = (
    (2.0103343992922881327e-7, 2.7115555687434875782e-5, 1.2426609473880784386e-3, 2.6532189526576123093e-2,
     2.9656057182850489123e-1, 1.7848265399172913358e0, 5.4637849111641143699e0, 6.6579046435011037772e0),
    (2.0442631033899397856e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5, 7.8686913114561325910e-4,
     1.4875361290850614853e-2, 1.3692988092273580531e-1, 5.9983220655588793769e-1, 1.0),
)
# fmt: on
_ATANH_SERIES = tuple(1 / power for power in range(21, 0, -2))
_CHUNK = 256
_LOG_2 = 0.6931471805599453
_SQRT_HALF_BITS = np.float64(0.7071067811865476).view(np.int64)


@intrinsic  # type: ignore[untyped-decorator]
def _high_word(typing: Context, left: types.Integer, right: types.Integer) -> Intrinsic:
    """The upper 64 bits of a product."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, words: Sequence[Value]) -> Value:
        wide = IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in words))
        return builder.trunc(builder.lshr(product, wide(64)), IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@inline_kernel
def philox(key: Words, block: int, a: int, b: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """The four words at counter (block, a, b, 0)."""
    k0, k1 = key[0], key[1]
    c0, c1, c2, c3 = np.uint64(block), np.uint64(a), np.uint64(b), np.uint64(0)
    for _ in range(10):
        c0, c1, c2, c3 = (
            _high_word(_MULTIPLIERS[1], c2) ^ c1 ^ k0,
            _MULTIPLIERS[1] * c2,
            _high_word(_MULTIPLIERS[0], c0) ^ c3 ^ k1,
            _MULTIPLIERS[0] * c0,
        )
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return c0, c1, c2, c3


@inline_kernel
def mix(running: np.uint64, word: np.uint64) -> np.uint64:
    """One step of a running hash. It is one-to-one in either argument, so a single change always shows."""
    running = (running ^ word) * _KEY_STEPS[0]
    return running ^ (running >> np.uint64(29))


@inline_kernel
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


@inline_kernel
def log(x: float) -> float:
    """The logarithm of a number above 1e-307. The C library's differs from CPU to CPU in its last bit."""
    bits = np.float64(x).view(np.int64)  # frexp would be a call, which keeps a loop from being vectorised
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    fraction = float(np.int64(bits - (exponent << 52)).view(np.float64))
    ratio = (fraction - 1) / (fraction + 1)
    return float(exponent) * _LOG_2 + 2 * ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


@inline_kernel
def _is_central(p: float) -> bool:
    return abs(p - 0.5) <= 0.425


@inline_kernel
def _central_quantile(p: float) -> float:
    offset = p - 0.5
    x = 0.180625 - offset * offset
    return offset * _polynomial(_CENTRE[0], x) / _polynomial(_CENTRE[1], x)


@inline_kernel
def _tail_quantile(p: float) -> float:
    x = math.sqrt(-log(min(p, 1 - p)))
    if x <= 5:
        above, below = _polynomial(_TAIL[0], x - 1.6), _polynomial(_TAIL[1], x - 1.6)
    else:
        above, below = _polynomial(_FAR_TAIL[0], x - 5), _polynomial(_FAR_TAIL[1], x - 5)
    return math.copysign(above / below, p - 0.5)


@inline_kernel
def normal_quantile(p: float) -> float:
    """The inverse of the standard normal distribution function."""
    return _central_quantile(p) if _is_central(p) else _tail_quantile(p)


@inline_kernel
def _open_unit(word: np.uint64) -> float:
    return (float(np.int64(word >> np.uint64(12))) + 0.5) * 2.0**-52


@inline_kernel
def uniform(key: Words, a: int, b: int) -> float:
    """The first number in (0, 1) of the sequence at address (a, b)."""
    return _open_unit(philox(key, 0, a, b)[0])


@kernel
def fill_uniforms(out: Floats, key: Words, a: int, b: int, start: int) -> None:
    """Numbers start, start + 1, ... of the sequence in (0, 1) at address (a, b)."""
    for block in range(start >> 2, (start + len(out) + 3) >> 2):
        index = 4 * block - start
        for word in philox(key, block, a, b):
            if 0 <= index < len(out):
                out[index] = _open_unit(word)
            index += 1


@intrinsic  # type: ignore[untyped-decorator]
def _on_stack(typing: Context, kind: types.NumberClass) -> Intrinsic:
    """Room for a chunk of such numbers, in a kernel that may not allocate."""

    def generate(context: BaseContext, builder: IRBuilder, *_: object) -> Value:
        return cgutils.alloca_once(builder, context.get_value_type(kind.dtype), _CHUNK)

    return types.CPointer(kind.dtype)(kind), generate


@kernel
def to_normals(values: Floats) -> None:
    """Turn uniforms into standard normals, in place. Much faster on one long array than on many short ones.

    The few that lie in the tails are set aside, or a vectorised loop would take their long way for every number.
    """
    tails, places = _on_stack(np.float64), _on_stack(np.uint64)
    for first in range(0, len(values), _CHUNK):
        chunk, count = values[first : first + _CHUNK], np.uint64(0)
        for index in range(len(chunk)):
            tails[count], places[count] = chunk[index], index
            count += np.uint64(not _is_central(chunk[index]))
        for index in range(len(chunk)):
            chunk[index] = _central_quantile(chunk[index])
        for index in range(count):
            tails[index] = _tail_quantile(tails[index])
        for index in range(count):
            chunk[places[index]] = tails[index]


@kernel
def fill_normals(out: Floats, key: Words, a: int, b: int, start: int) -> None:
    """Numbers start, start + 1, ... of the standard normal sequence at address (a, b)."""
    fill_uniforms(out, key, a, b, start)
    to_normals(out)
