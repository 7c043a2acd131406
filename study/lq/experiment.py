"""One arm of an LQ study as jobs for the runtime. This is where each process is given what it may know."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from coseed.agents.lq.catalog import LEARNERS
from coseed.agents.lq.knowledge import Knowledge, Prior, Seat
from coseed.agents.lq.learners import Learner, Optimal
from coseed.agents.lq.ts_marl import Teammate
from coseed.family import suggestion
from coseed.files import Arrays
from coseed.grid import recorded_steps
from coseed.lq.footprint import check_footprint, largest_batch
from coseed.lq.priors import draw_truths, prior_cov, prior_mean
from coseed.lq.roster import Roster
from coseed.lq.shapes import symmetric
from coseed.lq.spec import FamilySpec
from coseed.lq.systems import System
from coseed.plant.lq.physics import Optima
from coseed.plant.lq.planning import Planner
from coseed.plant.lq.simulator import LinearPlant, Recording, Wiring
from coseed.plant.lq.sparse import diagonal_block
from coseed.runtime.arrays import Floats, Words
from coseed.runtime.errors import InputError
from coseed.runtime.faults import Fault, Faulty
from coseed.runtime.job import Job
from coseed.runtime.keys import derive_keys
from coseed.runtime.protocols import Agent


class LinearExperiment:
    def __init__(self, spec: FamilySpec, system: System) -> None:
        self._spec, self._system, self._model = spec, system, system.problem.model
        self._centralized = spec.learner.name == "centralized"
        self._roster = Roster(spec, self._model.systems)
        self._watched = self._roster.watched()
        self._steps = recorded_steps(spec.horizon)
        self._coordinates = system.problem.coordinates_for(spec.learner.delta)
        self._learners = {
            tuple(overrides): self._learner(overrides) for overrides in ([], *self._roster.overrides.values())
        }
        self._actors = [[range(self._model.systems)]] if self._centralized else self._roster.actors()
        self._seats = [seat for actor in self._actors for seat in actor]
        self.last_step, self.actors = spec.horizon, len(self._actors)
        self.largest_batch = largest_batch(self._model, self._coordinates, len(self._seats))
        self._check()
        self.marks, self.warnings = self._marks(), self._warnings()

    def _learner(self, overrides: list[int]) -> tuple[type[Learner], dict[str, Any], Prior]:
        """The learner and the prior of the agents that these entries of [[agents]] name. The last one wins."""
        spec, (d, p) = self._spec, self._system.optimum.theta.shape

        def setting(name: str) -> tuple[str, Any]:
            tables = [
                ("learner", spec.learner),
                *((f"agents.{index}", spec.agents[index]) for index in overrides),
            ]
            return [(key, value) for key, table in tables if (value := getattr(table, name)) is not None][-1]

        key, name = setting("name")
        if name not in LEARNERS:
            raise InputError(f"{key}.name: there is no learner {name!r}. {suggestion(name, list(LEARNERS))}")
        if name == "centralized" and not self._centralized:
            raise InputError(f"{key}.name: a centralized learner replaces the whole team. Set it as learner.name.")
        noise = np.eye(d)
        if name != "optimal" or spec.unknown.draw == "prior":
            noise = symmetric("unknown.noise", self._system.noise, d, "like A", definite=True)
        # Options belong to the learner that they were written for, not to one that an override names.
        options_key, options = setting("options")
        if options_key == "learner" and key != "learner":
            options = {}
        prior = Prior(prior_mean(*setting("prior_mean"), d, p), prior_cov(*setting("prior_cov"), p), noise)
        return LEARNERS[name], options, prior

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
        check_footprint(spec, self._model, self._coordinates, len(self._seats), len(self._watched))
        if spec.unknown.draw == "prior":
            self._optima(range(1))

    def _marks(self) -> list[str]:
        learner = self._spec.learner
        marks = {
            "oracle support: agents test samples on the true plant": learner.support == "oracle",
            "optimal: agents are told the true plant": any(kind is Optimal for kind, *_ in self._learners.values()),
            "centralized: one learner sees every state, and is scored against its own optimum": self._centralized,
            "beacon: agent 1 sends its belief to the others": learner.beacon > 0,
        }
        return [mark for mark, applies in marks.items() if applies]

    def _warnings(self) -> list[str]:
        spec, theta = self._spec, self._system.optimum.theta
        warnings = [
            f"faults.{index}.at: step {fault.at} is past the horizon, so this fault never strikes."
            for index, fault in enumerate(spec.faults)
            if (fault.at or 1) > spec.horizon
        ]
        planner = Planner(self._coordinates.planning, theta.shape, 1, spec.learner.delta)
        learns = any(kind is not Optimal for kind, *_ in self._learners.values())
        if learns and spec.unknown.draw == "fixed" and len(planner.adopt(np.zeros(1, np.int64), theta[None])):
            warnings.append(
                f"learner.delta: the true plant's optimal closed loop is not within {spec.learner.delta}, so it "
                "lies outside the prior's support and accurate samples will be rejected. Raise delta."
            )
        return warnings

    def _optima(self, replicas: range) -> Optima:
        spec, problem = self._spec, self._system.problem
        optima = [self._system.optimum]
        if spec.unknown.draw == "prior":
            keys = derive_keys(spec.seed, replicas, "plant")
            thetas = draw_truths(self._learners[()][2], self._coordinates.planning, spec.learner.delta, keys)
            optima = [problem.optimum(theta) for theta in thetas]
        return problem.optima(optima, self._centralized)

    def _seat(self, systems: range) -> Seat:
        model, physics = self._model, self._system.problem.physics
        bounds = [max(1, systems.start), systems.stop]
        (first, stop), inputs = model.states[bounds] - model.d, slice(*(model.inputs[bounds] - model.m))
        local_gain = diagonal_block(physics.local_gain, inputs, first)
        return Seat(systems, int(stop - first), local_gain, self._coordinates.L[:, inputs].copy())

    def _faults(self, agent: int, replicas: range) -> list[Fault]:
        spec, faults = self._spec, []
        for index in self._roster.faults.get(agent, ()):
            fault = spec.faults[index]
            first = fault.at or 1
            last = fault.until or (first if fault.rate is None else spec.horizon)
            size = fault.steps if fault.kind == "delay" else fault.ulps
            keys = derive_keys(spec.seed, replicas, f"fault {index}", agent + 1)
            faults.append(Fault(fault.kind, first, last, 1.0 if fault.rate is None else fault.rate, size, keys))
        return faults

    def _agent(self, systems: range, replicas: range, keys: Words, truths: Floats) -> Callable[[], Agent]:
        spec, agent = self._spec, systems.start
        learner, options, prior = self._learners[tuple(self._roster.overrides.get(agent, ()))]
        told, oracle = learner is Optimal, spec.learner.support == "oracle"
        longest_delay = max((fault.steps for fault in spec.faults if fault.kind == "delay"), default=0)
        watched = spec.record.disagreement and any(system in systems for system in self._watched)
        knowledge = Knowledge(
            seat=self._seat(systems),
            planning=self._coordinates.planning,
            estimator=self._coordinates.dynamics,
            prior=prior,
            horizon=spec.horizon,
            keys=keys,
            sampler=spec.seeds.sampler,
            delta=1.0 if told else spec.learner.delta,
            attempts=spec.learner.attempts,
            input_memory=1 + longest_delay if spec.learner.input == "inferred" else 0,
            beacon_every=spec.learner.beacon,
            reports=spec.record.disagreement,
            snapshot_steps=frozenset(self._steps.tolist() if watched else ()),
            oracle=oracle,
            truths=truths if told or oracle else None,
            summary=self._system.problem.physics.summary if self._centralized else None,
        )
        factory, faults = (
            partial(Teammate, knowledge, partial(learner, **options)),
            self._faults(agent, replicas),
        )
        return partial(Faulty, factory, faults) if faults else factory

    def job(self, replicas: range) -> Job:
        spec, model, optima = self._spec, self._model, self._optima(replicas)
        wiring = Wiring(model.states, model.inputs, self._seats, spec.learner.input == "observed", self._centralized)
        traced = [replica - replicas.start for replica in sorted(set(spec.record.trace)) if replica in replicas]
        recording = Recording(self._steps, self._watched, traced, spec.record.disagreement)
        noise_keys, physics = derive_keys(spec.seed, replicas, "noise"), self._system.problem.physics
        plant = partial(LinearPlant, physics, optima, wiring, recording, self._system.x0, noise_keys, spec.diverge_at)
        owners = [self._roster.seed_owners[seat.start] for seat in self._seats]
        keys = {owner: derive_keys(spec.seed, replicas, "sampler", owner + 1) for owner in set(owners)}
        agents = [
            self._agent(seat, replicas, keys[owner], optima.theta)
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
        job = self.job(range(1))
        job.plant()
        roster = self._roster
        kinds = [(seat.start in roster.faults, *roster.overrides.get(seat.start, ())) for seat in self._seats]
        for factory in dict(zip(kinds, job.agents, strict=True)).values():
            factory()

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
