"""The algorithm box of TS-MARL, for agent 1 and agent n alike. Equation numbers are the paper's.

The choice of a model is left to a `Learner`. tests/paper.py has the same box in plain NumPy, for one replica.
"""

from coseed.agents.lq.parts import Parts
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.messages import Answer, make_answer
from coseed.runtime.protocols import Observation


class LearningAgent(Parts):
    """The built-in agent, for a batch of replicas."""

    def act(self, observation: Observation) -> Answer:
        self.receive(observation, observation.step)
        return self.decide(observation.step, observation.mask)

    def receive(self, observation: Observation, now: int) -> None:
        x1, u1, peer_message = observation.shared
        if peer_message and observation.step == now:
            self.sync.incoming(peer_message, now - 1, observation.mask)
        # Observe the new states, and form the regressor Z = (x1, u1) of the step before in `inbox.regression`.
        rows = self.inbox.take(observation.step, x1, u1, observation.own, observation.mask, now)
        # Update the posterior with those rows, by (17) and (18).
        for learn in self._estimators:
            learn(rows)

    def decide(self, step: int, mask: Mask | None) -> Answer:
        # Start an episode where one of the stopping rules (19) holds.
        starting = self.episodes.start(step, mask)
        if starting is not None:
            self._plan(starting, step)
        # Apply the control law (12), and move the estimates on by (20).
        action = self.control_law.apply(step, self._probing(step))
        return make_answer((action, self.sync.outgoing(step, starting), self.reporter.report(step)))

    def _plan(self, replicas: Ints, step: int) -> None:
        # Ask the learner for a model until one lies in the support, and compute its gain by (13).
        rejected = replicas.copy()
        for attempt in range(self.config.attempts):
            rejected = self.planner.adopt(rejected, self.hooks.models(rejected, step, attempt))
            if not len(rejected):
                break
        else:
            self.episodes.note_exhausted(rejected)  # these keep their previous gain
        self._adjust(replicas, step)
        self.episodes.note_gains(replicas, self.planner.gains)

    def _adjust(self, replicas: Ints, step: int) -> None:
        """Beyond the paper, there may be a steady state to aim at, and a learner may have its own gain and episodes."""
        if self.targets:
            self.targets.retarget(replicas, self.learner.steady_batch(self.posterior, replicas, step, self.planner))
        if self.limiter:
            self.limiter.replan(replicas)
        if self.hooks.gains:
            self.planner.gains[replicas] = self.hooks.gains(replicas, step)
        if self.initial_gain and len(held := self.initial_gain.review(replicas)) and self.limiter:
            self.limiter.only_clip(held)
        if longest := self.hooks.longest_episode(step):
            self.episodes.limit(replicas, longest)
        if self.on_plan:
            self.on_plan(replicas, step)
