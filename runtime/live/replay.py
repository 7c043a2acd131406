"""A live run again, in lock step and without a clock, from the record of what real time decided."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from coseed.numerics.arrays import Mask
from coseed.runtime.job import Job
from coseed.runtime.live.timing import Timing
from coseed.runtime.protocols import Agent, LivePlant, Observation, Round


class _Plant:
    def __init__(
        self,
        plant: Callable[[], LivePlant],
        timing: Timing,
        actors: Sequence[Mapping[int, str]],
        catching_up: frozenset[int],
    ) -> None:
        self._plant, self._timing, self._catching_up, self._step = plant(), timing, catching_up, 0
        self._actor_of = {index: actor for actor, agents in enumerate(actors) for index in agents}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plant, name)

    def observe(self) -> Round | None:
        if (round := self._plant.observe()) is None:
            return None
        self._step, skipped = round.step, self._timing.skipped[round.step - 1]
        sent = [index for index in round.own if index in self._catching_up or not skipped[self._actor_of[index]]]
        return replace(round, own={index: round.own[index] for index in sent})

    def step(self, answers: Mapping[int, Any]) -> None:
        late = self._timing.late[self._step - 1]
        self._plant.step({index: answer for index, answer in answers.items() if not late[self._actor_of[index]]})
        self._plant.review(self._step, answers)

    def result(self) -> Any:
        return self._plant.result()


class _Forgetful:
    def __init__(self, factory: Callable[[], Agent], forgot: Mask) -> None:
        self._factory, self._forgot, self._step, self.agent = factory, forgot, 0, factory()

    def act(self, observation: Observation) -> Any:
        if self._forgot[self._step : observation.step].any():
            self.agent = self._factory()
        self._step = observation.step
        return self.agent.act(observation)


def replayed(job: Job, timing: Timing) -> Job:
    """The ordinary job that has the bits of this live one. Its live plant must be one that moves nothing real."""
    assert job.live is not None
    assert job.live.machinery is None
    actors, agents = job.agents_by_actor, list(job.agents)
    for names, forgot in zip(actors, timing.forgot.T, strict=True):
        for index in names if forgot.any() else ():
            agents[index] = partial(_Forgetful, agents[index], forgot)
    plant = partial(_Plant, job.live.plant, timing, actors, job.live.catching_up)
    return replace(job, plant=plant, agents=agents, live=None)
