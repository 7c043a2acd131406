"""Everything that travels between the plant and a process of agents, as bytes. Does no I/O.

A connection begins with the process's secret, of 32 bytes. After that the two sides take turns, one frame at a
time. A frame is the length of its body, as 4 little-endian bytes, and then the body, which is msgpack:

    request    [kind, step, shared, [own, masks]]
    reply      [status, content]

    kind            content of an ANSWERED reply
    ROUND     0     {agent: its answer}, for exactly the agents in `own`
    SAVE      1     {agent: its state, or nil}, for every agent of the process
    IDENTIFY  2     {"host:pid": nil}, once the process has built its agents
    RESTORE   3     the same, once it has built them anew, from the states in `shared` unless that is nil

`own` maps each agent that is addressed to its part of the round. `masks` is nil, or maps some of them to the replicas
that concern them. The status is ANSWERED (0), FAILED (1), or LOST (2) if an agent's program is gone. The content of
the last two is the text of the error. codec.py has the layout of an array.
Nothing is pickled, and nothing is encrypted.
"""

import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from coseed.errors import AgentError, ProgramLostError, RunError
from coseed.numerics.arrays import Mask
from coseed.runtime.protocols import Round
from coseed.runtime.wire.codec import MalformedMessageError, Message, decode, encode, encoder

SECRET_BYTES = 32
FRAME_LENGTH = struct.Struct("<I")
MAX_FRAME_BYTES = 2**31 - 1
ROUND, SAVE, IDENTIFY, RESTORE = range(4)
ANSWERED, FAILED, LOST = range(3)
_FOUR_FIELDS = b"\x94"  # msgpack's mark of an array of four
Addressed = tuple[Mapping[int, Message], Mapping[int, Mask] | None]  # `own` and `masks`


class Request(NamedTuple):
    """What the plant asks of one process."""

    kind: int
    step: int
    shared: Message
    addressed: Addressed


class Reply(NamedTuple):
    """What a process says to a request."""

    status: int
    content: Message


def checked_length(body: bytes) -> int:
    if len(body) > MAX_FRAME_BYTES:
        raise RunError("a message is larger than 2 GiB. Lower runtime.batch.")
    return len(body)


def framed(body: bytes) -> bytes:
    return FRAME_LENGTH.pack(checked_length(body)) + body


class Writer:
    """Encodes the requests or the replies of rounds, in a buffer that it reuses. For one thread."""

    def __init__(self) -> None:
        self._encode = encoder()

    def requests(self, round: Round, parts: Mapping[int, Mapping[int, Message]]) -> dict[int, bytes]:
        """For each actor, the request that holds its part of `round.own`. What they share is encoded once."""
        encode, masks = self._encode, round.masks
        head = _FOUR_FIELDS + encode((ROUND, round.step, round.shared))[1:]
        requests = {}  # a comprehension would cost a call in each round
        for actor, own in parts.items():
            requests[actor] = head + encode((own, masks and {index: masks[index] for index in own if index in masks}))
        return requests

    def reply(self, answers: Mapping[int, Message]) -> bytes:
        return self._encode((ANSWERED, answers))


def save_request(step: int) -> bytes:
    return encode(Request(SAVE, step, None, ({}, None)))


def identify_request(step: int) -> bytes:
    return encode(Request(IDENTIFY, step, None, ({}, None)))


def restore_request(states: Mapping[int, Message] | None) -> bytes:
    return encode(Request(RESTORE, 0, states, ({}, None)))


def states_reply(states: Mapping[int, Message]) -> bytes:
    """States that no frame can hold are sent as None, which costs the job its checkpoints and not its run."""
    reply = encode(Reply(ANSWERED, states))
    return reply if len(reply) <= MAX_FRAME_BYTES else encode(Reply(ANSWERED, dict.fromkeys(states)))


def identity_reply(process: str) -> bytes:
    return encode(Reply(ANSWERED, {process: None}))


def failure_reply(error: str, *, is_lost: bool = False) -> bytes:
    return encode(Reply(LOST if is_lost else FAILED, error))


# The fields of a Request. Naming them for each round would add 3% to its time.
read_request: Callable[[bytes], tuple[int, int, Message, Addressed]] = decode


def read_reply(body: bytes, agents: Mapping[int, Message] | None = None) -> dict[int, Message]:
    """A reply's content, which must be for exactly the keys of `agents`, if given. A failure is raised."""
    try:
        status, content = decode(body)
        if status in (FAILED, LOST):
            raise (ProgramLostError if status == LOST else AgentError)(content)
        if content.keys() != (content if agents is None else agents).keys():
            raise ValueError("it answers for other agents")
    except (ValueError, TypeError, AttributeError) as error:
        raise MalformedMessageError(f"not a reply: {error}") from error
    return content  # type: ignore[no-any-return]
