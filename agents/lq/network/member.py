"""One unknown system, learned as a plant of its own, whose parents are measured disturbances."""

import numpy as np

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.control_law import UNNOTED
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.messages import EPISODE_START, EXHAUSTED
from coseed.plant.lq.network.delay_line import DelayLine
from coseed.plant.lq.network.information import Sight
from coseed.plant.lq.network.model import Hidden
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.protocols import Observation

_NEAR = 0.25  # the relative distance within which a learner's gain counts as its model's own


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
        parts = [*now, (u, 0), (signals[:first], 0), (parents, 0)]
        columns, ages = np.hstack([[columns, before[columns] - later] for columns, later in parts])
        self._tap, self._ends = seen.tap(columns, ages), np.cumsum([d + len(signals) + len(parents), p - d])
        self._drivers, self._offset = first + len(parents), slice(len(hidden.columns), len(hidden.columns) + 1)
        self._order = np.r_[:p, p + first : p + self._drivers, p : p + learned]
        self._planner = Planner(agent.config.planning, (d, p), len(seen.rows))
        self._planner.values = np.zeros((len(seen.rows), d, d))

    def receive(self, step: int, now: int, arrived: Mask | None) -> None:
        """Learn from the row of that step, and from those before it."""
        if step <= self.delay:
            return
        inbox, row, (x_end, u_end) = self.agent.inbox, self._tap(step), self._ends
        x, u, drivers = row[:, :x_end], row[:, x_end:u_end], row[:, u_end:]
        if np.isnan(row.sum()):  # a move with a part that never came is left out
            is_broken = np.isnan(row[:, x_end:].sum(axis=1))
            inbox.seen_at[is_broken if arrived is None else is_broken & arrived] = 0
            x = np.where(np.isnan(x), np.hstack([inbox.state, inbox.signals]), x)
            drivers = np.where(is_broken[:, None], inbox.signals[:, : self._drivers], drivers)
        np.copyto(inbox.signals[:, : self._drivers], drivers, where=True if arrived is None else arrived[:, None])
        shared = x.copy(), u.copy() if self._sees_inputs else None, None
        self.agent.receive(Observation(step - self.delay, shared, None, arrived), now - self.delay)

    def decide(self, step: int, mask: Mask | None, lead: Floats) -> tuple[Floats, Ints | None]:
        """The system's input at the step that the delay allows, and the replicas that have begun an episode."""
        episodes, self.agent.control_law.lead[...] = self.agent.episodes, lead
        action, _, _ = self.agent.decide(step - self.delay, mask)
        if not episodes.is_unreported:
            return action, None
        episodes.is_unreported = False
        starting = np.flatnonzero(episodes.ledger[:, EPISODE_START] == step - self.delay)
        return action, starting if len(starting) else None

    def first_guide(self, model: Floats) -> Floats:
        """Whether the first model is trusted, and its own gain. A steady state or a safe gain has to wait for data."""
        gains, is_solved = self._own_gains(np.arange(1), model[None, :, : self._planner.samples.shape[2]])
        return np.append(is_solved[0] and not (model[:, self._offset].size or self.agent.initial_gain), gains)

    def _own_gains(self, replicas: Ints, models: Floats) -> tuple[Floats, Mask]:
        """The transposed gains that these [A B] would have alone, and whether they have one."""
        rejected = self._planner.adopt(replicas.copy(), np.ascontiguousarray(models))
        return self._planner.gains[replicas], ~np.isin(replicas, rejected)

    def proposal(self, replicas: Ints) -> tuple[Floats, Floats, Mask]:
        """For each replica, the model for the team, that model's own gain, and whether the team may rely on them.

        It may once the learner plays nearly that gain. Until then, the team takes the system to stay where it is.
        """
        agent, targets = self.agent, self.agent.targets
        assert targets is not None
        own = targets.models[replicas]
        gains, is_solved = self._own_gains(replicas, own)
        values = self._planner.values[replicas].diagonal(axis1=1, axis2=2)
        weights = agent.config.planning.R.diagonal() / np.where(values > 0, values, np.inf)[:, :, None]
        gap, size = (np.sum(weights * K**2, axis=(1, 2)) for K in (agent.planner.gains[replicas] - gains, gains))
        is_trusted = is_solved & (gap <= _NEAR**2 * size)
        models = self._completed(own, replicas)
        models[~is_trusted] = 0.0
        models[~is_trusted, :, self._offset] = agent.inbox.state[replicas[~is_trusted], :, None]
        return models, gains, is_trusted

    def _completed(self, own: Floats, replicas: Ints) -> Floats:
        assert self.agent.targets is not None
        thetas = np.pad(own, ((0, 0), (0, 0), (0, self._drivers)))
        self.agent.targets.offsets.complete(thetas, replicas)
        return thetas[:, :, self._order]

    def mean(self) -> Floats:
        """The posterior's mean, laid out like a proposal."""
        everyone = np.arange(len(self._planner.gains))
        return self._completed(self.agent.posterior.describe(everyone)[0], everyone)

    @property
    def draws(self) -> Ints | int:
        """Those of its probing. A stream that is read late is at another place than the owner's, so it has none."""
        draws, is_late = self.agent.control_law.draws, self.delay and self.agent.config.sampler == "stream"
        return 0 if is_late else np.where(draws == UNNOTED, 0, draws)

    @property
    def exhausted(self) -> Ints:
        return self.agent.episodes.ledger[:, EXHAUSTED]
