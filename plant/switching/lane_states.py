"""The lane task's states: the traffic of the row ahead, the occupied cell, and the three cells ahead."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

TRAFFIC = ("no-car", "light", "heavy")
CELLS = ("road", "grass", "stone", "car")
ACTIONS = ("left", "straight", "right")
WALL = "wall"
CELL_COSTS = {"road": 0.0, "grass": 2.0, "stone": 4.0, "car": 10.0}
VIEWS = (*product([WALL], CELLS, CELLS), *product(CELLS, repeat=3), *product(CELLS, CELLS, [WALL]))


class LaneState(NamedTuple):
    """A state of the lane task. `STATES` lists them by number.

    Attributes
    ----------
    traffic
        The traffic in the row ahead, one of `TRAFFIC`.
    cell
        What the vehicle stands on, one of `CELLS`.
    ahead
        The cells ahead to the left, straight on and to the right. Beyond the road's edge is `WALL`.
    """

    traffic: str
    cell: str
    ahead: tuple[str, ...]

    @property
    def lane(self) -> int:
        """The vehicle's lane, from 0 on the left to 2 on the right."""
        return 0 if self.ahead[0] == WALL else 2 if self.ahead[2] == WALL else 1


STATES = tuple(LaneState(*parts) for parts in product(TRAFFIC, CELLS, VIEWS))
_NUMBERS = {state: number for number, state in enumerate(STATES)}


def state_number(traffic: str, cell: str, ahead: Sequence[str]) -> int:
    """The number of a state of the lane task, such as `state_number("heavy", "road", ["wall", "car", "grass"])`.

    Parameters
    ----------
    traffic, cell, ahead
        As in `LaneState`.
    """
    try:
        return _NUMBERS[LaneState(traffic, cell, tuple(ahead))]
    except KeyError:
        raise ValueError(
            f"the lane task has no state {(traffic, cell, ahead)}. Traffic is one of {TRAFFIC}, cells are "
            f'of {CELLS}, and one side of the three cells ahead may be "{WALL}".'
        ) from None
