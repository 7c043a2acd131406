"""The randomness of a user's agent, for a batch of replicas, under the study's [seeds].

`stream` is one sequence, read in order. `keyed` starts a sequence of its own at every step, so a draw is a
function of the seed, the step and the draws before it in that step.
"""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask, Words
from coseed.numerics.draws import philox
from coseed.numerics.jit import bind, kernel
from coseed.runtime.draw_log import generator
from coseed.runtime.sampler import USERS_GENERATOR, Sampler, SamplerMode, draw_normals, is_stream, place_of, tell_draw
from coseed.runtime.user_code.generators import Address, address

_COUNTER = 3  # its place among the words of an SFC64


@kernel
def _fill_seeds(seeds: Words, cursors: Words, step: int) -> None:
    for r in range(len(seeds)):
        seeds[r, 0], seeds[r, 1], seeds[r, 2], seeds[r, 3] = philox(cursors[r], 0, step, USERS_GENERATOR)


@kernel
def _fill_normals(out: Floats, mask: Mask, cursors: Words, step: int, calls: Ints) -> None:
    for r in range(len(out)):
        if mask[r]:
            draw_normals(out[r], cursors[r], step, calls[r])
            calls[r] += 1


@kernel
def _note_draws(draws: Ints, cursors: Words, calls: Ints, counters: Words, seeds: Words, used: Ints) -> bool:
    changed = False
    for r in range(len(draws)):
        words, in_order = np.int64(counters[r] - seeds[r, _COUNTER]), is_stream(cursors[r])
        place = place_of(cursors[r], words + calls[r] * (not in_order)) if calls[r] or words != used[r] else 0
        changed |= place != draws[r]
        draws[r], used[r] = place, words * in_order
    return changed


def _counter_of(bits: np.random.SFC64) -> ctypes.c_uint64:
    """A view of the word that counts its outputs. Reading `state` in each step would cost as much as a draw."""
    return ctypes.c_uint64.from_address(bits.ctypes.state_address + 8 * _COUNTER)


class AgentRandomness:
    """The source of `Briefing.rng` and `Briefing.normals`, and what faults do to it. Agents are built at step 0."""

    def __init__(self, keys: Words, mode: SamplerMode) -> None:
        self.sampler, self._keyed, self._step = Sampler(keys, mode), mode == "keyed", 0
        self._calls, self._everyone = np.zeros(len(keys), np.int64), np.ones(len(keys), bool)
        self._seeds = np.zeros((len(keys), 4), np.uint64)
        self.generators: dict[int, np.random.Generator] = {}
        self._starts: dict[int, Address] = {}  # each views its row of _seeds
        self._fill_seeds = bind(_fill_seeds, self._seeds, self.sampler.cursors, 0)
        self._fill_normals = bind(_fill_normals, np.empty((1, 1)), self._everyone, self.sampler.cursors, 0, self._calls)
        self.draws, self._used = np.zeros((2, len(keys)), np.int64)  # `_used` words of a stream, by the last step
        self._counters = np.zeros(len(keys), np.uint64)
        self._views: list[Any] = list(self._seeds[:, _COUNTER:])  # until a replica has a generator
        self._places = self.draws, self.sampler.cursors, self._calls, self._counters, self._seeds, self._used
        self._note_draws = bind(_note_draws, *self._places)

    def note_draws(self) -> bool:
        """At the end of a step, put in `draws` where its draws have left each replica, or 0. True if that is news."""
        if self._starts:
            self._counters[:] = np.frombuffer(b"".join(self._views), np.uint64)
        return self._note_draws(*self._places)

    def turn_to(self, step: int) -> None:
        if step != self._step:
            self._step = step
            self._calls.fill(0)
            if self._keyed and self._starts:
                self._start(self._starts.values())

    def _start(self, starts: Iterable[Address]) -> None:
        self._fill_seeds(self._seeds, self.sampler.cursors, self._step * self._keyed)
        for bits, state in starts:
            bits.state = state

    def generator(self, row: int, entropy: Sequence[int] = ()) -> np.random.Generator:
        """One replica's generator, which is made on first use. `entropy` matters to its `spawn` alone."""
        if row not in self.generators:
            bits = np.random.SFC64(list(entropy) or self.sampler.cursors[row, :2].tolist())
            self.generators[row] = generator(bits, self.sampler)
            self._starts[row] = address(bits, state=self._seeds[row])
            self._start([self._starts[row]])
            self._views[row] = _counter_of(bits)
        return self.generators[row]

    def normals(self, count: int, mask: Mask | None) -> Floats:
        out, chosen = np.zeros((len(self._calls), count)), self._everyone if mask is None else np.array(mask)
        if chosen.dtype != bool or chosen.shape != self._everyone.shape:
            raise ValueError(f"the mask must hold True or False for each of the {len(out)} replicas.")
        if chosen[0]:
            tell_draw(self.sampler, "briefing.normals", self._step, self._calls[0], count)
        self._fill_normals(out, chosen, self.sampler.cursors, self._step, self._calls)
        return out

    def skip(self, mask: Mask, plain: bool) -> None:
        self.sampler.skip(mask)
        if plain:
            for row in np.flatnonzero(mask).tolist():
                self.generator(row).standard_normal()

    def reseed(self, mask: Mask, keys: Words, step: int) -> None:
        self.sampler.reseed(mask, keys, step)
        self.rewind(mask)

    def rewind(self, mask: Mask) -> None:
        self.sampler.rewind(mask)
        self._used[mask] = 0
        if self._starts:
            self._start([start for row, start in self._starts.items() if mask[row]])

    def state(self) -> dict[str, object] | None:
        generators = {}
        for row, (bits, _) in self._starts.items():
            seeds = cast(np.random.SeedSequence, bits.seed_seq)
            if seeds.n_children_spawned:  # a count that cannot be set again
                return None
            generators[row] = {**bits.state, "entropy": seeds.entropy}
        return {"cursors": self.sampler.cursors, "generators": generators}

    def restore(self, state: dict[str, Any]) -> None:
        self.sampler.cursors[...] = state["cursors"]
        for row, saved in state["generators"].items():
            self.generator(row, saved.get("entropy", ())).bit_generator.state = saved
        self.note_draws()  # or earlier draws would count as the next step's
        self.draws.fill(-1)
