"""The lane-driving task: three lanes of road, grass, stones and cars, with a noisy and a machine driver.

The paper omits most constants. These are from the authors' 2021 code, except two that were fitted to the costs that
they recorded: the chance of 0.01 that the traffic changes, and the machine's policy.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.plant.switching.exact import direct_control
from coseed.plant.switching.lane_states import ACTIONS, CELL_COSTS, CELLS, STATES, TRAFFIC, VIEWS, WALL, LaneState
from coseed.plant.switching.model import Environment, Indices, Transitions

_CELL_CHANCES = {
    "no-car": {"road": 0.7, "grass": 0.2, "stone": 0.1, "car": 0.0, WALL: 1.0},
    "light": {"road": 0.6, "grass": 0.2, "stone": 0.1, "car": 0.1, WALL: 1.0},
    "heavy": {"road": 0.5, "grass": 0.2, "stone": 0.1, "car": 0.2, WALL: 1.0},
}
_TRAFFIC_CHAIN = ((0.99, 0.01, 0.0), (0.01, 0.98, 0.01), (0.0, 0.01, 0.99))
_LAWS = tuple(product(TRAFFIC, CELLS, range(3)))  # the traffic, cell and lane that a move ends in
_MACHINE_FORESIGHT = 10
_DECIMALS = 13  # drops the bits in which one CPU's erfc differs from another's


def _law(state: LaneState, action: int) -> int:
    move = 1 if state.ahead[action] == WALL else action
    return _LAWS.index((state.traffic, state.ahead[move], state.lane + move - 1))


@cache
def _law_table() -> Floats:
    """The chance of each state (axis 1) under each law (axis 0)."""
    table = np.zeros((len(_LAWS), len(STATES)))
    for number, state in enumerate(STATES):
        view = math.prod(_CELL_CHANCES[state.traffic][cell] for cell in state.ahead)
        for traffic, chain in zip(TRAFFIC, _TRAFFIC_CHAIN, strict=True):
            table[_LAWS.index((traffic, state.cell, state.lane)), number] = chain[TRAFFIC.index(state.traffic)] * view
    return table


@cache
def environment(horizon: int = 10, start_traffic: tuple[str, ...] = TRAFFIC) -> Environment:
    """The lane task. Episodes start on road in the middle lane, with traffic uniform over `start_traffic`."""
    table = _law_table()
    successors, laws = np.nonzero(table.T)
    starts = [table[_LAWS.index((traffic, "road", 1))] for traffic in start_traffic]
    return Environment(
        costs=np.array([[CELL_COSTS[state.cell]] * len(ACTIONS) for state in STATES]),
        law_of=np.array([[_law(state, action) for action in range(3)] for state in STATES], np.int32),
        transitions=Transitions(laws.astype(np.int32), successors.astype(np.int32), table[laws, successors]),
        start=np.mean(starts, axis=0),
        terminal=np.zeros(len(STATES), np.bool_),
        horizon=horizon,
    )


def _chance_of_lowest(gaps: Sequence[float]) -> float:
    """P(z < z_j + gap_j for every j), for independent standard normals.

    The integrand is smooth and dies off like a Gaussian, so the trapezoid rule is exact to rounding.
    """
    width = 0.25
    heights = (
        math.exp(-z * z / 2) * math.prod(math.erfc((z - gap) / math.sqrt(2)) / 2 for gap in gaps)
        for z in (width * node for node in range(-36, 37))
    )
    return round(math.fsum(heights) * width / math.sqrt(2 * math.pi), _DECIMALS)


def _noisy_choice(ahead: tuple[str, ...], sigma: float) -> Floats:
    costs = {action: CELL_COSTS[cell] for action, cell in enumerate(ahead) if cell != WALL}
    chances = np.zeros(len(ACTIONS))
    for action, cost in costs.items():
        gaps = [rival - cost for other, rival in costs.items() if other != action]
        chances[action] = _chance_of_lowest([gap / sigma for gap in gaps]) if sigma else min(gaps) >= 0
    return chances / math.fsum(chances)


def noisy_driver(sigma: float) -> Floats:
    """p(a | s) of a driver who adds N(0, sigma^2) to the cost of each cell ahead, and takes the lowest."""
    return np.array([_noisy_choice(ahead, sigma) for ahead in VIEWS])[noisy_views()]


def noisy_views() -> Indices:
    """Each state's label for a noisy driver, who sees only the cells ahead."""
    return np.arange(len(STATES), dtype=np.int32) % len(VIEWS)


@cache
def machine_driver() -> Floats:
    """p(a | s) of a driver who is optimal over ten steps, but steers at random in heavy traffic."""
    road = environment(_MACHINE_FORESIGHT - 1)
    driving = direct_control(road)
    onward = (_law_table() * driving.values(driving.optimal_policy())).sum(axis=1)[road.law_of]
    best = onward <= onward.min(axis=1, keepdims=True) + 1e-9
    best[[state.traffic == "heavy" for state in STATES]] = True
    return np.asarray(best / best.sum(axis=1, keepdims=True))


def machine_views() -> Indices:
    """Each state's label for the machine, which sees only the traffic and the cells ahead."""
    traffic = np.array([TRAFFIC.index(state.traffic) for state in STATES], np.int32)
    return traffic * len(VIEWS) + noisy_views()
