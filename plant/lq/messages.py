"""What the LQ plant and its agents say to each other. Every array has a row for each replica.

Between processes a message travels as a plain tuple, so a receiver unpacks it in the order of these fields.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Ints

GAIN_HASH, EPISODE_START, EPISODES, EXHAUSTED = range(4)  # the columns of an agent's ledger
LEDGER_COLUMNS = 4
# A reported ledger has one more: where this step's shared draws have left the agent's seed, or 0 if it made none.
DRAWS, REPORTED_COLUMNS = LEDGER_COLUMNS, LEDGER_COLUMNS + 1
DETECTED_AT = "detected_at"  # in a final report: when the agent first found itself out of step, or 0


def earliest(steps: Floats, others: Floats) -> Floats:
    """Of two steps in each replica, where 0 is never."""
    return np.where(steps * others > 0, np.minimum(steps, others), steps + others)


class PeerMessage(NamedTuple):
    """What agent 1 tells all agents, one step later. The plant counts its bytes and does not read it."""

    replicas: Ints
    arrays: tuple[NDArray[np.generic], ...]  # with a row for each of `replicas`


class Common(NamedTuple):
    """The part of an observation that every agent gets. Each also gets the states of its own known systems."""

    x1: Floats  # followed by the plant's signals, if it has any
    u1: Floats | None  # of the step before; None in the first step, and where agents infer it
    peer_message: PeerMessage | None


class Snapshot(NamedTuple):
    """An agent's belief at a recorded step, with each replica's part flattened."""

    sample: Floats
    gain: Floats
    mean: Floats
    spread: Floats
    estimate: Floats


class Report(NamedTuple):
    """What an agent tells the recorder. It never reaches another agent."""

    ledger: bytes | None  # of an int64 array, whenever it has changed
    snapshot: Snapshot | None
    final: dict[str, Floats] | None = None  # agent 1's model and gains at the last step, by their names in the results


class Answer(NamedTuple):
    """An agent's answer to an observation."""

    action: Floats
    peer_message: PeerMessage | tuple[object, ...] | None  # on a network, any model messages
    report: Report | None


# A named tuple's own constructor runs in Python, which for these two would add a tenth to a small problem's step.
make_common = partial(tuple.__new__, Common)
make_answer = partial(tuple.__new__, Answer)
