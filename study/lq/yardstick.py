"""The yardstick of an arm without an exact optimum: the team that is told the model, on the same noise."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.agent import LearningAgent
from coseed.plant.lq.messages import Answer
from coseed.plant.lq.simulator import LinearPlant
from coseed.runtime.protocols import Agent, Observation, Round
from coseed.runtime.state import Saved

YARDSTICK = "the team that is told the model"


def _less(cost: NDArray[np.generic], other: NDArray[np.generic]) -> NDArray[np.generic]:
    """A replica that has diverged is infinitely worse, whatever became of the yardstick."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(cost), np.inf, np.subtract(cost, other))


class ToldAgent(LearningAgent, Saved):
    """It has nothing to learn."""

    def receive(self, observation: Observation, now: int) -> None:
        self.inbox.take(now, observation.shared.x1, None, observation.own, observation.mask)


class WithYardstick(Saved):
    """A plant, and in the same process a twin of it, which one object that is told the model runs for all agents.

    That `team` must be `Saved`.
    """

    zero_copy = True
    saved: ClassVar = {"plant": "_plant", "twin": "_twin", "team": "_team"}

    def __init__(
        self, plant: Callable[[], LinearPlant], twin: Callable[[], LinearPlant], team: Callable[[], Agent]
    ) -> None:
        self._plant, self._twin, self._team = plant(), twin(), team()
        self.hashes = self._plant.hashes
        self.observe: Callable[[], Round | None] = self._plant.observe
        self.apply, self.review = (getattr(self._plant, name, None) for name in ("apply", "review"))  # if it is live

    def step(self, answers: Mapping[int, Answer]) -> None:
        self._plant.step(answers)
        round = self._twin.observe()
        assert round is not None
        seen = Observation(round.step, round.shared, round.own[0], round.masks[0] if round.masks else None)
        self._twin.step({0: self._team.act(seen)})

    def so_far(self, first: int) -> dict[str, NDArray[np.generic]]:
        ours = self._plant.so_far(first)
        return ours | {"regret": _less(ours["cost"], self._twin.so_far(first)["cost"])}

    def result(self) -> dict[str, NDArray[np.generic]]:
        ours, theirs = self._plant.result(), self._twin.result()
        ours |= {"yardstick_cost": theirs["cost"], "regret": _less(ours["cost"], theirs["cost"])}
        if "trace_cost" in ours:
            ours["trace_regret"] = _less(ours["trace_cost"], theirs["trace_cost"])
        return ours
