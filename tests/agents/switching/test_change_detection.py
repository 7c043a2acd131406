"""The default switcher notices an agent who changes, and nobody else."""

import numpy as np
import pytest

import coseed
from coseed.agents.switching.change_detection import ChangeDetector
from coseed.agents.switching.switcher import Schedule
from coseed.switching import Switcher
from tests.switching_traps import one_state

VIEWS, CHANGE = 30, 1000


def watch(policies, later, replicas=50):
    """Two agents over 2,000 episodes, in views whose shares of the steps keep changing. Returns the first alarms."""
    rng, choices = np.random.default_rng(0), np.zeros((replicas, *policies.shape), np.int64)
    detector, first = ChangeDetector(choices, np.array([0, VIEWS, 2 * VIEWS])), np.full((replicas, 2), np.inf)
    episode, schedule = 0, Schedule(growth=0.02)
    while episode < 2 * CHANGE:
        steps = rng.poisson(rng.exponential(0.2, choices.shape[:2]) * (schedule.after(episode) - episode))
        choices += rng.multinomial(steps, later if episode >= CHANGE else policies)
        detector.review(choices, episode := schedule.after(episode))
        first[detector.alarms & np.isinf(first)] = episode
    return first, choices


@pytest.mark.parametrize(("actions", "evenness"), [(2, 1), (4, 0.1), (12, 5)])
def test_steady_agents_raise_no_alarm(actions, evenness):
    policies = np.random.default_rng(1).dirichlet(np.full(actions, evenness), 2 * VIEWS)
    assert np.isinf(watch(policies, policies)[0]).all()


@pytest.mark.parametrize(("views", "policy", "delay"), [(VIEWS, [0.6, 0.2, 0.2], 100), (1, [0.05, 0.05, 0.9], 300)])
def test_a_small_change_everywhere_or_a_large_one_in_one_view_is_found_in_that_agent_alone(views, policy, delay):
    policies = np.tile([0.9, 0.05, 0.05], (2 * VIEWS, 1))
    later = policies.copy()
    later[-views:] = policy
    first, choices = watch(policies, later)
    assert np.isinf(first[:, 0]).all()
    assert first[:, 1].min() > CHANGE and first[:, 1].max() < CHANGE + delay
    np.testing.assert_allclose(choices[:, -1].sum(axis=0) / choices[:, -1].sum(), policy, atol=0.02)
    assert choices.min() >= 0


def test_the_changed_agent_is_forgotten_but_neither_the_other_nor_the_environment():
    switcher = Switcher(1, 2, ["machine", "human"], 2)
    for episode in range(400):
        for agent, action in {"machine": episode % 2, "human": int(episode >= 300)}.items():
            switcher.observe(0, agent, action, action, 0)
        if episode == 299:
            assert switcher.choose(0) == "human"
    assert switcher.choose(0) == "machine"
    learner = switcher._learner
    machine, human = learner.choices[0, learner.view_of[:, 0]]
    assert machine.sum() > 390 and human[0] == 0 < human[1]
    assert learner.transitions.visits.sum() == learner.step_costs.sums[..., 0].sum() == 2 * machine.sum()


def test_forgetting_pays_after_a_change_and_costs_nothing_before():
    human = {"policy": [[0.9, 0.1]], "changes": [{"episode": 1000, "policy": [[0.3, 0.7]]}]}
    study = one_state({"policy": [[0.6, 0.4]]}, human) | {"episodes": 2000, "replicas": 20}
    ours, never = coseed.run(study | {"arms": {"ours": {}, "never": {"learner.detect_changes": False}}}, engine="local")
    before = ours["steps"] <= 1000
    np.testing.assert_array_equal(ours["regret"][:, before], never["regret"][:, before])
    after = [(arm["regret"][:, -1] - arm["regret"][:, before][:, -1]).mean() for arm in (ours, never)]
    assert 3 * after[0] < after[1]
