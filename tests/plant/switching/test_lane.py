import numpy as np
import pytest

from coseed.plant.switching import lane
from coseed.plant.switching.exact import SwitchingMDP, direct_control
from coseed.plant.switching.lane_states import CELL_COSTS, state_number
from tests.switching_problems import dense_laws, lane_team


def costs(environment, team):
    """The machine alone, the human alone, optimal switching and the best driving."""
    problem, driving = SwitchingMDP(environment, team), direct_control(environment)
    policies = (problem.alone(0), problem.alone(1), problem.optimal_policy())
    return [*map(problem.cost, policies), driving.cost(driving.optimal_policy())]


# The expected costs come from an independent implementation, checked against the authors' code.
@pytest.mark.parametrize(
    ("sigma", "control", "switch", "human", "optimal"),
    [
        (2, 0, 0, 5.04460989, 3.50867534),
        (2, 0.2, 0.1, 7.14460989, 4.14058275),
        (0, 0.2, 0.1, 5.35914284, 3.57397062),
        (1, 0.5, 0.5, 9.21257095, 4.85607725),
    ],
)
def test_exact_costs(sigma, control, switch, human, optimal):
    found = costs(lane.environment(), lane_team(sigma, control, switch))
    assert found == pytest.approx([9.40556881, human, optimal, 2.66024198], abs=1e-8)


@pytest.mark.parametrize(
    ("traffic", "expected"),
    [
        (("no-car",), [0.9087, 3.1020, 0.8867, 0.8837]),
        (("light", "heavy"), [13.6540, 6.0159, 4.8197, 3.5485]),
    ],
)
def test_costs_of_figure_1(traffic, expected):
    assert costs(lane.environment(10, traffic), lane_team(2, 0, 0)) == pytest.approx(expected, abs=5e-5)


def test_there_are_36_distinct_laws():
    laws = dense_laws(lane.environment()).reshape(-1, 1152)
    assert len({law.tobytes() for law in laws}) == 36
    assert np.count_nonzero(laws, axis=1).max() == 3**3 + 2 * 4**3  # a no-car row has three kinds of cell
    np.testing.assert_allclose(laws.sum(axis=1), 1, atol=1e-14)


def test_steering_into_a_wall_goes_straight():
    left, straight, right = lane.environment().law_of[state_number("light", "road", ["wall", "car", "car"])]
    assert left == straight != right


@pytest.mark.parametrize("ahead", [("grass", "road", "stone"), ("wall", "stone", "grass")])
def test_the_noisy_driver_matches_a_simulation_of_its_noise(ahead):
    seen = np.array([CELL_COSTS.get(cell, np.inf) for cell in ahead])
    choices = (seen + 3 * np.random.default_rng(0).normal(size=(400_000, 3))).argmin(axis=1)
    chances = lane.noisy_driver(3)[state_number("heavy", "car", ahead)]
    np.testing.assert_allclose(chances, np.bincount(choices) / len(choices), atol=0.003)


def test_without_noise_ties_are_shared():
    state = state_number("light", "road", ["road", "car", "road"])
    assert lane.noisy_driver(0)[state].tolist() == [0.5, 0, 0.5]


def test_a_state_that_does_not_exist_is_named():
    with pytest.raises(ValueError, match="no state"):
        state_number("light", "road", ["road", "wall", "road"])
