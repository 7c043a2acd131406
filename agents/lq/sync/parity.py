"""An erasure code over the journal, by which a follower rebuilds the observations that it lost.

A parity word is the exclusive or of a random half of the words in the last few rows. So any k lost words follow from
about k + 2 parity words, by Gaussian elimination. Each row has a checksum among its words, to confirm the result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.sync.journal import Journal
from coseed.numerics.arrays import Halves, Ints
from coseed.numerics.draws import fill_uniforms, mix
from coseed.numerics.jit import allocating_kernel, inline_kernel, kernel

_PATTERNS = 61  # of picks, after which they repeat
_HOLES = 6  # the rows in a window that its parity can stand for


class Code(NamedTuple):
    """Words are counted through the entries of u1 and then the steps. One in every `len(spacing)` is parity."""

    picks: NDArray[np.bool_]  # for each pattern, the words of each row, from the newest back
    offsets: Ints  # the same as places from the start of the newest row, which spares the encoder its branches
    starts: Ints  # of each pattern's offsets
    spacing: Ints

    @staticmethod
    def of(columns: int, m: int) -> "Code":
        spacing = 3 if m > 2 else 2
        coins = np.empty((_PATTERNS, -(-_HOLES * columns * spacing // m), columns))
        fill_uniforms(coins.reshape(-1), np.zeros(2, np.uint64), 0, 0, 0)
        picks = coins < 0.5
        ranks = picks.reshape(_PATTERNS, -1).cumsum(axis=1)
        picks &= (ranks <= ranks[:, -1:] // 4 * 4).reshape(picks.shape)  # the encoder takes four at a time
        patterns, ages, places = np.nonzero(picks)
        starts = np.searchsorted(patterns, np.arange(_PATTERNS + 1))
        return Code(picks, places - ages * columns, starts, np.arange(spacing))


@inline_kernel
def _mixed(total: np.uint32, word: np.uint32) -> np.uint32:
    return np.uint32(mix(np.uint64(total), np.uint64(word) << np.uint64(32)) >> np.uint64(16))


@kernel
def seal(step: int, journal: Journal) -> None:
    """Work out the checksums of that step's row. Only the leader keeps them."""
    words = journal.words[step % len(journal.words)]
    sums = words[len(words) - 1]
    for r in range(len(sums)):
        sums[r] = step
    for column in range(len(words) - 1):
        for r in range(len(sums)):
            sums[r] = _mixed(sums[r], words[column, r])


@kernel
def encode(out: Halves, step: int, number: int, journal: Journal, code: Code) -> None:
    """Each replica's parity word of that `number`, which is sent at that step."""
    length, columns, count = journal.words.shape
    words, pattern = journal.words.reshape(length * columns, count), number % _PATTERNS
    newest = step % length * columns
    for r in range(count):
        out[r] = 0
    for i in range(code.starts[pattern], code.starts[pattern + 1], 4):
        at = code.offsets[i:]  # a negative place wraps around, as the ring does
        a, b, c, d = words[newest + at[0]], words[newest + at[1]], words[newest + at[2]], words[newest + at[3]]
        for r in range(count):
            out[r] ^= a[r] ^ b[r] ^ c[r] ^ d[r]


@inline_kernel
def _eliminate(equation: Halves, column: int, pivot: Halves) -> None:
    if equation[column]:
        for i in range(column, len(equation)):
            equation[i] ^= pivot[i]


@allocating_kernel
def _equations(r: int, holes: Ints, first: int, step: int, journal: Journal, code: Code) -> Halves:
    """What the parity since step `first` says of the words of the `holes`, in reduced echelon form, right side last."""
    (length, columns, _), m, window = journal.words.shape, journal.u1.shape[1], code.picks.shape[1]
    unknowns = len(holes) * columns
    pivots, equation = np.zeros((unknowns, unknowns + 1), np.uint32), np.empty(unknowns + 1, np.uint32)
    for number in range((first - 1) * m, (step - 1) * m):
        sent = number // m + 1
        if number % len(code.spacing) or journal.steps[(sent + 1) % length, r] != sent + 1:
            continue
        picks = code.picks[number % _PATTERNS]
        for i in range(unknowns):
            equation[i] = 0
        total = journal.words[(sent + 1) % length, columns - 1 - 2 * (m - number % m), r]
        for age in range(min(sent, window)):
            slot, check = (sent - age) % length, np.uint32(sent - age)
            if journal.steps[slot, r] == sent - age:
                for column in range(columns - 1):
                    total ^= journal.words[slot, column, r] * picks[age, column]
                    check = _mixed(check, journal.words[slot, column, r])
                total ^= check * picks[age, columns - 1]
        for index in range(len(holes)):
            for column in range(columns if 0 <= sent - holes[index] < window else 0):
                equation[index * columns + column] = picks[sent - holes[index], column]
        equation[unknowns] = total
        for i in range(unknowns):
            if equation[i] and not pivots[i, i]:
                for j in range(unknowns + 1):
                    pivots[i, j] = equation[j]
            _eliminate(equation, i, pivots[i])
    for i in range(unknowns):
        for above in range(i):
            _eliminate(pivots[above], i, pivots[i])
    return pivots


@allocating_kernel
def rebuild(r: int, step: int, journal: Journal, code: Code) -> bool:
    """Fill the holes in one replica's journal that the parity so far allows. Returns whether a recent one is left."""
    (length, columns, _), m, window = journal.words.shape, journal.u1.shape[1], code.picks.shape[1]
    holes, count, first = np.empty(_HOLES + 2, np.int64), 0, step
    for row in range(step, max(0, step - 2 * window), -1):
        if journal.steps[row % length, r] != row:
            if count == len(holes) or first - row >= window:
                break
            holes[count], first, count = row, row, count + 1
    else:
        row = step - 2 * window
    if not count or step - holes[0] > window:
        return False
    first = max(first, row + window)  # parity before that involves rows that are left out
    if (step - first) * m < columns * len(code.spacing):
        return True
    pivots = _equations(r, holes[:count], first, step, journal, code)
    for index in range(count):
        hole, lines, total = holes[index], pivots[index * columns :], np.uint32(holes[index])
        for column in range(columns - 1):
            total = _mixed(total, lines[column, -1])
        if total == lines[columns - 1, -1] and lines[columns - 1, (index + 1) * columns - 1]:
            journal.steps[hole % length, r] = hole
            for column in range(columns):
                journal.words[hole % length, column, r] = lines[column, -1]
    return True
