"""The built-in agent that heals: it predicts what it misses, and goes back in time when it learns better.

It goes back to an anchor, which is a belief and a step: its own from before a missing observation that has since turned
up, or the leader's from a keyframe. From there it takes each step again, from its journal.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.prediction import OwnSystems, Predictor
from coseed.agents.lq.sync.by_input import ByInput
from coseed.agents.lq.sync.by_message import ByMessage
from coseed.agents.lq.sync.journal import Journal, read, write
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.foreign import ANY_OBJECT
from coseed.numerics.jit import bind, pinned
from coseed.plant.lq.messages import Answer, make_answer
from coseed.runtime.faults import Fault
from coseed.runtime.protocols import Observation


class Healing(NamedTuple):
    """How a team heals. `episodes` are those between two messages, or 0 if these go by the steps."""

    by_input: bool
    episodes: int = 0
    longest_delay: int = 0
    own: OwnSystems | None = None


class HealingAgent(LearningAgent):
    """`_anchors` has the beliefs to go back to, and `_anchored_at` the steps at which they would go on, or 0."""

    def __init__(
        self, config: AgentConfig, learner: Callable[[AgentConfig], Learner], healing: Healing, leads: bool
    ) -> None:
        by_input = partial(ByInput, limits=config.input_limits, longest_delay=healing.longest_delay)
        carrier = by_input if healing.by_input else partial(ByMessage, episodes=healing.episodes)
        super().__init__(config, learner, carrier, leads)
        assert isinstance(self.sync, ByInput | ByMessage)
        self._line = line = self.sync if isinstance(self.sync, ByInput) else None
        journal = line.journal if line else Journal.empty(self.inbox, healing.longest_delay + 2, np.empty((0, 0)))
        self._journal, self._pinned, self._keyframes = journal, pinned(journal), self.sync.keyframes
        self._patience = healing.longest_delay + (line.patience if line and not leads else 0)
        self._predictor, count, tracking = Predictor(self, healing.own), len(config.keys), config.tracking
        self._anchors = np.zeros((count, self._keyframes.width), np.uint64)
        self._anchored_at, self._is_anchored = np.zeros(count, np.int64), False
        self._is_lost, self._is_any_lost = np.zeros(count, bool), False  # since a restart, until a keyframe comes
        self._everyone, self._action = np.ones(count, bool), np.zeros(self.control_law.shape)
        drivers, parents = (len(tracking.swings), len(tracking.parent_weights)) if tracking else (0, 0)
        self._parents = slice(drivers - parents, drivers) if parents else None
        self._newest: Observation | None = None
        self._write = bind(write, 0, 0, ANY_OBJECT, ANY_OBJECT, self._everyone, self._pinned)
        self._read = bind(read, 0, self._everyone, self._pinned)
        self._kept: dict[str, NDArray[Any]] = {"steps": journal.steps, "words": journal.words, "lost": self._is_lost}
        self._kept |= {"anchors": self._anchors.T, "anchored at": self._anchored_at} | (line.kept if line else {})

    def receive(self, observation: Observation, now: int) -> None:
        """Learning waits for `decide`, when it is known what has come."""
        (x1, u1, message), step, arrived = observation.shared, observation.step, observation.mask
        rest = self._everyone if arrived is None else arrived, self._pinned
        if not self._write(step, now, x1, u1, *rest):
            self._write(step, now, *self.inbox.converted(x1, u1, None)[:2], *rest)
        if self._line and self.sync.leads:
            self._line.seal(step)
        if step == now:
            self._newest = observation
            if message and (adopted := self.sync.incoming(message, step - 1, arrived)) is not None:
                self._anchored_at[adopted] = self._is_lost[adopted] = 0

    def decide(self, step: int, mask: Mask | None) -> Answer:
        newest, self._newest, line, leads = self._newest, None, self._line, self.sync.leads
        has_come, running = newest is not None and newest.mask is mask, self._everyone if mask is None else mask
        if line and not leads and (keyframe := line.listen(step, running, has_come)):
            replicas, taken_at, self._anchors[replicas] = keyframe
            self._anchored_at[replicas], self._is_lost[replicas], self._is_anchored = taken_at + 1, False, True
        if not has_come:
            lacking = running if newest is None or newest.mask is None else running & ~newest.mask
            self._predictor.move_own(np.flatnonzero(lacking), self._action)
        if self._is_anchored:
            self._go_back(step, running)
        if not has_come:
            self._predict(step, running)
        if newest:
            self._learn(step, newest.shared[0], newest.shared[1], newest.own, newest.mask)
        self._action, starting = self._control(step, mask)
        if line and (step - 1) % line.frame == 0:
            line.begin_frame(step)
        if line and leads:
            line.send(step, self._action)
        return make_answer((self._action, self.sync.outgoing(step, starting), self.reporter.report(step)))

    def _predict(self, step: int, wanted: Mask) -> None:
        """Read that step's observation from the journal. Where it is missing, set an anchor and predict."""
        if self._read(step, wanted, self._pinned):
            lacking = np.flatnonzero(wanted & ~self._journal.arrived)
            if len(first := lacking[self._anchored_at[lacking] == 0]):
                self._anchors[first], self._anchored_at[first] = self._keyframes.save(first), step
                self._is_anchored = True
            if step > 1:
                self._predictor.move_x1(lacking, step)

    def _learn(self, step: int, x1: Floats, u1: Floats | None, own: Floats | None, arrived: Mask | None) -> None:
        if self._parents:  # on a network, their states and inputs of the move into this step come with its end
            signals, where = self.inbox.signals, True if arrived is None else arrived[:, None]
            np.copyto(signals[:, self._parents], x1[:, -signals.shape[1] :][:, self._parents], where=where)
        rows = self.inbox.take(step, x1, u1, own, arrived)
        for learn in self._estimators:
            learn(rows)

    def _control(self, step: int, mask: Mask | None) -> tuple[Floats, Ints | None]:
        starting = self.episodes.start(step, mask)
        if starting is not None:
            self._plan(starting, step)
        probing, probes = self._probing(step), self.control_law.probes
        if not (self._is_any_lost and len(probes)):
            return self.control_law.apply(step, probing), starting
        # A follower that has restarted cannot tell the leader's probes, and its best guess of them is zero.
        own, probes[self._is_lost], self._is_any_lost = probes.copy(), 0.0, bool(self._is_lost.any())
        action, probes[...] = self.control_law.apply(step, probing), own
        return action, starting

    def _go_back(self, now: int, running: Mask) -> None:
        """Bring the replicas whose anchors' steps have arrived up to the step before. Give up those that never will."""
        steps, at = self._journal.steps, self._anchored_at
        has_come = running & (at > 0) & (steps[at % len(steps), np.arange(len(at))] == at)
        starts = np.where(has_come, at, now)
        at[has_come | (now - at >= self._patience)] = 0
        if has_come.any():
            self._replay(starts, now)
        self._is_anchored = bool(at.any())

    def _replay(self, starts: Ints, now: int) -> None:
        moving = self.inbox.state, self.inbox.inputs, self.belief.sampler.positions  # the law moves these in all rows
        before, firsts, wanted = [array.copy() for array in moving], set(starts.tolist()), starts < 0
        for step in range(min(firsts), now):
            if step in firsts:
                joining, wanted = np.flatnonzero(starts == step), starts <= step
                self._keyframes.load(joining, self._anchors[joining])
            self._predict(step, wanted)
            self._learn(step, self._journal.x1, self._journal.u1, None, self._journal.arrived)
            self._control(step, wanted)
            if self._line and (step - 1) % self._line.frame == 0:
                self._line.begin_frame(step, np.flatnonzero(wanted))
        for array, old in zip(moving, before, strict=True):
            array[~wanted] = old[~wanted]

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        super().apply_fault(fault, mask, step)
        if fault.kind == "restart":
            self._action = np.where(mask[:, None], 0.0, self._action)
            for array in self._kept.values():
                array[..., mask] = 0
            self._is_lost[mask] = self._is_any_lost = step > 1 and not self.sync.leads

    def state(self) -> dict[str, Any] | None:
        state = super().state()
        return state and state | {"healing": self._kept | {"action": self._action}}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        for name, array in self._kept.items():
            array[...] = state["healing"][name]
        self._action, self._is_anchored, self._is_any_lost = state["healing"]["action"], True, True
