"""The lane task's road, with the car's path coloured by controller."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from coseed.analysis.results import ArmResult
from coseed.numerics.arrays import Ints
from coseed.plant.switching.lane_states import STATES, WALL
from coseed.reporting.drawing import COLORS, Chart, panels, text

_CELL_COLORS = {"road": "#e2e2e2", "grass": "#b9dfae", "stone": "#9a9a9a", "car": "#222222", "unseen": "#fafafa"}
_MOST_ROWS = 30
_PITCH = 4  # three lanes and a gap


def _draw_episodes(axes: Axes, states: Ints, controllers: Ints) -> None:
    """Episodes side by side, each driven from the bottom up."""
    episodes, rows = states.shape
    image = np.ones((rows, _PITCH * episodes - 1, 3))
    moves, colors = [], []
    for episode, left in enumerate(range(0, _PITCH * episodes, _PITCH)):
        path = [STATES[state] for state in states[episode]]
        image[:, left : left + 3] = to_rgb(_CELL_COLORS["unseen"])
        image[0, left + path[0].lane] = to_rgb(_CELL_COLORS[path[0].cell])
        for row, state in enumerate(path[:-1]):
            for move, cell in enumerate(state.ahead, -1):
                if cell != WALL:
                    image[row + 1, left + state.lane + move] = to_rgb(_CELL_COLORS[cell])
            moves.append([(left + state.lane, row), (left + path[row + 1].lane, row + 1)])
            colors.append(COLORS[controllers[episode, row] % len(COLORS)])
    axes.imshow(image, origin="lower", aspect="auto", interpolation="none")
    axes.add_collection(LineCollection(moves, colors=colors, linewidths=2.4, capstyle="round"))
    axes.set_xticks(range(1, _PITCH * episodes, _PITCH), [STATES[state].traffic for state in states[:, 0]], size=7)
    axes.set_yticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def road(arm: ArmResult, names: Sequence[str]) -> Chart:
    spans = [f"episodes {kept[0] + 1:,} to {kept[-1] + 1:,}" for kept in arm["kept_episodes"]]
    titles = [f"Early: {spans[0]}", f"Late: {spans[1]}"]
    figure, row = panels(titles, height=2.0, left=0.2, right=0.2, bottom=0.65, gap=0.4)
    for axes, states, controllers in zip(row, arm["kept_states"][0, 0], arm["kept_controllers"][0, 0], strict=True):
        _draw_episodes(axes, states[:, : _MOST_ROWS + 1], controllers)
    drivers = [
        Line2D([], [], color=color, linewidth=2.5, label=text(name, 16))
        for name, color in zip(names, COLORS, strict=False)
    ]
    cells = [Patch(facecolor=color, edgecolor="#cccccc", label=cell) for cell, color in _CELL_COLORS.items()]
    figure.legend(handles=[*drivers, *cells], loc="lower center", ncols=8)
    caption = (
        f"Episodes of the first team and replica of {arm.label}, driven from the bottom up. The path has the "
        "colour of the agent in control. Under each is the traffic at its start."
    )
    return Chart("road", "Who drives, early and late in learning", caption, figure)
