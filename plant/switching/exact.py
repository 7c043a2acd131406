"""Backward induction in a known two-layer MDP: optimal switching, and the exact cost of any policy."""

import math
from dataclasses import dataclass, replace

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel, bind, kernel
from coseed.plant.switching.model import Choices, Costs, Environment, Indices, Team, Transitions

_TIE = 1e-12  # a gain of this relative size is rounding, and no reason to hand over control


@kernel
def choose_controllers(choices: Choices, driven: Floats, costs: Costs) -> None:
    """The outer minimum over d_t. `driven[d, s]` is the cost to go if d drives now, before its fees."""
    agents, states = driven.shape
    for previous in range(agents):
        for state in range(states):
            best = previous
            lowest = driven[previous, state] + costs.control[previous] + costs.switch[previous, previous]
            lowest -= _TIE * abs(lowest)
            for agent in range(agents):
                cost = driven[agent, state] + costs.control[agent] + costs.switch[previous, agent]
                best = agent if cost < lowest else best
                lowest = min(cost, lowest)
            choices[previous, state] = previous if costs.terminal[state] else best


@kernel
def add_fees(values: Floats, choices: Choices, driven: Floats, costs: Costs) -> None:
    """V_t(s, previous), laid out as `values[previous, s]`, under one step's choices."""
    for previous in range(len(driven)):
        for state in range(driven.shape[1]):
            agent = choices[previous, state]
            cost = driven[agent, state] + costs.control[agent] + costs.switch[previous, agent]
            values[previous, state] = 0.0 if costs.terminal[state] else cost


@allocating_kernel
def backward_induction(
    values: Floats,
    policy: Choices,
    optimise: bool,
    costs: Costs,
    policies: Floats,
    law_of: Indices,
    transitions: Transitions,
    laws: int,
) -> None:
    """Fill `values[previous, s]` with V_1 under `policy`, which is first made optimal if `optimise`."""
    agents, states, actions = policies.shape
    onward, driven = np.empty(laws), np.empty((agents, states))
    entry_laws, successors, probabilities = transitions
    values.fill(0.0)
    for step in range(len(policy) - 1, -1, -1):
        for agent in range(agents):
            onward.fill(0.0)
            for entry in range(len(successors)):
                successor, law = np.uint32(successors[entry]), np.uint32(entry_laws[entry])
                onward[law] += probabilities[entry] * values[agent, successor]
            for state in range(states):
                total = 0.0
                for action in range(actions):
                    cost = costs.environment[state, action] + onward[np.uint32(law_of[state, action])]
                    total += policies[agent, state, action] * cost
                driven[agent, state] = total
        if optimise:
            choose_controllers(policy[step], driven, costs)
        add_fees(values, policy[step], driven, costs)


@dataclass(frozen=True)
class Usage:
    """The expected number of steps of an episode that each agent controls, and of switches."""

    steps: Floats
    switches: float


class SwitchingMDP:
    """One team in one environment. A policy is an array of seats over (step, previous seat, state).

    The team is as in its first episode.
    """

    def __init__(self, environment: Environment, team: Team) -> None:
        self.environment, self.team = environment, team
        self.shape = (environment.horizon, len(team.seats), environment.states)
        self._values = np.empty(self.shape[1:])
        self._starts = np.flatnonzero(environment.start)
        laws = int(environment.law_of.max()) + 1
        costs, policies = team.costs_in(environment), team.seat_policies()
        self._model = (costs, policies, environment.law_of, environment.transitions, laws)
        self._induct = bind(backward_induction, self._values, self.alone(0), True, *self._model)

    def alone(self, agent: int) -> Choices:
        """The policy that always gives control to one agent."""
        return np.full(self.shape, self.team.seats.following[:, agent, None], np.uint8)

    def optimal_policy(self) -> Choices:
        """The policy of least cost. Among equally good choices it keeps the controller."""
        policy = self.alone(0)
        self._induct(self._values, policy, True, *self._model)
        return policy

    def values(self, policy: Choices) -> Floats:
        """The expected cost of an episode from each first state."""
        if policy.shape != self.shape or policy.min() < 0 or policy.max() >= self.shape[1]:
            raise ValueError(f"a policy must hold agents' indices in an array of shape {self.shape}")
        self._induct(self._values, np.ascontiguousarray(policy, np.uint8), False, *self._model)
        return np.array(self._values[0])

    def cost(self, policy: Choices) -> float:
        """The expected cost of an episode."""
        return math.fsum((self.values(policy) * self.environment.start)[self._starts].tolist())

    def usage(self, policy: Choices) -> Usage:
        """How a policy uses the agents. Each count is its cost in a problem that charges 1 for what is counted."""
        free = replace(self.environment, costs=np.zeros_like(self.environment.costs))
        each = np.eye(len(self.team.names))

        def count(control: Floats, switch: Floats) -> float:
            return SwitchingMDP(free, replace(self.team, control_costs=control, switch_costs=switch)).cost(policy)

        return Usage(np.array([count(row, 0 * each) for row in each]), count(0 * each[0], 1 - each))


def direct_control(environment: Environment) -> SwitchingMDP:
    """The plain MDP, as switching without fees among agents that each always take one action."""
    actions = environment.actions
    policies = np.repeat(np.eye(actions)[:, None, :], environment.states, axis=1)
    team = Team(tuple(map(str, range(actions))), policies, np.zeros(actions), np.zeros((actions, actions)))
    return SwitchingMDP(environment, team)
