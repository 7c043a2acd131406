"""One arm of an LQ study as jobs for the runtime."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from coseed.agents.lq.catalog import LEARNERS
from coseed.agents.lq.learners import Optimal
from coseed.agents.lq.own import PlainAgent
from coseed.files import Arrays
from coseed.grid import recorded_steps
from coseed.lq.choices import Choice, choose
from coseed.lq.factories import Factories
from coseed.lq.footprint import check_delays, check_footprint, largest_batch, result_bytes
from coseed.lq.priors import true_optima
from coseed.lq.roster import Roster
from coseed.lq.spec import FamilySpec
from coseed.lq.systems import System
from coseed.plant.lq.physics import Optima
from coseed.plant.lq.planning import Planner
from coseed.plant.lq.simulator import LinearPlant, Recording, Wiring
from coseed.runtime.errors import InputError
from coseed.runtime.job import Job
from coseed.runtime.keys import derive_keys


class LinearExperiment:
    def __init__(self, spec: FamilySpec, system: System, folder: Path) -> None:
        self._spec, self._system, self._model = spec, system, system.problem.model
        self._centralized = spec.learner.name == "centralized"
        self._roster = roster = Roster(spec, self._model.systems)
        self._watched = roster.watched()
        self._steps = recorded_steps(spec.horizon)
        self._coordinates = system.problem.coordinates_for(spec.learner.delta)
        tables = dict.fromkeys([(), *map(tuple, roster.overrides.values())])
        self._choices = {overrides: choose(spec, system, folder, overrides) for overrides in tables}
        self._played = list(self._choices.values())[len(roster.overrides) == roster.agents :]
        self._actors = roster.actors(lambda agent: self._choice(agent).whole)
        if self._centralized:
            self._actors = [[range(self._model.systems)]]
        self._seats = [seat for actor in self._actors for seat in actor]
        self._objects = sum(self._choice(seat.start).whole for seat in self._seats)
        # A whole agent's gain has a layout of its own, so it cannot be compared with a learner's.
        self._reports = spec.record.disagreement and self._objects in (0, len(self._seats))
        self._factories = Factories(spec, system.problem, self._coordinates, roster, self._steps, self._reports)
        self.last_step, self.actors = spec.horizon, len(self._actors)
        self.largest_batch = largest_batch(self._model, self._coordinates, len(self._seats), self._objects)
        self.result_bytes = result_bytes(spec, self._model, len(self._watched))
        self._check()
        self._check_choices()
        self._check_beacon()
        self.marks, self.warnings = self._marks(), self._warnings()

    def _choice(self, agent: int) -> Choice:
        return self._choices[tuple(self._roster.overrides.get(agent, ()))]

    def _check_choices(self) -> None:
        for agent, faults in self._roster.faults.items():
            choice = self._choice(agent)
            for index in faults if choice.batched and not hasattr(choice.kind, "restart") else ():
                if self._spec.faults[index].kind == "restart":
                    raise InputError(
                        f"faults.{index}.kind: {choice.kind.__name__} is batched and cannot restart some replicas. "
                        "Give it a method restart(self, mask), which resets those rows."
                    )
        for choice in self._played:
            if choice.options and choice.kind in LEARNERS.values():  # users' code is run by its agent alone
                keys, truths = derive_keys(0, [0], "sampler"), self._system.optimum.theta[None]
                try:
                    choice.kind(self._factories.knowledge(choice, range(1), keys, truths), **choice.options)
                except (TypeError, ValueError) as error:
                    raise InputError(f"{choice.key}.options: {error}") from None

    def _check_beacon(self) -> None:
        """A beacon carries its learner's notes, which mean nothing to another learner."""
        leader = self._choice(0)
        for choice in self._played if self._spec.learner.beacon and not leader.whole else ():
            if not choice.whole and choice.kind is not leader.kind:
                raise InputError(
                    f"learner.beacon: agent 1 runs {leader.kind.__name__}, whose belief an agent that runs "
                    f"{choice.kind.__name__} cannot take over. Give them one learner, or set beacon = 0."
                )

    def _check(self) -> None:
        spec = self._spec
        if self._centralized and (spec.faults or spec.agents):
            key = "faults" if spec.faults else "agents"
            raise InputError(f"{key}: a centralized learner has no separate agents. Set {key} = [] in this arm.")
        for replica in spec.record.trace:
            if replica >= spec.replicas:
                raise InputError(
                    f"record.trace: there is no replica {replica}. Name one from 0 to {spec.replicas - 1}."
                )
        check_footprint(spec, self._model, self._coordinates, len(self._seats), self._objects, len(self._watched))
        if spec.runtime.address is None:
            batch = min(spec.replicas, spec.runtime.batch or self.largest_batch)
            check_delays(spec, self._model, self._roster.faults, batch)
        if spec.draws_plants:
            self._optima(range(1))

    def _marks(self) -> list[str]:
        learner, hooked = self._spec.learner, self._objects < len(self._seats)
        marks = {
            "oracle support: agents test samples on the true plant": learner.support == "oracle" and hooked,
            "optimal: agents are told the true plant": any(choice.kind is Optimal for choice in self._played),
            "centralized: one learner sees every state, and is scored against its own optimum": self._centralized,
            "beacon: agent 1 sends its belief to the others": learner.beacon > 0
            and not (self._centralized or self._choice(0).whole),
        }
        return [mark for mark, applies in marks.items() if applies]

    def _warnings(self) -> list[str]:
        spec, theta = self._spec, self._system.optimum.theta
        warnings = [
            f"faults.{index}.at: step {fault.at} is past the horizon, so this fault never strikes."
            for index, fault in enumerate(spec.faults)
            if (fault.at or 1) > spec.horizon
        ]
        if spec.learner.beacon and self._objects:
            warnings.append("learner.beacon: plain and batched agents neither send a beacon nor follow one.")
        planner = Planner(self._coordinates.planning, theta.shape, 1, spec.learner.delta)
        learns = any(choice.kind is not Optimal and not choice.whole for choice in self._played)
        if learns and not spec.draws_plants and len(planner.adopt(np.zeros(1, np.int64), theta[None])):
            warnings.append(
                f"learner.delta: the true plant's optimal closed loop is not within {spec.learner.delta}, so it "
                "lies outside the prior's support and accurate samples will be rejected. Raise delta."
            )
        return warnings

    def _optima(self, replicas: range) -> Optima:
        optima = true_optima(self._spec, self._system, self._spec.seed, replicas)
        return self._system.problem.optima(optima, self._centralized)

    def job(self, replicas: range) -> Job:
        spec, model, optima = self._spec, self._model, self._optima(replicas)
        wiring = Wiring(model.states, model.inputs, self._seats, spec.learner.input == "observed", self._centralized)
        traced = [replica - replicas.start for replica in sorted(set(spec.record.trace)) if replica in replicas]
        recording = Recording(self._steps, self._watched, traced, self._reports)
        noise_keys, physics = derive_keys(spec.seed, replicas, "noise"), self._system.problem.physics
        plant = partial(LinearPlant, physics, optima, wiring, recording, self._system.x0, noise_keys, spec.diverge_at)
        owners = [self._roster.seed_owners[seat.start] for seat in self._seats]
        keys = {owner: derive_keys(spec.seed, replicas, "sampler", owner + 1) for owner in set(owners)}
        agents = [
            self._factories.agent(self._choice(seat.start), seat, replicas, keys[owner], optima.theta)
            for seat, owner in zip(self._seats, owners, strict=True)
        ]
        numbers = iter(range(len(agents)))
        names = [
            f"agent {seat.stop}" if len(seat) == 1 else f"agents {seat.start + 1}-{seat.stop}" for seat in self._seats
        ]
        return Job(plant, agents, [[next(numbers) for _ in actor] for actor in self._actors], names)

    def compile(self) -> None:
        if self._spec.runtime.engine == "local" and (self._spec.runtime.teams or 1) == 1:
            return
        roster, one, keys = self._roster, range(1), derive_keys(0, [0], "sampler")
        self.job(one).plant()
        truths = self._optima(one).theta
        kinds = [(seat.start in roster.faults, *roster.overrides.get(seat.start, ())) for seat in self._seats]
        for seat in dict(zip(kinds, self._seats, strict=True)).values():
            choice = self._choice(seat.start)
            if choice.whole:  # the kernels are the adapter's
                choice = replace(choice, kind=PlainAgent, options={})
            with suppress(Exception):  # the agent's own process reports it, with its name
                self._factories.agent(choice, seat, one, keys, truths)()

    def arrays(self) -> Arrays:
        """Traffic is the payload of one replica, without framing and beacons."""
        spec, model = self._spec, self._model
        own = np.diff(model.states) * (np.arange(model.systems) > 0)
        heard = model.m * (spec.horizon - 1) * (spec.learner.input == "observed")
        return {
            "steps": self._steps,
            "watched": np.array(self._watched) + 1,
            "traced": np.array(sorted(set(spec.record.trace)), np.int64),
            "messages": np.full(model.systems, 2 * spec.horizon),
            "bytes_received": 8 * ((model.d + own) * spec.horizon + heard),
            "bytes_sent": 8 * np.diff(model.inputs) * spec.horizon,
        }
