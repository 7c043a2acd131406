"""What an LQ agent remembers, and all that happens to it outside the algorithm: faults, beacons, reports."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.kernels import UNSTARTED, Belief
from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.learners.hooks import Hooks
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Mask
from coseed.plant.lq.messages import BEACON, EPISODE_START, EPISODES, LEDGER, LEDGER_COLUMNS, SNAPSHOT
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.faults import Fault, perturb
from coseed.runtime.sampler import Sampler
from coseed.runtime.state import Saved

_BELIEF_1 = "factors weights shrinkage ledger previous_length samples gains state seen_at inputs"  # version 1's tuple


class AgentState(Saved):
    saved: ClassVar = {
        "factors": "belief.factors",
        "weights": "belief.weights",
        "shrinkage": "belief.shrinkage",
        "ledger": "belief.ledger",
        "previous_length": "belief.previous_length",
        "samples": "belief.samples",
        "gains": "belief.gains",
        "state": "belief.state",
        "seen_at": "belief.seen_at",
        "inputs": "belief.inputs",
        "own": "own",
        "sampler": "sampler",
        "notes": "learner",
    }

    def __init__(self, knowledge: AgentConfig, learner: Callable[[AgentConfig], Learner]) -> None:
        self.knowledge = knowledge
        self.replicas = count = len(knowledge.keys)
        d, p = knowledge.prior.mean.shape
        self.posterior = Posterior(knowledge.prior, count)
        self.sampler = Sampler(knowledge.keys, knowledge.sampler)
        truths = knowledge.truths if knowledge.oracle else None
        self.planner = Planner(knowledge.planning, (d, p), count, knowledge.delta, truths)
        self.learner = learner(knowledge)
        self.hooks = Hooks(self.learner, self.posterior, self.sampler, self.planner)
        self.belief = Belief(
            factors=self.posterior.factors,
            weights=self.posterior.weights,
            shrinkage=np.ones(count),
            ledger=np.zeros((count, LEDGER_COLUMNS), np.int64),
            previous_length=np.full(count, UNSTARTED),
            samples=self.planner.samples,
            gains=self.planner.gains,
            state=np.zeros((count, len(knowledge.planning.A))),
            seen_at=np.zeros(count, np.int64),
            inputs=np.zeros((count, max(1, knowledge.input_memory), p - d)),
        )
        self.learner.common_state = self.belief.state
        self.own = np.zeros((count, knowledge.seat.states))
        self.report_due = False  # whether the ledger has changed since it was last reported
        self._common = (*self.belief, *self.learner.notes.values())
        self._blank = [part[0].copy() for part in self._common]
        self._leads = 0 in knowledge.seat.systems

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if version == 1:
            return state | dict(zip(_BELIEF_1.split(), state["belief"], strict=True)) | {"notes": state["learner"]}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self.own = self.own.copy()  # it may be an array that was received
        super().restore(state)

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        if fault.kind == "skip":
            self.sampler.skip(mask)
        elif fault.kind == "reseed":
            self.sampler.reseed(mask, fault.keys, step)
        elif fault.kind == "roundoff":
            perturb(self.posterior.factors, fault, mask, step)
        else:
            self._adopt(np.flatnonzero(mask), self._blank)
            self.belief.ledger[mask, EPISODE_START] = step - 1
            self.sampler.rewind(mask)
            self.own = np.where(mask[:, None], 0.0, self.own)

    def follow(self, beacon: Any, arrived: Mask | None) -> None:
        """Take over the belief that agent 1 held after the previous step."""
        if self._leads:
            return
        replicas, parts = beacon
        if arrived is not None:
            heard = arrived[replicas]
            replicas, parts = replicas[heard], [part[heard] for part in parts]
        self._adopt(replicas, parts[:-1])
        self.sampler.positions[replicas] = parts[-1]

    def _adopt(self, replicas: Any, belief: Sequence[Any]) -> None:
        tallies = self.belief.ledger[replicas, EPISODES:]  # these count what this agent did, so they stay
        for part, new in zip(self._common, belief, strict=True):
            part[replicas] = new
        self.belief.ledger[replicas, EPISODES:] = tallies
        self.report_due = True

    def report(self, step: int) -> dict[str, Any]:
        knowledge, belief = self.knowledge, self.belief
        report: dict[str, Any] = {}
        if self.report_due and knowledge.reports:
            report[LEDGER] = belief.ledger.tobytes()
        if step in knowledge.snapshot_steps:
            means, spreads = self.posterior.describe(np.arange(self.replicas))
            parts = belief.samples.copy(), belief.gains.copy(), means, spreads, belief.state[:, len(means[0]) :].copy()
            report[SNAPSHOT] = tuple([part.reshape(self.replicas, -1) for part in parts])
        if self._leads and knowledge.beacon_every and self.report_due:
            due = (belief.ledger[:, EPISODE_START] == step).nonzero()[0]
            if knowledge.beacon_every > 1:
                due = due[belief.ledger[due, EPISODES] % knowledge.beacon_every == 0]
            if len(due):
                report[BEACON] = (due, tuple(part.take(due, 0) for part in (*self._common, self.sampler.positions)))
        self.report_due = False
        return report
