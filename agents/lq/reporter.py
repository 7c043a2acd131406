"""What a built-in agent tells the recorder."""

import numpy as np

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.control_law import ControlLaw
from coseed.agents.lq.limits import Limiter
from coseed.agents.lq.targets import Targets
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, kernel
from coseed.numerics.linalg import product
from coseed.plant.lq.messages import DETECTED_AT, DRAWS, REPORTED_COLUMNS, Report, Snapshot


@kernel
def _copy_ledger(reported: Ints, ledger: Ints, draws: Ints) -> None:
    for r in range(len(reported)):
        for column in range(DRAWS):
            reported[r, column] = ledger[r, column]
        reported[r, DRAWS] = draws[r]


def _steady(targets: Targets, thetas: Floats) -> dict[str, Floats]:
    """The offset and the disturbance gain of these models, and the steady state at which the agent aims."""
    (count, d, p), aim = targets.models.shape, targets.aim
    if thetas.shape[2] == p:
        thetas = targets.offsets.completed(thetas, np.arange(count))
    return {
        "offset": thetas[:, :, p].copy(),
        "disturbance_gain": thetas[:, :, p + 1 :].copy(),
        "steady_x1": aim.steady[:, :d].copy(),
        "steady_u1": aim.steady[:, aim.state.shape[1] :][:, : p - d].copy(),
        "steady_gain": aim.targets.mT.copy(),
        "steady_model": targets.models.copy(),
    }


class Reporter:
    """Reports the ledger whenever it has changed, a snapshot at the recorded steps, and at last what was learned."""

    def __init__(
        self, belief: Belief, config: AgentConfig, law: ControlLaw, targets: Targets | None, limiter: Limiter | None
    ) -> None:
        self._targets, self._limiter, reporting = targets, limiter, config.reporting
        self._belief, self._episodes, self._law = belief, belief.episodes, law
        self._reported = np.zeros((len(config.keys), REPORTED_COLUMNS), np.int64)
        self._copy_ledger = bind(_copy_ledger, self._reported, self._episodes.ledger, law.draws)
        self._wants_ledger, self._snapshot_steps = reporting.ledger, reporting.snapshot_steps
        self._final_step, self._truths = reporting.final_step, config.privileges.truths
        self._tells_model, self._tells_detection = 0 in config.group.systems, reporting.detection
        if "drift alarms" in belief.learner.notes:
            belief.tallies |= {name: np.zeros(len(config.keys)) for name in ("alarms", "last_alarm_at")}
            belief.posterior.on_change.append(self._count_alarms)

    def _count_alarms(self, replicas: Ints) -> None:
        self._belief.tallies["alarms"][replicas] += 1
        self._belief.tallies["last_alarm_at"][replicas] = self._belief.inbox.seen_at[replicas]

    def ledger(self) -> bytes:
        """The ledger, as the recorder takes it."""
        self._copy_ledger(self._reported, self._episodes.ledger, self._law.draws)
        return self._reported.tobytes()

    def report(self, step: int) -> Report | None:
        ledger = None
        if self._wants_ledger and (self._episodes.is_unreported or self._law.is_unreported):
            ledger, self._episodes.is_unreported, self._law.is_unreported = self.ledger(), False, False
        if step == self._final_step:
            return Report(ledger, self._snapshot() if step in self._snapshot_steps else None, self._final(step))
        if step in self._snapshot_steps:
            return Report(ledger, self._snapshot())
        return Report(ledger, None) if ledger else None

    def _snapshot(self) -> Snapshot:
        planner, (count, d, _) = self._belief.planner, self._belief.planner.samples.shape
        mean, spread = self._belief.posterior.describe(np.arange(count))
        parts = planner.samples.copy(), planner.gains.copy(), mean, spread, self._belief.inbox.state[:, d:].copy()
        return Snapshot(*[part.reshape(count, -1) for part in parts])

    def _final(self, step: int) -> dict[str, Floats]:
        detected = {DETECTED_AT: self._belief.inbox.detected_at.astype(float)} if self._tells_detection else {}
        return detected | (self._learned(step) if self._tells_model else {})

    def _learned(self, step: int) -> dict[str, Floats]:
        posterior, gains = self._belief.posterior, self._belief.planner.gains.mT
        everyone = np.arange(len(gains))
        mean, spread = posterior.describe(everyone)
        (d, p), std = mean.shape[1:], posterior.deviations(everyone)
        if self._truths is not None:  # an agent that is told the plant never acts on its posterior
            mean = self._truths.at(step).take(everyone, 0, mode="clip")
            std, spread = np.zeros_like(std), np.zeros_like(spread)
        return {name: tally.copy() for name, tally in self._belief.tallies.items()} | {
            "model": mean[:, :, :p].copy(),
            "model_std": std,
            "model_cov": np.array([product(factor.T, factor) for factor in spread]),
            "gain": gains[:, : p - d].copy(),
            "correction_gain": gains[:, p - d :].copy(),
            **(_steady(self._targets, mean) if self._targets else {}),
            **({"limit_moves": self._limiter.limits.moves.copy()} if self._limiter else {}),
        }
