"""What a built-in agent tells the recorder."""

import numpy as np

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.config import Reporting
from coseed.agents.lq.limits import Limiter
from coseed.agents.lq.targets import Targets
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import product
from coseed.plant.lq.messages import Report, Snapshot


def _steady(targets: Targets, models: Floats) -> dict[str, Floats]:
    """The offset and the disturbance gain that go with these models, and the steady state at which the agent aims."""
    (count, d, p), aim = models.shape, targets.aim
    thetas = np.pad(models, ((0, 0), (0, 0), (0, targets.offsets.weights.shape[1])))
    targets.offsets.complete(thetas, np.arange(count))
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

    def __init__(self, belief: Belief, reporting: Reporting, targets: Targets | None, limiter: Limiter | None) -> None:
        self._targets, self._limiter = targets, limiter
        self._belief, self._episodes = belief, belief.episodes
        self._wants_ledger, self._snapshot_steps = reporting.ledger, reporting.snapshot_steps
        self._final_step = reporting.final_step

    def report(self, step: int) -> Report | None:
        ledger = None
        if self._wants_ledger and self._episodes.is_unreported:
            ledger, self._episodes.is_unreported = self._episodes.ledger.tobytes(), False
        if step == self._final_step:
            return Report(ledger, self._snapshot() if step in self._snapshot_steps else None, self._final())
        if step in self._snapshot_steps:
            return Report(ledger, self._snapshot())
        return Report(ledger, None) if ledger else None

    def _snapshot(self) -> Snapshot:
        planner, (count, d, _) = self._belief.planner, self._belief.planner.samples.shape
        mean, spread = self._belief.posterior.describe(np.arange(count))
        parts = planner.samples.copy(), planner.gains.copy(), mean, spread, self._belief.inbox.state[:, d:].copy()
        return Snapshot(*[part.reshape(count, -1) for part in parts])

    def _final(self) -> dict[str, Floats]:
        posterior, gains = self._belief.posterior, self._belief.planner.gains.mT
        everyone = np.arange(len(gains))
        mean, spread = posterior.describe(everyone)
        m = mean.shape[2] - mean.shape[1]
        notes, alarms = self._belief.learner.notes, {}
        if "drift alarms" in notes:
            alarms = {"alarms": notes["drift alarms"][:, 0].astype(float), "last_alarm_at": notes["last alarm"] * 1.0}
        return alarms | {
            "model": mean,
            "model_std": posterior.deviations(everyone),
            "model_cov": np.array([product(factor.T, factor) for factor in spread]),
            "gain": gains[:, :m].copy(),
            "correction_gain": gains[:, m:].copy(),
            **(_steady(self._targets, mean) if self._targets else {}),
            **({"limit_moves": self._limiter.limits.moves.copy()} if self._limiter else {}),
        }
