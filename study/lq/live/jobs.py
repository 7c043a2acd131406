"""The jobs of a live arm, and of its replay."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, cast

import numpy as np

from coseed.agents.lq.user.applied import ToldOfInputs
from coseed.errors import InputError
from coseed.formatting import counted
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.tracking import initial_input
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.plant.lq.external.instances import Blueprint, at_rest
from coseed.plant.lq.external.rig import Rig, measured
from coseed.plant.lq.live import Fallback, LiveLinearPlant
from coseed.plant.lq.simulator import LinearPlant
from coseed.runtime.job import Job, Live
from coseed.runtime.live.replay import replayed
from coseed.runtime.live.timing import Timing
from coseed.runtime.protocols import LivePlant
from coseed.storage.files import Arrays


class _MakeJob(Protocol):
    def __call__(self, replicas: range, blueprint: Blueprint | None, kind: Callable[..., LinearPlant], /) -> Job: ...


def _safe_input(given: Floats, limits: Floats) -> Floats:
    inputs = limits.shape[1]
    if given.ndim and given.shape not in ((inputs,), (1, inputs), (inputs, 1)):
        raise InputError(
            f"live.safe_input: it has {counted(given.size, 'number')}, but the whole plant has "
            f"{counted(inputs, 'input')}. Give a list with a number for each, or one number for all."
        )
    safe = np.zeros(inputs) + given.ravel()
    for index in np.flatnonzero((safe < limits[0]) | (safe > limits[1])):
        raise InputError(
            f"live.safe_input: input {index + 1} would be {safe[index]:g}, but its limits are {limits[0, index]:g} to "
            f"{limits[1, index]:g}. Give a value within them."
        )
    return safe


def _fallback(spec: LinearSpec, scenario: Scenario) -> Fallback:
    assert spec.live is not None
    limits, m = scenario.limits, scenario.system.model.m
    if spec.live.safe_input is not None:
        safe = _safe_input(spec.live.safe_input, limits)
        return Fallback(safe, safe, spec.live.hold, limits)
    first = np.zeros(limits.shape[1])
    if (holding := initial_input(spec, scenario, np.arange(m))) is not None:
        first[:m] = holding
    return Fallback(first, first, spec.horizon, limits)


class LiveJobs:
    """A `LiveArm`. `make` gives an ordinary job, with that simulator and that kind of plant.

    Built-in agents are quick, and share their belief only while they all see every step, so they catch up.
    """

    recorded: Sequence[str] = (*Timing._fields, "measured_x")

    def __init__(self, spec: LinearSpec, scenario: Scenario, plan: AgentPlan, make: _MakeJob) -> None:
        self._spec, self._scenario, self._plan, self._make = spec, scenario, plan, make
        self._users = frozenset(k for k, group in enumerate(plan.groups) if plan.recipe(group.start).is_users_agent)
        self._plant = partial(LiveLinearPlant, _fallback(spec, scenario), self._users)

    def job(self, replicas: range) -> Job:
        rig = Rig(simulation.blueprint) if (simulation := self._scenario.simulation) else None
        return self._job(replicas, rig.blueprint if rig else None, rig)

    def replay(self, replica: int, record: Arrays) -> Job:
        blueprint = measured(record["measured_x"]) if self._scenario.simulation else None
        timing = Timing(*(record[name] for name in Timing._fields))
        return replayed(self._job(range(replica, replica + 1), blueprint, None), timing)

    def _job(self, replicas: range, blueprint: Blueprint | None, rig: Rig | None) -> Job:
        spec, keys = self._spec, self._spec.live
        assert keys is not None
        job = self._make(replicas, blueprint, partial(self._plant, rig, blueprint is not None))
        resting = at_rest(int(self._scenario.system.model.states[-1]))
        stand_in = self._make(replicas, resting, partial(self._plant, None, False)).plant
        agents = [partial(ToldOfInputs, agent) if k in self._users else agent for k, agent in enumerate(job.agents)]
        plant, catching_up = cast(Callable[[], LivePlant], job.plant), frozenset(range(len(agents))) - self._users
        live = Live(plant, spec.horizon, keys.period, keys.answer_within or keys.period, catching_up, rig)
        return replace(job, plant=stand_in, agents=agents, live=live)

    def arrays(self, traffic: Arrays) -> Arrays:
        """The arm's own arrays, and its `traffic` with the inputs that agents are told."""
        assert self._spec.live is not None
        received, inputs = traffic["bytes_received"].copy(), np.diff(self._scenario.system.model.inputs)
        for system in (self._plan.groups[group].start for group in self._users):
            received[system] += 8 * inputs[system] * (self._spec.horizon - 1)
        spans = [(actor[0].start + 1, actor[-1].stop) for actor in self._plan.actors]
        return {
            "bytes_received": received,
            "period": np.array(self._spec.live.period),
            "process_agents": np.array([(1, 1)] if self._spec.is_centralized else spans),
        }
