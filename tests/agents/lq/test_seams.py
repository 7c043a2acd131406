"""The agent without a true plant, with another estimator, and with another way of staying in step."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve_discrete_are

import coseed
from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.config import AgentConfig, AgentGroup, Prior
from coseed.agents.lq.learners.thompson import ThompsonSampling
from coseed.agents.lq.posterior import Posterior
from coseed.agents.lq.sync.base import SyncPolicy
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.messages import Common, PeerMessage
from coseed.plant.lq.model import assemble
from coseed.plant.lq.optimal.solution import Problem
from coseed.runtime import Observation, Settings
from tests.lq_studies import job_of, papers_study


def agent_from_public_knowledge(learner):
    one, prior = np.eye(1), Prior(np.array([[0.0, 1.0]]), np.eye(2), np.eye(1))
    problem = Problem(assemble(one, one, one, []), prior.mean)
    coordinates, keys = problem.coordinates, derive_keys(0, [0], "sampler")
    group = AgentGroup(range(1), 0, problem.local_gain, coordinates.L)
    return LearningAgent(AgentConfig(coordinates.planning, coordinates.dynamics, group, prior, 3000, keys), learner)


def control(agent, inputs_effects):
    """Drives x' = 0.9 x + b u + w, with a b for each step."""
    rng, x, u = np.random.default_rng(0), np.zeros((1, 1)), None
    for step, b in enumerate(inputs_effects, 1):
        u = agent.act(Observation(step, Common(x, u, None), None)).action
        x = 0.9 * x + b * u + rng.normal()


def test_an_agent_that_is_built_from_public_knowledge_learns_a_plant_outside_coseed():
    agent = agent_from_public_knowledge(ThompsonSampling)
    control(agent, [2.0] * 3000)
    P = solve_discrete_are([[0.9]], [[2.0]], [[1.0]], [[1.0]]).item()
    assert abs(agent.planner.gains.item() / (-2 * P * 0.9 / (1 + 4 * P)) - 1) < 0.15


class Forgetful(Posterior):
    def update(self, rows):
        self.weights *= 0.98
        super().update(rows)


class Probing(coseed.Learner):
    def probing(self, step):
        return 1.0


class Forgetting(Probing):
    def make_posterior(self, regression):
        return Forgetful(self.knowledge.prior, regression)


def test_a_learner_brings_its_own_estimator():
    estimates = []
    for learner in (Probing, Forgetting):
        control(agent := agent_from_public_knowledge(learner), [1.0] * 1000 + [2.0] * 300)
        estimates.append(agent.posterior.describe(np.arange(1))[0][0, 0, 1])
    assert estimates[0] < 1.5 and abs(estimates[1] - 2) < 0.3


class SharingTheKey(SyncPolicy):
    """Agent 1 sends its sampler's key in the first step, and its belief along with it."""

    def outgoing(self, step, starting):
        if step == 1:
            return PeerMessage(starting.copy(), (self.belief.sampler.cursors.copy(), *self.belief.rows(starting)))
        return None

    def incoming(self, message, step, arrived):
        replicas, (cursors, *rows) = message
        self.belief.sampler.cursors[...] = cursors
        self.belief.adopt(replicas, rows)


def test_the_plant_relays_and_counts_any_policys_messages():
    job = job_of(papers_study({"seeds.mode": "independent"}, horizon=50))
    agents = [partial(LearningAgent, *factory.args[:2], SharingTheKey) for factory in job.agents]
    apart, mended = (coseed.runtime.run(one, Settings("local")).result for one in (job, replace(job, agents=agents)))
    assert (apart["last_disagreed_at"] == 50).all()
    assert (mended["last_disagreed_at"] == 1).all() and (mended["beacons"] == 1).all()
