"""What an audit reads from each kind of agent."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.learners.base import Episode
from coseed.agents.lq.network.agent import NetworkAgent
from coseed.agents.lq.user.adapters import Adapter
from coseed.agents.lq.user.gain_ledger import GainLedger
from coseed.lq.audit.numbers import Leaves, attributes, leaves
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.messages import DRAWS, EPISODE_START, GAIN_HASH, REPORTED_COLUMNS
from coseed.runtime.faults import FaultInjector
from coseed.runtime.job import Job
from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.stepping import Stepper

WHOLE = -1  # users' whole agents are compared with each other only, as their gains have a layout of their own


class Topic(NamedTuple):
    """Something that agents should agree on: `what`, for the learners of that unknown `system` or for the `WHOLE`."""

    what: str
    system: int


Claims = dict[Topic, Ints]  # a word for each replica, or 0 where the agent has nothing to say


def _observed(inbox: Inbox, d: int) -> dict[str, Leaves]:
    return leaves({"the step of the newest x1": inbox.seen_at[0], "x1": inbox.state[0, :d]})


class LearnerInsides:
    """The first replica of a built-in agent that runs `delay` steps late. All its numbers are meant to be common."""

    def __init__(self, agent: LearningAgent, delay: int = 0) -> None:
        self.agent, self.delay, self.sampler, self.kind = agent, delay, agent.belief.sampler, type(agent.learner)

    def observed(self) -> dict[str, Leaves]:
        return _observed(self.agent.inbox, len(self.agent.config.prior.mean))

    def numbers(self, frame: FrameType | None = None) -> dict[str, Leaves]:
        """In the order in which a step works them out. Within a hook, the notes are the episode's copies."""
        agent = self.agent
        notes: dict[str, Any] = {name: note[0] for name, note in agent.learner.notes.items()}
        while frame and not (episodes := [each for each in frame.f_locals.values() if isinstance(each, Episode)]):
            frame = frame.f_back
        notes |= episodes[0].notes if frame else {}
        mean, spread = agent.posterior.describe(np.arange(1))
        return leaves(
            {
                "episode.mean": mean[0],
                "the factor of episode.cov": spread[0],
                "the start of the episode": agent.episodes.ledger[0, EPISODE_START],
                **{f"episode.notes[{name!r}]": note for name, note in notes.items()},
                "model": agent.planner.samples[0],
                "gain": agent.planner.gains[0].T,
            }
        )


class WholeInsides:
    """A user's whole agent, in a batch of one replica. Some of its attributes are its own affair."""

    delay = 0

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.sampler, self.kind = adapter, adapter.randomness.sampler, type(adapter.agents[0])

    def observed(self) -> dict[str, Leaves]:
        return _observed(self.adapter.inbox, self.adapter.inbox.state.shape[1])

    def numbers(self, frame: FrameType | None = None) -> dict[str, Leaves]:
        return numbers_of(self.adapter.agents[0], list(map(id, self.adapter.given().values())))

    def take(self, name: str, source: "WholeInsides") -> None:
        """Copy one of the `numbers` from another agent."""
        ours, attribute = self.adapter.given(), name.removeprefix("self.")
        memo = {id(theirs): ours[key] for key, theirs in source.adapter.given().items() if key in ours}
        setattr(self.adapter.agents[0], attribute, deepcopy(getattr(source.adapter.agents[0], attribute), memo))


def numbers_of(agent: object, hidden: list[int]) -> dict[str, Leaves]:
    return leaves({f"self.{name}": value for name, value in attributes(agent).items()}, hidden)


Insides = LearnerInsides | WholeInsides


class Tap:
    """An agent of a job, with its `insides` for each `Topic.system`, and its faulty `link` if it has one."""

    def __init__(self, factory: Callable[[], Agent]) -> None:
        self._outer = outer = factory()
        self.link = outer if isinstance(outer, FaultInjector) else None
        agent: object = self.link.agent if self.link else outer
        self.insides: dict[int, Insides]
        self.observation = Observation(0, None, None)
        self._claims: Callable[[], Claims]
        if isinstance(agent, Adapter):
            ledger = GainLedger(len(agent.inbox.state), agent.randomness)
            self.insides, self._claims = {WHOLE: WholeInsides(agent)}, partial(self._of_whole, agent, ledger)
            self._has_gain = hasattr(agent.agents[0], "gain")
        elif isinstance(agent, NetworkAgent):
            self.insides = {k: LearnerInsides(member.agent, member.delay) for k, member in agent.members.items()}
            self._claims = partial(_of_network, agent)
        else:
            assert isinstance(agent, LearningAgent)
            self.insides, self._claims = {0: LearnerInsides(agent)}, partial(_of_learner, agent)
        self.claims: Claims = {}

    def act(self, observation: Observation) -> object:
        self.observation, answer = observation, self._outer.act(observation)
        self.claims = self._claims()
        return answer

    @property
    def running(self) -> Mask | bool:
        return True if self.observation.mask is None else self.observation.mask

    def _of_whole(self, adapter: Adapter, ledger: GainLedger) -> Claims:
        """Without a gain, what it has seen of system 1 is all that is known to be common. On a network, nothing is."""
        if adapter.is_on_network:
            return {}
        ledger.note(self.observation.step, adapter.gains() if self._has_gain else adapter.inbox.state, None)
        return _of_ledger(ledger.table, "gain" if self._has_gain else "observation", WHOLE)


def _of_ledger(table: Ints, what: str, system: int) -> Claims:
    return {Topic("draws", system): table[:, DRAWS].copy(), Topic(what, system): table[:, GAIN_HASH] | 1}


def _of_learner(agent: LearningAgent) -> Claims:
    return _of_ledger(np.frombuffer(agent.reporter.ledger(), np.int64).reshape(-1, REPORTED_COLUMNS), "gain", 0)


def _of_network(agent: NetworkAgent) -> Claims:
    models, draws = np.split(agent.ledger()[:, :-1].T, 2)
    columns = (("draws", draws), ("model", models))
    return {Topic(what, k): words for what, each in columns for k, words in enumerate(each)}


def tapped(job: Job) -> tuple[Stepper, list[Tap]]:
    """The job, built, and its agents."""
    taps: dict[int, Tap] = {}

    def build(index: int) -> Tap:
        taps[index] = Tap(job.agents[index])
        return taps[index]

    stepper = Stepper(replace(job, agents=[partial(build, index) for index in range(len(job.agents))]))
    return stepper, [taps[index] for index in sorted(taps)]
