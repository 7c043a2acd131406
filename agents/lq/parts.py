"""Building the parts of the built-in agent, and connecting them. agent.py says what it does with them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.control_law import ControlLaw
from coseed.agents.lq.faults import apply_fault
from coseed.agents.lq.horizon import noted
from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.initial_gain import InitialGain
from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.learners.hooks import Hooks
from coseed.agents.lq.limits import Limiter
from coseed.agents.lq.logs import replay
from coseed.agents.lq.reporter import Reporter
from coseed.agents.lq.stopping_rules import Episodes
from coseed.agents.lq.sync.base import SyncPolicy
from coseed.agents.lq.sync.seed import StateSeed
from coseed.agents.lq.targets import Targets
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.faults import Fault
from coseed.runtime.sampler import Sampler


class Parts:
    """An agent's parts, for a batch of replicas. They share arrays, on which they work in place."""

    def __init__(
        self,
        config: AgentConfig,
        learner: Callable[[AgentConfig], Learner],
        sync: Callable[[Belief, bool], SyncPolicy] = SyncPolicy,
        leads: bool | None = None,
    ) -> None:
        replicas, d = len(config.keys), len(config.prior.mean)  # system 1 has d states and m inputs
        m = config.prior.mean.shape[1] - d
        estimates = len(config.planning.A) - d
        sampler = Sampler(config.keys, config.sampler)
        self.config, self.learner = config, learner(config)
        signals = (config.tracking.signals, len(config.tracking.swings)) if config.tracking else ()
        self.inbox = Inbox(replicas, d, m, config.group.states, estimates, config.input_memory, *signals)
        self.planner = Planner(config.planning, (d, d + m), replicas, config.delta, config.privileges.oracle)
        self.hooks = Hooks(self.learner, sampler, self.planner, self.inbox)  # the learner's methods, checked
        self.posterior = self.hooks.posterior
        self.episodes = Episodes(self.posterior.shrinkage, self.hooks.min_episode)

        # Beyond the paper, a plant may have set-points and limits.
        self.targets = targets = Targets(config, self.inbox, self.posterior.shrinkage) if config.tracking else None
        self.learner.attach(self.planner, targets.aim.error if targets else self.inbox.state)
        self.limiter = limiter = None if config.input_limits is None else Limiter(config.input_limits, self.planner)
        self._estimators = [self.posterior.update]  # which take each step's data in turn
        if targets:
            self._estimators.insert(0, targets.offsets.regress_out)
            self.posterior.on_change.append(targets.offsets.forget)

        # A user may have logs, which come before the belief that a restart returns to, and a safe gain.
        self.initial_gain: InitialGain | None = None
        replay(config.log, self.inbox.regression, self._estimators)
        probes, self._probing = self.learner.probes, self.hooks.probing
        if config.initial_gain is not None:
            parts = self.inbox, self.posterior, targets, self.planner.gains
            self.initial_gain = InitialGain(config, *parts, probes, self._probing)
            probes, self._probing = self.initial_gain.probes, self.initial_gain.probing
            self._estimators.insert(-1, self.initial_gain.observe)
        shaping = targets, limiter.limits if limiter else None
        self.control_law = ControlLaw(config, self.inbox, self.planner.gains, probes, sampler, *shaping)

        # The rest is outside the algorithm: staying in step, measurement, checkpoints and faults.
        seed = StateSeed(config.prior.noise, sampler, self.inbox, self.episodes) if config.seed_from_state else None
        self._estimators += [seed.observe] if seed else []
        extras = targets, limiter, self.initial_gain, seed
        kept = {name: array for part in extras if part for name, array in part.kept.items()}
        self.on_plan: Callable[[Ints, int], None] | None = None
        if config.is_led and config.tracking:  # on a network, that fills in a step, a flag, a gain and a model
            kept["proposal"] = np.zeros((replicas, 2 + d * (d + 2 * m + len(config.tracking.swings))))
        self.belief = Belief(self.posterior, self.episodes, self.planner, self.inbox, self.learner, sampler, kept)
        self.sync = sync(self.belief, 0 in config.group.systems if leads is None else leads)
        self.reporter = Reporter(self.belief, config, self.control_law, targets, limiter)

    def state(self) -> dict[str, Any] | None:
        state = self.belief.state()
        return state and state | noted(self.config)

    def restore(self, state: dict[str, Any]) -> None:
        self.belief.restore(state)
        vars(self.config).update(noted(state))

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        apply_fault(self.belief, fault, mask, step)
