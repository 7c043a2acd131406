"""Agents that hold one gain disagree while they draw unequal random numbers."""

from copy import deepcopy

import numpy as np
import pytest

import coseed
from coseed.runtime.checkpoint import unseal
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.runtime.wire.codec import decode
from tests.lq_studies import job_of, network_study, papers_study, run_one

AT, HORIZON = 9, 20
STREAM, INDEPENDENT = {"seeds.sampler": "stream"}, {"seeds.mode": "independent"}


class Prober(coseed.Learner):
    """Its gain depends on no draw and no data. It probes in even steps."""

    def model(self, episode):
        return np.hstack([np.eye(3) / 2, np.eye(3)])

    def probing(self, step):
        return 0.1 * (step % 2 == 0)


class Plain(coseed.PlainAgent):
    gain = np.ones(1)

    def __init__(self, briefing, drawing=(1, 2, 3), stray=0):
        self.briefing, self.draws, self.stray = briefing, briefing.agent in drawing, stray

    def draw(self):
        self.briefing.rng.standard_normal()

    def act(self, step, x1, x):
        for _ in range((self.draws and step % 2 == 0) + (step == self.stray and self.briefing.agent == 2)):
            self.draw()
        return 0 * x


class Batched(coseed.BatchedAgent):
    def __init__(self, briefing, **options):
        Plain.__init__(self, briefing, **options)
        self.gain = np.ones((briefing.replicas, 1))

    def draw(self):
        self.briefing.normals(1)

    act = Plain.act


def fault(kind):
    return {"faults": [{"kind": kind, "agent": 2, "at": AT}]}


def study(kind, changes):
    return papers_study({"learner.name": kind} | changes, HORIZON, 2)


def disagreeing(kind, changes):
    arm = run_one(study(kind, changes))
    (found,) = set(zip(*(arm[name] for name in ("disagreed_at", "at_fault", "disagreeing_steps")), strict=True))
    return found


@pytest.mark.parametrize("kind", [Prober, Plain, Batched])
def test_a_slipped_seed_counts_in_the_steps_that_draw(kind):
    assert disagreeing(kind, fault("skip")) == disagreeing(kind, STREAM) == (0, 0, 0)
    assert disagreeing(kind, fault("reseed")) == disagreeing(kind, STREAM | fault("skip")) == (AT + 1, 2, 6)
    assert disagreeing(kind, INDEPENDENT) == (2, 2, 10)


@pytest.mark.parametrize("kind", [Plain, Batched])
def test_a_stray_draw_counts_where_it_shifts_the_draws_of_several_agents(kind):
    assert disagreeing(kind, {"learner.options": {"stray": 8}}) == (8, 2, 1)
    assert disagreeing(kind, STREAM | {"learner.options": {"stray": 9}}) == (10, 2, 6)
    assert disagreeing(kind, INDEPENDENT | {"learner.options": {"drawing": [1], "stray": 9}}) == (0, 0, 0)


@pytest.mark.parametrize("name", ["certainty-equivalence", "recommended"])
def test_a_learner_disagrees_in_the_first_step_in_which_its_slip_changes_an_input(name):
    changes = {"learner.name": name, "record.trace": [0, 1, 2, 3]}
    clean, arm = (run_one(papers_study(changes | more, horizon=60)) for more in ({}, fault("reseed")))
    differs = (clean["trace_u"] != arm["trace_u"]).any(axis=2)
    assert differs.any()
    assert (arm["disagreed_at"] >= AT).all()
    assert (arm["disagreed_at"] <= np.where(differs.any(axis=1), differs.argmax(axis=1) + 1, 60)).all()


@pytest.mark.parametrize("kind", [Prober, Plain, Batched])
def test_the_count_survives_a_checkpoint_in_every_step(kind):
    job, group, saved = job_of(study(kind, STREAM | fault("skip"))), LocalGroup(), None
    for _ in range(HORIZON):
        group.start(job, saved)
        group.call(Lockstep.advance, 0)
        saved = unseal(group.call(Lockstep.save))
    assert decode(group.call(Lockstep.finish))[0]["disagreeing_steps"].tolist() == [6, 6]


def test_an_agent_may_still_copy_itself():
    class Copier(Plain):
        def draw(self):
            assert deepcopy(self).briefing.rng.random() == self.briefing.rng.random()

    assert disagreeing(Copier, {}) == (0, 0, 0)


@pytest.mark.filterwarnings("ignore:learner.messages")
@pytest.mark.parametrize("delay", [0, 1])
def test_on_a_network_the_draws_are_compared_with_the_owners(delay):
    chain = network_study(delay) | {"learner": {"name": "certainty-equivalence"}}
    assert not run_one(chain)["disagreed_at"].any()
    assert not run_one(chain, STREAM)["disagreed_at"].any()
    arm = run_one(chain, fault("reseed"))
    assert (arm["disagreed_at"].tolist(), arm["at_fault"].tolist()) == ([AT, AT], [2, 2])
