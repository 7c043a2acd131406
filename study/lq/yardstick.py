"""The yardstick of an arm without an exact optimum: the team that is told the model, on the same noise."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.belief import Belief
from coseed.plant.lq.messages import Answer
from coseed.plant.lq.simulator import LinearPlant
from coseed.runtime.protocols import Round
from coseed.runtime.state import Saved

YARDSTICK = "the team that is told the model"


def _less(cost: NDArray[np.generic], other: NDArray[np.generic]) -> NDArray[np.generic]:
    """A replica that has diverged is infinitely worse, whatever became of the yardstick."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(cost), np.inf, np.subtract(cost, other))


class WithYardstick(Saved):
    """A plant, and in the same process a twin of it, which one object that is told the model runs for all agents."""

    zero_copy = True
    saved: ClassVar = {"plant": "_plant", "twin": "_twin", "team": "_belief"}

    def __init__(
        self, plant: Callable[[], LinearPlant], twin: Callable[[], LinearPlant], team: Callable[[], LearningAgent]
    ) -> None:
        self._plant, self._twin, self._team = plant(), twin(), team()
        self.hashes = self._plant.hashes
        self._belief: Belief = self._team.belief
        self.observe: Callable[[], Round | None] = self._plant.observe

    def step(self, answers: Mapping[int, Answer]) -> None:
        self._plant.step(answers)
        round = self._twin.observe()
        assert round is not None
        mask = round.masks[0] if round.masks else None
        self._team.inbox.take(round.step, round.shared.x1, None, round.own[0], mask)  # it has nothing to learn
        self._twin.step({0: self._team.decide(round.step, mask)})

    def result(self) -> dict[str, NDArray[np.generic]]:
        ours, theirs = self._plant.result(), self._twin.result()
        ours |= {"yardstick_cost": theirs["cost"], "regret": _less(ours["cost"], theirs["cost"])}
        if "trace_cost" in ours:
            ours["trace_regret"] = _less(ours["trace_cost"], theirs["trace_cost"])
        return ours
