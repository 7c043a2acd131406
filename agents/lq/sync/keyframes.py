"""A keyframe: an agent's belief at the end of a step, as a row of words that ends in their checksum."""

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.belief import Belief
from coseed.numerics.arrays import Halves, Ints, Words
from coseed.numerics.draws import mix
from coseed.numerics.jit import bind, inline_kernel, kernel
from coseed.plant.lq.messages import EPISODE_START, EPISODES

Rows = Ints | slice
EVERYONE = slice(None)
_LOW, _HIGH = np.uint64(2**32 - 1), np.uint64(2**64 - 2**32)
_WHOLE = _LOW | _HIGH
_TRIANGULAR = ("factors", "note data factors", "offset factors", "initial gain's factors")
_PADDED = ("note drift block", "note drift spans")
_REFILLED = ("inputs", "note drift recent")  # the last few steps, which a follower takes again after a slow keyframe
_SMALL = ("ledger", "seen_at")  # integers that half a word holds
# What is counted from zero, and not from a steady state, may be far larger than the noise. So it is never rounded.
_ROUNDED = ("factors", "weights", "shrinkage", "samples", "gains")


@inline_kernel
def rounded(value: float) -> np.uint64:
    """The bits of the nearest number whose lower half is zero. It is within a two-millionth."""
    return (np.float64(value).view(np.uint64) + np.uint64(2**31)) & _HIGH


@inline_kernel
def checksum(words: Halves, step: int) -> np.uint32:
    """Any single wrong bit changes the sum behind it, and no row of zeros is right."""
    total, weight = np.uint64(step), np.uint64(1)
    for i in range(len(words)):
        weight += np.uint64(0x9E3779B97F4A7C16)
        total += (weight ^ weight >> np.uint64(31) | np.uint64(1)) * np.uint64(words[i])
    return np.uint32(mix(mix(total, _HIGH), _LOW) >> np.uint64(32))


@kernel
def _round(rows: Words, places: Ints) -> None:
    for r in range(len(rows)):
        for place in places:
            rows[r, place] = rounded(np.uint64(rows[r, place]).view(np.float64))


@kernel
def _spell(words: Halves, halves: Halves, places: Halves, step: int) -> None:
    for r in range(len(words)):
        for i in range(len(places)):
            words[r, i] = halves[r, places[i]]
        words[r, -1] = checksum(words[r][:-1], step)


@kernel
def _verify(is_right: NDArray[np.bool_], words: Halves, step: int) -> None:
    for r in range(len(words)):
        is_right[r] = words[r, -1] == checksum(words[r][:-1], step)


def _sent_bits(name: str, array: NDArray[np.generic], belief: Belief, is_rounded: bool) -> Words:
    """A mask on each entry of one replica. Entries that never change, or that count what an agent did, stay out."""
    is_short = is_rounded and array.dtype == np.float64 and (name in _ROUNDED or name.startswith("note "))
    bits = np.full(array.shape[1:], _HIGH if is_short else _LOW if array.itemsize < 8 or name in _SMALL else _WHOLE)
    if name in _TRIANGULAR:
        bits = np.tril(bits, len(bits[0]) - len(bits) - 1)
    elif name in _PADDED:
        bits[..., belief.learner.notes["drift sizes"].shape[1] :] = 0
    elif name == "ledger":
        bits[np.arange(len(bits)) != EPISODE_START] = 0
    elif (name == "positions" and not belief.sampler.is_stream) or (name in _REFILLED and is_rounded):
        bits[...] = 0
    return bits.ravel()


class Keyframes:
    """Turns a belief into rows of bits and back, and those into keyframes of `size` 32-bit words.

    If keyframes are `rounded`, most numbers lose their lower halves. Only those `with_seed` carry the sampler's key.
    """

    def __init__(self, belief: Belief, with_seed: bool, rounded: bool = False) -> None:
        self._belief, named = belief, dict(belief.named)
        if with_seed:
            named["key"] = belief.sampler.cursors[:, :2]
        masks = [_sent_bits(name, array, belief, rounded) for name, array in named.items()]
        arrays = [*named.values(), *belief.tallies.values()]  # a step that is taken again must not count twice
        self._views = [a.view(f"u{a.itemsize}").reshape(len(a), a[0].size, copy=False) for a in arrays]
        ends = np.cumsum([view.shape[1] for view in self._views]).tolist()
        self._spans = list(map(slice, [0, *ends], ends))
        bits = np.concatenate(masks)
        self.width, self._bits = ends[-1], np.pad(bits, (0, ends[-1] - len(bits)))
        self._places = np.flatnonzero(self._bits.view(np.uint32)).astype(np.uint32)
        self._short, self.size = np.flatnonzero(self._bits == _HIGH), len(self._places) + 1
        words = np.empty((0, 0), np.uint32)
        self._round = bind(_round, np.empty((0, 0), np.uint64), self._short) if rounded else None
        self._spell = bind(_spell, words, words, self._places, 0)
        self._verify = bind(_verify, np.empty(0, bool), words, 0)

    def save(self, replicas: Rows) -> Words:
        """These replicas' beliefs, a row each."""
        return np.concatenate([view[replicas] for view in self._views], axis=1, dtype=np.uint64)

    def load(self, replicas: Rows, rows: Words) -> None:
        """Undo `save`."""
        episodes = self._belief.episodes
        counts = episodes.ledger[:, EPISODES:].copy()
        for view, span in zip(self._views, self._spans, strict=True):
            view[replicas] = rows[:, span]
        episodes.ledger[:, EPISODES:] = counts
        episodes.note_gains(np.arange(len(counts))[replicas], self._belief.planner.gains)

    def take(self, replicas: Rows, step: int) -> Halves:
        """These replicas' keyframes. If they are rounded, so is the belief."""
        rows = self.save(replicas)
        if self._round:
            self._round(rows, self._short)
            self.load(replicas, rows)
        words = np.empty((len(rows), self.size), np.uint32)
        self._spell(words, rows.view(np.uint32), self._places, step)
        return words

    def are_whole(self, words: Halves, step: int) -> NDArray[np.bool_]:
        """Which of these are keyframes of that step, by their checksums."""
        is_right = np.empty(len(words), bool)
        self._verify(is_right, words, step)
        return is_right

    def beliefs(self, replicas: Ints, words: Halves) -> Words:
        """The rows that these replicas would `save` if they held those keyframes."""
        rows = self.save(replicas) & np.where(self._bits, np.uint64(0), _WHOLE)
        rows.view(np.uint32)[:, self._places] = words[:, :-1]
        return rows
