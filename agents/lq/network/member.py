"""One unknown system, learned as a plant of its own, whose parents are measured disturbances."""

import numpy as np

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.control_law import UNNOTED
from coseed.agents.lq.healing_agent import HealingAgent
from coseed.agents.lq.learners.recommended import Recommended, with_imagined_inputs
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.messages import EXHAUSTED, PeerMessage
from coseed.plant.lq.network.delay_line import DelayLine
from coseed.plant.lq.network.information import Sight
from coseed.plant.lq.network.model import Hidden
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.protocols import Observation

_NEAR = 0.7  # the relative distance within which a learner's gain counts as its model's own


class Member:
    """Feeds a built-in agent from the rows that have arrived, `delay` steps late, and reads its model.

    A row of `seen` has the group's `sight`, then the signals from the constant 1 on. The first `learned` of those
    drive the system. The agent's own signals are those, the parents' last states and inputs, and then the others.
    """

    def __init__(
        self, agent: LearningAgent, hidden: Hidden, sight: Sight, seen: DelayLine, learned: int, sees_inputs: bool
    ) -> None:
        d, p = agent.config.prior.mean.shape
        x, u, parents = np.split(sight.find(hidden.columns), [d, p])
        self.agent, self.delay, self._sees_inputs = agent, int(sight.delays[x[0]]), sees_inputs
        self.states, self.inputs = x, slice(u[0] - sight.states, u[-1] + 1 - sight.states)
        signals, first = np.arange(len(sight.columns), seen.rows.shape[2]), max(learned, 1)
        # How long ago each column's value of the agent's last move arrived.
        before = np.append(self.delay + 1 - sight.ages - (np.arange(len(sight.ages)) >= sight.states), 0 * signals)
        before[signals] = self.delay + 1
        now = [(x, 1), (signals[:first], 1), (parents, 0), (signals[first:], 1)]
        self._x, self._u, self._last_drivers = (
            seen.tap(*np.hstack([[columns, before[columns] - later] for columns, later in parts]))
            for parts in (now, [(u, 0)], [(signals[:first], 0), (parents, 0)])
        )
        self._drivers, self._offset = first + len(parents), slice(len(hidden.columns), len(hidden.columns) + 1)
        self._order = np.r_[:p, p + first : p + self._drivers, p : p + learned]
        self._help, helpers = None, 0
        if isinstance(agent.learner, Recommended) and agent.targets:  # the others leave their systems to the team
            self._help, helpers = agent.learner.help, agent.learner.help.count
            self._help.offsets = agent.targets.offsets
        self._planner = Planner(with_imagined_inputs(agent.config.planning, helpers), (d, p + helpers), len(seen.rows))
        self._planner.values = np.zeros((len(seen.rows), d, d))
        # A proposal is part of the belief, so that keyframes carry it. `read` is what the team has been given of it.
        self._proposals, agent.on_plan = agent.belief.kept["proposal"], self._propose
        self.read, self._guide_size = self._proposals.copy(), 1 + d * (p - d)

    def receive(self, step: int, now: int, arrived: Mask | None, keyframes: PeerMessage | None, has_gaps: bool) -> None:
        """Learn from the row of that step, and from those before it. Only if it `has_gaps` may some be missing."""
        if step <= self.delay:
            return
        inbox, x, u = self.agent.inbox, self._x(step), self._u(step)
        if isinstance(self.agent, HealingAgent):  # which takes an observation with a part missing for one that was lost
            if has_gaps and (is_lost := np.isnan(x.sum(axis=1) + u.sum(axis=1))).any():
                arrived = ~is_lost if arrived is None else ~is_lost & arrived
            self.agent.receive(Observation(step - self.delay, (x, u, keyframes), None, arrived), now - self.delay)
            return
        if keyframes and step == now:
            self.agent.sync.incoming(keyframes, step - self.delay - 1, arrived)
        drivers, held = self._last_drivers(step), inbox.signals[:, : self._drivers]
        if has_gaps:  # a move with a part that never came is left out
            is_broken = np.isnan(u.sum(axis=1) + drivers.sum(axis=1))
            inbox.seen_at[is_broken if arrived is None else is_broken & arrived] = 0
            x = np.where(np.isnan(x), np.hstack([inbox.state, inbox.signals]), x)
            drivers = np.where(is_broken[:, None], held, drivers)
        held[...] = drivers if arrived is None else np.where(arrived[:, None], drivers, held)
        shared = x, u if self._sees_inputs else None, None
        self.agent.receive(Observation(step - self.delay, shared, None, arrived), now - self.delay)

    def decide(self, step: int, mask: Mask | None, lead: Floats) -> tuple[Floats, Ints | None, PeerMessage | None]:
        """The system's input at the step that the delay allows, the replicas with a new proposal, and any keyframes."""
        episodes, self.agent.control_law.lead[...] = self.agent.episodes, lead
        action, message, _ = self.agent.decide(step - self.delay, mask)
        keyframes = message if isinstance(message, PeerMessage) else None
        if not episodes.is_unreported:
            return action, None, keyframes
        episodes.is_unreported = False
        changed = np.flatnonzero((self._proposals.view(np.uint64) != self.read.view(np.uint64)).any(axis=1))
        self.read[changed] = self._proposals[changed]
        return action, changed if len(changed) else None, keyframes

    def first_guide(self, model: Floats) -> Floats:
        """Whether the first model is trusted, and its own gain. A steady state or a safe gain has to wait for data."""
        gains, is_solved = self._own_gains(np.arange(1), model[None, :, : self.agent.posterior.shape[1]], 0)
        return np.append(is_solved[0] and not (model[:, self._offset].size or self.agent.initial_gain), gains)

    def _own_gains(self, replicas: Ints, models: Floats, step: int) -> tuple[Floats, Mask]:
        """The transposed gains that these [A B] would have outside the team, and whether they have one."""
        models = self._help.added_to(models, replicas, step) if self._help else models
        rejected = self._planner.adopt(replicas.copy(), np.ascontiguousarray(models))
        is_solved = (replicas[:, None] != rejected).all(axis=1)
        return self._planner.gains[replicas, :, : self.agent.planner.gains.shape[2]], is_solved

    def proposal(self, replicas: Ints) -> tuple[Floats, Floats]:
        """For each replica, the model for the team, and a guide like the first."""
        rows = self._proposals[replicas, 1:]
        guides, models = rows[:, : self._guide_size], rows[:, self._guide_size :]
        return models.reshape(len(replicas), len(self.states), -1)[:, :, self._order], guides

    def _propose(self, replicas: Ints, step: int) -> None:
        """Note the model for the team, that model's own gain, and whether the team may rely on them.

        It may once the learner plays nearly that gain. Until then, the team takes the system to stay where it is.
        """
        agent, targets = self.agent, self.agent.targets
        assert targets is not None
        own = targets.models[replicas]
        gains, is_solved = self._own_gains(replicas, own, step)
        values = self._planner.values[replicas].diagonal(axis1=1, axis2=2)
        weights = agent.config.planning.R.diagonal() / np.where(values > 0, values, np.inf)[:, :, None]
        gap, size = (np.sum(weights * K**2, axis=(1, 2)) for K in (agent.planner.gains[replicas] - gains, gains))
        is_trusted = is_solved & (gap <= _NEAR**2 * size)
        models = targets.offsets.completed(own, replicas)
        models[~is_trusted] = gains[~is_solved] = 0.0
        models[~is_trusted, :, own.shape[2]] = agent.inbox.state[replicas[~is_trusted]]
        parts = np.full(len(own), step), is_trusted, gains.reshape(len(own), -1), models.reshape(len(own), -1)
        self._proposals[replicas] = np.column_stack(parts)

    def mean(self) -> Floats:
        """The posterior's mean, laid out like a proposal."""
        everyone = np.arange(len(self._planner.gains))
        assert self.agent.targets is not None
        means = self.agent.posterior.describe(everyone)[0]
        return self.agent.targets.offsets.completed(means, everyone)[:, :, self._order]

    @property
    def draws(self) -> Ints | int:
        """Those of its probing. A stream that is read late is at another place than the owner's, so it has none.

        Nor has one that has yet to take its seed from the state.
        """
        draws, is_late = self.agent.control_law.draws, self.delay and self.agent.config.sampler == "stream"
        return 0 if is_late else np.where(draws == UNNOTED, 0, draws) * self.agent.belief.kept.get("is latched", 1)

    @property
    def detected_at(self) -> Floats:
        """In the plant's steps."""
        steps = self.agent.inbox.detected_at
        return np.where(steps > 0, steps + self.delay, 0.0)

    @property
    def exhausted(self) -> Ints:
        return self.agent.episodes.ledger[:, EXHAUSTED]
