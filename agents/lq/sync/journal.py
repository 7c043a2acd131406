"""The last few observations, kept so that an agent can take those steps again."""

from typing import NamedTuple

import numpy as np

from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.sync.low_bits import carrying
from coseed.numerics.arrays import Floats, Halves, Ints, Mask
from coseed.numerics.jit import inline_kernel, kernel, short_loops


class Journal(NamedTuple):
    """Rings with a row for each step. Replicas come last, so that parity is summed for all of them at once."""

    steps: Ints  # of the observation that a row holds
    words: Halves  # of x1 and of the u1 before it, which is NaN if it is not sent; then room for their checksum
    bounds: Floats  # from `with_room`, or no row if inputs carry no words
    x1: Floats  # one step's observation, as an `Inbox` takes it
    u1: Floats
    arrived: Mask
    surprised_at: Ints  # the last step at which u1 was not the planned one
    planned: Floats  # this and the next two are the inbox's
    seen_at: Ints
    detected_at: Ints

    @staticmethod
    def empty(inbox: Inbox, length: int, bounds: Floats) -> "Journal":
        (count, width), (_, m), _ = inbox.shapes
        rings = np.zeros((length, count), np.int64), np.zeros((length, 2 * (width + m) + 1, count), np.uint32)
        x1, u1, arrived = np.zeros((count, width)), np.zeros((count, m)), np.zeros(count, bool)
        surprised_at = np.zeros(count, np.int64)
        return Journal(*rings, bounds, x1, u1, arrived, surprised_at, inbox.inputs, inbox.seen_at, inbox.detected_at)


@inline_kernel
def _put(row: Halves, place: int, r: int, value: float) -> None:
    bits = np.float64(value).view(np.uint64)
    row[2 * place, r], row[2 * place + 1, r] = np.uint32(bits), np.uint32(bits >> np.uint64(32))


@inline_kernel
def _get(row: Halves, place: int, r: int) -> float:
    bits = np.uint64(row[2 * place + 1, r]) << np.uint64(32) | np.uint64(row[2 * place, r])
    return float(np.uint64(bits).view(np.float64))


@kernel
def write(step: int, now: int, x1: Floats, u1: Floats, arrived: Mask, journal: Journal) -> bool:
    """Enter an observation. If it is on time, the agent detects by it as an `Inbox` would, but for the words.

    Returns whether `x1` and `u1` are plain matrices of the right shapes.
    """
    short_loops()
    slot, width, bounds = step % len(journal.steps), x1.shape[1], journal.bounds
    row = journal.words[slot]
    if x1.shape != journal.x1.shape or (u1.shape != journal.u1.shape and u1.shape != (0, 0)):
        return False
    for r in range(len(x1)):
        if not arrived[r]:
            continue
        journal.steps[slot, r] = step
        for i in range(width):
            _put(row, i, r, x1[r, i])
        for i in range(journal.u1.shape[1]):
            _put(row, width + i, r, u1[r, i] if len(u1) else np.nan)
        for i in range(u1.shape[1] if step == now and journal.seen_at[r] else 0):
            planned, applied = journal.planned[r, 0, i], u1[r, i]
            if len(bounds):
                planned = carrying(planned, row[2 * (width + i), r], bounds[0, i], bounds[1, i])
            if planned != applied:
                journal.detected_at[r], journal.surprised_at[r] = journal.detected_at[r] or now, now
    return True


@kernel
def read(step: int, wanted: Mask, journal: Journal) -> bool:
    """Fill in `x1`, `u1` and `arrived` for that step. Returns whether a `wanted` replica lacks it."""
    short_loops()
    slot, width, is_lacking = step % len(journal.steps), journal.x1.shape[1], False
    row = journal.words[slot]
    for r in range(len(wanted)):
        journal.arrived[r] = wanted[r] and journal.steps[slot, r] == step
        if not journal.arrived[r]:
            is_lacking |= wanted[r]
            continue
        for i in range(width):
            journal.x1[r, i] = _get(row, i, r)
        for i in range(journal.u1.shape[1]):
            applied = _get(row, width + i, r)
            journal.u1[r, i] = journal.planned[r, 0, i] if np.isnan(applied) else applied
    return is_lacking
