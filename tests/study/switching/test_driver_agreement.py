"""A driver that acts by one policy and states another is refused."""

from typing import ClassVar

import numpy as np
import pytest

import coseed

STATES = 1000


class Driver:
    def __init__(self, stated, acted):
        self.stated, self.acted = stated, acted

    def probabilities(self, state):
        return [1 - self.stated[state], self.stated[state]]

    def act(self, state, rng):
        return int(rng.random() < self.acted[state])


def cost(stated, acted):
    """The chances are those of action 1, which costs 1."""
    states = len(stated)
    moves = [(state, action, state, 1) for state in range(states) for action in (0, 1)]
    environment = {"transitions": {"entries": moves}, "costs": [[0, 1]] * states, "horizon": 1}
    options = {"stated": list(map(float, stated)), "acted": list(map(float, acted))}
    teams = [{"agents": [{"name": "one", "policy": Driver, "options": options}]}]
    study = {"kind": "switching", "episodes": 1, "replicas": 1, "environment": environment, "teams": teams}
    return coseed.solve(study)["optimal_cost"]


@pytest.mark.parametrize(
    ("stated", "acted", "message"),
    [
        ([0.3, 0.3], [0.7, 0.7], r"Driver contradicts itself in state \d: act took action \d in .* of 5,000 calls"),
        ([0.3, 0.3], [0.3, 0.38], "in state 1"),
        ([0, 0], [0, 0.002], "in state 1: act took action 1 .* gives 0.00%"),
        ([0.3] * STATES, np.where(np.arange(STATES) == 617, 0.7, 0.3), "in state 617"),
        ([0.3] * STATES, [0.33] * STATES, "over all states: act took action"),
        ([0.1, 0.9] * (STATES // 2), [0.12, 0.88] * (STATES // 2), "over all states: act took the likeliest"),
    ],
)
def test_a_contradiction_is_refused(stated, acted, message):
    with pytest.raises(coseed.InputError, match=f"^teams.0.agents.0.policy: .*{message}"):
        cost(stated, acted)


@pytest.mark.parametrize("chances", [[1], [1e-17, 1e-4, 0, 0.5], np.random.default_rng(0).beta(0.1, 0.1, STATES)])
def test_a_truthful_driver_passes(chances):
    assert cost(chances, chances) == pytest.approx(chances[0])


class Caching:
    cache: ClassVar = {}

    def __init__(self, action):
        self.action = self.cache.setdefault("action", action)

    def probabilities(self, state):
        return np.eye(2)[self.action]


def test_a_drivers_table_is_built_from_fresh_state():
    def optimal_cost(action):
        agent = {"name": "caching", "policy": Caching, "options": {"action": action}}
        environment = {"transitions": np.ones((1, 2, 1)), "costs": [[1, 5]], "horizon": 1}
        study = {"kind": "switching", "episodes": 1, "replicas": 1, "environment": environment}
        return coseed.solve(study | {"teams": [{"agents": [agent]}]})["optimal_cost"]

    assert [optimal_cost(0), optimal_cost(1)] == [1, 5]
