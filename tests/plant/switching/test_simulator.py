from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from coseed.agents.switching.practical import PracticalSwitcher
from coseed.agents.switching.psrl import SamplingSwitcher
from coseed.agents.switching.switcher import Schedule
from coseed.plant.switching import simulator
from coseed.plant.switching.messages import NOBODY
from coseed.runtime import derive_keys, run
from coseed.runtime.checkpoint import unseal
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.runtime.wire.codec import decode, encode
from tests.switching_problems import LOCAL, job, random_problem, switcher_config

WORLD, TEAM = random_problem(0, terminal=[5])
TEAMS = [TEAM, replace(random_problem(1, agents=3)[1], names=("x", "y", "z"))]


def two_teams(replicas=range(3), marks=(7, 30, 60), wrap=lambda factory: factory):
    schedule, (first, second) = Schedule(growth=0.3), (switcher_config(WORLD, team) for team in TEAMS)
    switchers = [
        partial(PracticalSwitcher, first, len(replicas), schedule, 60),
        partial(SamplingSwitcher, second, derive_keys(0, replicas, "switcher"), schedule),
    ]
    made = job(WORLD, TEAMS, switchers, marks, replicas, share_environment=True, same=["a"])
    return replace(made, agents=[wrap(factory) for factory in made.agents])


@pytest.fixture(scope="module")
def whole():
    return run(two_teams(), LOCAL).result


def test_a_replica_does_not_depend_on_its_batch(whole):
    alone = run(two_teams([2]), LOCAL).result
    assert all(np.array_equal(whole[name][2:], alone[name]) for name in whole)
    assert len(set(whole["hash"].tolist())) == 3


def test_results_do_not_depend_on_the_size_of_a_block(whole, monkeypatch):
    monkeypatch.setattr(simulator, "_BLOCK_STEPS", 1)
    assert encode(run(two_teams(), LOCAL).result) == encode(whole)


def test_a_run_that_is_restored_after_every_round_gives_the_same_result(whole):
    team, saved, over = LocalGroup(), None, False
    while not over:
        team.start(two_teams(), saved)
        _, over = team.call(Lockstep.advance, 0)
        saved = unseal(team.call(Lockstep.save))
    assert encode(decode(team.call(Lockstep.finish))[0]) == encode(whole)


def test_the_plants_state_does_not_grow_with_the_episodes():
    sizes = [len(encode(two_teams(marks=(episodes,)).plant().state())) for episodes in (10**4, 10**7)]
    assert sizes[0] == sizes[1]


def test_each_agent_hears_only_its_own_part():
    heard = []

    class Listener:
        def __init__(self, factory):
            self.agent, self.heard = factory(), []
            heard.append(self.heard)

        def act(self, observation):
            self.heard.append(observation)
            return self.agent.act(observation)

    run(two_teams(wrap=lambda factory: partial(Listener, factory)), LOCAL)
    first, second = heard[0], heard[3]
    for one, other in zip(first, second, strict=True):
        taken = Counter(
            (replica, state, action, successor)
            for steps in (one.own, other.own)
            for replica, state, _, action, successor in zip(*steps[:5], strict=True)
        )
        tally = one.shared[1].environment
        assert {tuple(row[:4]): row[4] for row in zip(*tally[:5], strict=True)} == taken
        assert one.shared[1].agents["a"].times.sum() == np.sum(one.own.controller == 0)

    # Both heard of the same steps, but for the last block, which no switcher needs.
    end = first[-1].step
    for agent in range(2):
        asked = np.concatenate([seen.own.ravel() for seen in heard[1 + agent] if seen.step < end])
        driven = np.concatenate([seen.own.state[seen.own.controller == agent] for seen in first])
        assert Counter(asked[asked != NOBODY].tolist()) == Counter(driven.tolist()) != Counter()
        assert all(np.array_equal(seen.mask, (seen.own != NOBODY).any(axis=1)) for seen in heard[1 + agent])
