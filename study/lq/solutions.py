"""The keys of what `coseed solve` says about an LQ study."""

from typing import Any, Literal

from coseed.analysis.results import Solution


class LinearSolution(Solution):
    """The optimal decentralized controller of an LQ study. Gains are lists of rows, for u = Kx.

    Attributes
    ----------
    auxiliary_cost, known_costs
        The parts of `optimal_cost`: what system 1's noise costs, and what each known system's own noise costs.
    steady_cost
        The third part: what the best steady state costs. Without set-points, offsets and disturbances it is zero.
    steady_x1, steady_u1
        System 1's state and input in that steady state, at step 1 and within agent 1's limits. The gains act on the
        distance from it.
    centralized_cost
        The optimal cost if all states were shared.
    closed_loop_radius
        The spectral radius of the optimal closed loop, less the modes that a reduction leaves out.
    path
        "reduced" if the known systems were reduced to the few combinations of states that matter, or else "dense".
    planning_states
        The number of states in the Riccati equation that agents solve.
    K11
        The corner of `K` from system 1's state to its input.
    K
        The gain on the common estimate of the whole state, which is (13) of the paper. It is None above 500 states.
    K_local
        The block-diagonal gain of the known systems on what that estimate misses, which is (14). It is None if `K` is.
    """

    auxiliary_cost: float
    known_costs: list[float]
    steady_cost: float
    steady_x1: list[float]
    steady_u1: list[float]
    centralized_cost: float | None
    closed_loop_radius: float
    path: Literal["dense", "reduced"]
    planning_states: int
    K11: list[list[float]]
    K: list[list[float]] | None
    K_local: list[list[float]] | None


class NetworkSolution(Solution):
    """The optimal decentralized controller of a network. Gains are lists of rows, for u = Kx.

    Attributes
    ----------
    centralized_cost
        The optimal cost if all states were shared at once.
    missing_links_cost
        The optimal cost less the centralized one. It ignores limits and changes of the signals, so it is given even
        where those two costs are not.
    steady_cost
        What the best steady state costs. Without set-points, offsets and disturbances it is zero.
    system_costs
        What each system's noise costs. With `steady_cost` they add up to `optimal_cost`.
    steady_x, steady_u
        The whole best steady state at step 1, if there are set-points, offsets or disturbances. It ignores limits.
    links
        The links in use, as source, target and delay.
    gains
        For the noise of each system (`noise_of`) and each `age`, the `systems` whose agents have seen it, and their
        gain `K` on the part of their states that is due to it. The last age stands for all greater ones. It is None
        above 40 states.
    """

    centralized_cost: float | None
    missing_links_cost: float | None
    steady_cost: float
    system_costs: list[float]
    steady_x: list[float] | None
    steady_u: list[float] | None
    links: list[list[int]]
    gains: list[dict[str, Any]] | None
