"""What a planner of networks offers: the optimal team's cost, and its law for any group of agents."""

from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Mask


class NetworkOptimum(NamedTuple):
    """J, each system's noise's share of it, and the cost of a controller that sees every state at once.

    `P` is that controller's cost-to-go. It is empty where it would be too large.
    """

    cost: float
    system_costs: Floats
    centralized_cost: float
    P: Floats


class TeamLaw(Protocol):
    """The optimal law, as far as a group of agents can run it, for a batch of replicas.

    The group sees each system of `graph.seen_by(group)` with its delay. Every group that works out an input from the
    same states and parameters gets the same bits. `kept` is all of its state, with a row for each replica.
    """

    kept: dict[str, NDArray[Any]]

    def adopt(self, step: int, parameters: Floats, changed: Mask) -> None:
        """Plan for these parameters from this step on. Call it before `apply`, and at most once a step.

        Both have a row for each replica, and `changed` a column for each unknown system. At step 1, all count as
        changed. A part of the law that has no solution keeps its gains, which are zero at first.
        """

    def apply(self, step: int, states: Floats, inputs: Floats) -> None:
        """Take each seen system's state, and write its input. Both are of the step that its delay allows.

        The systems stand side by side in a replica's row. A state that is NaN has not arrived, and counts as
        predicted. The columns of a system whose first step is still to come are ignored, and its input is zero.
        """


class TeamPlan(Protocol):
    """All that can be worked out of a `Network` before its parameters are known. It travels to the agents."""

    def optimum(self, parameters: Floats) -> NetworkOptimum:
        """Raises UnsolvableError, which names the systems, if some have no stabilizing law."""

    def law(self, group: range, replicas: int) -> TeamLaw: ...

    def law_bytes(self, group: range) -> tuple[int, int]:
        """The memory that `law` takes: once, and for each replica."""
