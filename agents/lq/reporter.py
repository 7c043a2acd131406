"""What a built-in agent tells the recorder."""

import numpy as np

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.config import Reporting
from coseed.plant.lq.messages import Report, Snapshot


class Reporter:
    """Reports the ledger whenever it has changed, and a snapshot at the recorded steps."""

    def __init__(self, belief: Belief, reporting: Reporting) -> None:
        self._belief, self._episodes = belief, belief.episodes
        self._wants_ledger, self._snapshot_steps = reporting.ledger, reporting.snapshot_steps

    def report(self, step: int) -> Report | None:
        ledger = None
        if self._wants_ledger and self._episodes.is_unreported:
            ledger, self._episodes.is_unreported = self._episodes.ledger.tobytes(), False
        if step in self._snapshot_steps:
            return Report(ledger, self._snapshot())
        return Report(ledger, None) if ledger else None

    def _snapshot(self) -> Snapshot:
        planner, (count, d, _) = self._belief.planner, self._belief.planner.samples.shape
        mean, spread = self._belief.posterior.describe(np.arange(count))
        parts = planner.samples.copy(), planner.gains.copy(), mean, spread, self._belief.inbox.state[:, d:].copy()
        return Snapshot(*[part.reshape(count, -1) for part in parts])
