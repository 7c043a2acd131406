"""The loop with a plant and agents that are not ours."""

from functools import partial

import numpy as np
import pytest

from coseed.runtime import AgentError, Job, Round, Settings, run

EVERYWHERE = pytest.mark.parametrize(
    "settings", [Settings(engine="local"), Settings(), Settings(transport="ray")], ids=["local", "socket", "calls"]
)


class Turns:
    """Each replica's counter says whose turn it is."""

    def __init__(self):
        self.counters, self.rounds = np.array([0, 1, 1]), 0

    def observe(self):
        self.masks = {agent: self.counters % 3 == agent for agent in (self.counters % 3).tolist()}
        own = {agent: ["for", agent] for agent in self.masks}
        return Round(self.rounds + 1, self.counters, own, self.masks) if self.rounds < 4 else None

    def step(self, answers):
        assert answers.keys() == self.masks.keys()
        self.rounds += 1
        for agent, answer in answers.items():
            self.counters[self.masks[agent]] += answer

    def result(self):
        return self.counters


class Adder:
    def __init__(self, index):
        self.index = index

    def act(self, observation):
        assert observation.own == ("for", self.index)
        assert not observation.shared.flags.writeable
        return observation.shared[observation.mask] + 1


@EVERYWHERE
@pytest.mark.parametrize("actors", [(), [[0, 2], [1]]], ids=["separate", "packed"])
def test_a_round_addresses_some_agents_and_some_replicas(reused_actors, settings, actors):
    outcome = run(Job(Turns, [partial(Adder, index) for index in range(3)], actors), settings)
    assert outcome.result.tolist() == [15, 31, 31]
    assert len(outcome.processes) == (1 if settings.engine == "local" else 1 + (len(actors) or 3))


class Unsendable:
    def act(self, observation):
        return object()


def test_an_answer_that_is_no_message_names_the_agent_and_the_step():
    with pytest.raises(AgentError, match="agent 2 gave an answer at step 1 that cannot be sent"):
        run(Job(Turns, [partial(Adder, 0), Unsendable, Unsendable]), Settings(engine="local"))
