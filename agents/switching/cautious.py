"""A switching policy from a fixed log of episodes: backward induction on the log's frequencies, with caution.

An agent's *advantage* in a state is its cost to go there, less that of all agents' logged actions together. Three
rules keep chance in a thin log from deciding who drives.

1. An advantage that rests on few steps is drawn towards the agent's advantage in the states that came just before or
   after, since skill tends to extend over a region.
2. Every agent but the one that is best alone is charged a share of its advantage's standard error.
3. Where one agent was seen often and another hardly at all, the second gets no control, as in SPIBB (Laroche et al.,
   2019). Whoever made the log may have had a reason.

A state in which no step was logged is valued like those that were seen least. The constants are empirical.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.switching.model import Choices

_BORROWED = 6.0  # the neighbours' advantage counts for about half this many steps
_CAUTION = 0.5  # standard errors
_ENOUGH, _LOPSIDED = 5, 10  # an agent needs this many steps in a state, or one for so many of the most seen agent's
_TIE = 1e-12


class LoggedSteps(NamedTuple):
    """One entry for each step, by episode and then in order. All but `cost` are numbers from 0."""

    episode: Ints
    step: Ints
    state: Ints
    agent: Ints
    action: Ints
    cost: Floats
    successor: Ints

    def where(self, kept: Mask | Ints) -> "LoggedSteps":
        return self._replace(**{name: column[kept] for name, column in self._asdict().items()})


class Task(NamedTuple):
    """What is known beside the log. Fees are `control[agent]` and `switch[previous, agent]`."""

    horizon: int
    actions: int
    terminal: Mask
    control: Floats
    switch: Floats


class Decision(NamedTuple):
    """One step of a plan, over (agent, state): the cost to go if that agent drives now, and its standard error."""

    driven: Floats
    error: Floats
    choices: Choices


def share(part: Floats | Ints, whole: Floats | Ints) -> Floats:
    """The quotient, or 0 where both are 0."""
    return np.asarray(part / np.where(whole > 0, whole, 1))


class LogModel:
    """The two-layer MDP of a log's frequencies. It holds only the pairs of a state and an action that were seen."""

    def __init__(self, log: LoggedSteps, task: Task) -> None:
        self.task, states, agents = task, len(task.terminal), len(task.control)
        self.shape, self.fees = (task.horizon, agents, states), task.control + task.switch
        self.pairs, pair = np.unique(log.state * task.actions + log.action, return_inverse=True)
        self.state_of, pairs = self.pairs // task.actions, len(self.pairs)
        self.tries = np.bincount(pair)
        self.costs = np.bincount(pair, log.cost) / self.tries
        self.cost_variances = np.bincount(pair, (log.cost - self.costs[pair]) ** 2) / self.tries
        self.laws = csr_array((1 / self.tries[pair], (pair, log.successor)), shape=(pairs, states))
        self._sums = csr_array((np.ones(pairs), (self.state_of, np.arange(pairs))), shape=(states, pairs))

        taken = np.bincount(log.agent * pairs + pair, minlength=agents * pairs).reshape(agents, pairs)
        self.seen = self.by_state(taken)
        self.visits = self.seen.sum(axis=0)
        self.supported = _is_supported(self.seen) & self.seen.any(axis=1, keepdims=True)
        self.pooled = self.tries / self.visits[self.state_of]
        self.policies = np.where(self.seen[:, self.state_of], share(taken, self.seen[:, self.state_of]), self.pooled)
        self.unseen = (self.visits == 0) & ~task.terminal
        self.stand_ins = share(self.visits > 0, self.visits**2)
        self.stand_ins /= self.stand_ins.sum()
        self.start = np.bincount(log.state[log.step == 0], minlength=states) / np.count_nonzero(log.step == 0)
        moves = csr_array((1.0 * (log.state != log.successor), (log.state, log.successor)), shape=(states, states))
        self._neighbours = moves + moves.T

    def by_state(self, values: Floats | Ints) -> Floats:
        """Sums over each state's pairs, from (agent, pair) to (agent, state)."""
        return np.asarray(self._sums @ values.T).T

    def onward(self, values: Floats) -> Floats:
        """The mean over each pair's successors, from (agent, state) to (agent, pair)."""
        return np.asarray(self.laws @ values.T).T

    def filled(self, values: Floats) -> Floats:
        """Values over (agent, state), with those of the rarest states standing in for the unseen."""
        return np.where(self.unseen, (values * self.stand_ins).sum(axis=1, keepdims=True), values)

    def alone(self, agent: int) -> Choices:
        return np.full(self.shape, agent, np.uint8)

    def with_fees(self, driven: Floats, choices: Choices) -> Floats:
        """V_t over (previous, state), from the cost to go of each (agent, state)."""
        fees = np.take_along_axis(self.fees, choices, axis=1)
        return np.where(self.task.terminal, 0.0, np.take_along_axis(driven, choices, axis=0) + fees)

    def values(self, policy: Choices) -> Floats:
        """The cost to go over (step, previous, state), up to the step after the last."""
        values = np.zeros((len(policy) + 1, *self.shape[1:]))
        for step in reversed(range(len(policy))):
            driven = self.filled(self.by_state(self.policies * (self.costs + self.onward(values[step + 1]))))
            values[step] = self.with_fees(driven, policy[step])
        return values

    def occupancies(self, policy: Choices) -> Iterator[tuple[Floats, Floats]]:
        """For each step, the chance of each (previous, state), and that each (agent, state) drives."""
        arriving, each = np.zeros(self.shape[1:]), np.arange(self.shape[1])[:, None, None]
        arriving[0] = self.start
        for choices in policy:
            arriving = arriving * ~self.task.terminal
            driving = ((choices == each) * arriving).sum(axis=1)
            yield arriving, driving
            standing = driving + driving[:, self.unseen].sum(axis=1, keepdims=True) * self.stand_ins
            arriving = (self.laws.T @ (standing[:, self.state_of] * self.policies).T).T

    def best_alone(self) -> int:
        """The agent whose cost alone is lowest, among those in the log."""
        values = np.zeros(self.shape[1:])
        for _ in range(self.task.horizon):
            driven, _error = self._advantages(values)
            values = np.where(self.task.terminal, 0.0, driven + self.fees.diagonal()[:, None])
        costs = (values * self.start).sum(axis=1) + self.fees[0] - self.fees.diagonal()
        return int(np.where(self.seen.any(axis=1), costs, np.inf).argmin())

    def _advantages(self, values: Floats) -> tuple[Floats, Floats]:
        """Rule 1: each agent's cost to go from each state, given V_(t+1), and the standard error of its advantage."""
        onward = self.onward(values)
        action_values = self.costs + onward
        together = self.by_state(self.pooled * action_values)
        excess = action_values - together[:, self.state_of]
        advantage = self.by_state(self.policies * excess)

        # Steps tell of an advantage only as far as other agents have steps to compare them with.
        evidence = 2 * self.seen * share(self.visits - self.seen, self.visits)
        trust = evidence / (evidence + _BORROWED)

        def around(terms: Floats) -> Floats:
            overall = share((trust * terms).sum(axis=1), trust.sum(axis=1))[:, None]
            return share((self._neighbours @ (trust * terms).T).T + overall, weight)

        weight = (self._neighbours @ trust.T).T + 1
        own = 1 - (1 - trust) ** 2  # a loud neighbour must not outweigh a state that is well known
        luck = np.maximum(0, self.onward(values**2) - onward**2) + self.cost_variances
        variance = self.by_state((self.policies - self.pooled) ** 2 * luck / self.tries)
        variance += share(self.by_state(self.pooled * excess**2), 2 * evidence)
        borrowed = around(advantage)
        doubt = np.maximum(0, around(advantage**2) - borrowed**2)
        error = np.sqrt(own**2 * variance + (1 - own) ** 2 * doubt)
        return self.filled(together) + own * advantage + (1 - own) * borrowed, error

    def decisions(self) -> Iterator[Decision]:
        """The plan, from the last step to the first."""
        _, agents, _ = self.shape
        values, is_other = np.zeros(self.shape[1:]), np.arange(agents)[:, None] != self.best_alone()
        barred = np.where(self.supported, 0, np.inf)
        for _ in range(self.task.horizon):
            driven, error = self._advantages(values)
            totals = self.fees[..., None] + (driven + _CAUTION * is_other * error + barred)
            totals[range(agents), range(agents)] -= _TIE * abs(driven)  # among equals, the controller stays
            choices = totals.argmin(axis=1).astype(np.uint8)
            values = self.with_fees(driven, choices)
            yield Decision(driven, error, choices)

    def policy(self) -> Choices:
        return np.array([decision.choices for decision in self.decisions()][::-1])


def _is_supported(steps: Floats) -> Mask:
    """Rule 3, for each agent along the first axis."""
    return np.asarray(steps >= np.minimum(_ENOUGH, steps.max(axis=0) // _LOPSIDED))
