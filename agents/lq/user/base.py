"""The classes that a user's own agent derives from. docs/own-agent.md is the guide."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coseed.agents.lq.user.briefing import Briefing


class PlainAgent:
    """One agent in one replica. It is built as `MyAgent(briefing, **options)`, and steps count from 1.

    An attribute `gain`, an array that all agents should agree on, has their disagreement measured.
    """

    def __init__(self, briefing: "Briefing") -> None:
        self.briefing = briefing

    def learn(self, step: int, x1: Any, u1: Any, next_x1: Any) -> None:
        """System 1 moved from `x1` under `u1` at `step`. `u1` is None under `input = "inferred"`."""

    def act(self, step: int, x1: Any, x: Any) -> Any:
        """This agent's input, from system 1's state and its own system's. For agent 1 the two are equal."""
        raise NotImplementedError


class BatchedAgent:
    """A `PlainAgent` for `briefing.replicas` replicas at once: every array has a row for each.

    To suffer the `restart` fault it needs a method `restart(mask)`, which makes those rows forget everything.
    """

    def __init__(self, briefing: "Briefing") -> None:
        self.briefing = briefing

    def learn(self, step: int, x1: Any, u1: Any, next_x1: Any, mask: Any) -> None:
        """Only the rows in `mask` hold a move of system 1. The others are zero."""

    def act(self, step: int, x1: Any, x: Any) -> Any:
        """The rows of diverged replicas repeat their last state, and their inputs are ignored."""
        raise NotImplementedError
