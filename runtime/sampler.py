"""An agent's seeded sampler, for a batch of replicas.

`stream` reads one sequence in order, so one extra number shifts every later draw. `keyed` makes a draw a
function of the step and the attempt, so an extra number changes nothing.
"""

from hashlib import blake2b
from typing import ClassVar, Literal

import numpy as np

from coseed.numerics.arrays import Floats, Mask, Words
from coseed.numerics.draws import fill_uniforms, to_normals
from coseed.numerics.jit import inline_kernel
from coseed.runtime.draw_log import listener
from coseed.runtime.state import Saved

SamplerMode = Literal["keyed", "stream"]
_POSITION, _STREAMING = 2, 3

# A keyed draw's address is a step and an attempt. The models that an agent tries have the attempts from 0 up.
PROBING = -1
GAIN_HOOK = -2  # a learner's `gain`
USERS_GENERATOR = -2  # a user's agent has no hooks
NEXT_DRAW = 2**32  # added for each further draw within one call of a hook


@inline_kernel
def draw_uniforms(out: Floats, cursor: Words, step: int, attempt: int) -> None:
    """Fill `out` with numbers in (0, 1) from one replica's row of `Sampler.cursors`."""
    start = 0
    if cursor[_STREAMING]:
        step, attempt, start = 0, 0, int(np.int64(cursor[_POSITION]))
        cursor[_POSITION] += np.uint64(len(out))
    fill_uniforms(out, cursor, step, attempt, start)


@inline_kernel
def draw_normals(out: Floats, cursor: Words, step: int, attempt: int) -> None:
    draw_uniforms(out, cursor, step, attempt)
    to_normals(out)


@inline_kernel
def is_stream(cursor: Words) -> bool:
    return bool(cursor[_STREAMING])


@inline_kernel
def place_of(cursor: Words, shift: int) -> int:
    """A word that agents have in common if their keys, their `shift`s and their positions in a stream are equal."""
    position = cursor[_POSITION] * cursor[_STREAMING] + np.uint64(shift)
    return int(np.int64((cursor[0] ^ cursor[1]) + position))


class Sampler(Saved):
    """An agent's seeded random numbers, for a batch of replicas. Agents with a common seed get the same ones.

    Attributes
    ----------
    cursors
        A row for each replica: two words of key, the position in the stream, and the mode.
    """

    saved: ClassVar = {"cursors": "cursors"}

    def __init__(self, keys: Words, mode: SamplerMode = "keyed") -> None:
        self.cursors = np.zeros((len(keys), 4), np.uint64)
        self.cursors[:, :2] = keys
        self.cursors[:, _STREAMING] = mode == "stream"

    @property
    def positions(self) -> Words:
        """How many numbers each replica's stream has given. A view, which may be assigned to."""
        return self.cursors[:, _POSITION]

    @property
    def is_stream(self) -> bool:
        """Whether draws are read in order."""
        return bool(self.cursors[0, _STREAMING])

    def normals(self, replica: int, count: int, step: int, attempt: int = 0) -> Floats:
        """Draw `count` standard normals for one `replica`. Keyed draws depend on the `step` and `attempt` alone."""
        out = np.empty(count)
        tell_draw(self, "normals", step, attempt, count)
        draw_normals(out, self.cursors[replica], step, attempt)
        return out

    def skip(self, mask: Mask) -> None:
        """Use up one number in the replicas of the `mask`, as a stray call to a shared generator would."""
        self.positions[mask] += np.uint64(1)

    def rewind(self, mask: Mask) -> None:
        """Go back to the start of the stream in the replicas of the `mask`."""
        self.positions[mask] = 0

    def reseed(self, mask: Mask, keys: Words, step: int) -> None:
        """Move the replicas of the `mask` to a seed that nobody else has, derived from `keys` and the `step`."""
        for replica in np.flatnonzero(mask):
            digest = blake2b(keys[replica].tobytes() + str(step).encode(), digest_size=16).digest()
            self.cursors[replica, :2] = np.frombuffer(digest, "<u8")
        self.rewind(mask)


def tell_draw(sampler: Sampler, call: str, step: int, attempt: int, count: int) -> None:
    """Tell an audit, which runs one replica, of a draw of `count` numbers that is about to be made."""
    if hear := listener.get():
        *key, position, in_order = sampler.cursors[0].tolist()
        hear(sampler, call, (*key, position, count) if in_order else (*key, step, attempt))
