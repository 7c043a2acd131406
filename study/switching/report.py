"""The figures that a switching study adds to the report. They are of each arm's first team."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from coseed.analysis.results import ArmResult, Results
from coseed.numerics.arrays import Ints
from coseed.plant.switching.lane_states import STATES, WALL
from coseed.reporting.drawing import COLORS, Chart, add_legend, curve, in_column, label, panels, plain_ticks, text
from coseed.switching.results import usage

_CELL_COLORS = {"road": "#e2e2e2", "grass": "#b9dfae", "stone": "#9a9a9a", "car": "#222222", "unseen": "#fafafa"}
_MOST_ROWS = 30
_PITCH = 4  # three lanes and a gap
_WINDOWS = 25
_FEES = {"control_cost": "control cost", "switch_cost": "switch cost"}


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


def _road(arm: ArmResult) -> Chart:
    """The lane task's road, with the car's path coloured by controller."""
    spans = [f"episodes {kept[0] + 1:,} to {kept[-1] + 1:,}" for kept in arm["kept_episodes"]]
    titles = [f"Early: {spans[0]}", f"Late: {spans[1]}"]
    figure, row = panels(titles, height=2.0, left=0.2, right=0.2, bottom=0.65, gap=0.4)
    for axes, states, controllers in zip(row, arm["kept_states"][0, 0], arm["kept_controllers"][0, 0], strict=True):
        _draw_episodes(axes, states[:, : _MOST_ROWS + 1], controllers)
    drivers = [
        Line2D([], [], color=color, linewidth=2.5, label=text(name, 16))
        for name, color in zip(_names(arm), COLORS, strict=False)
    ]
    cells = [Patch(facecolor=color, edgecolor="#cccccc", label=cell) for cell, color in _CELL_COLORS.items()]
    add_legend(figure, [*drivers, *cells], [str(each.get_label()) for each in (*drivers, *cells)])
    caption = (
        f"Episodes of the first team and replica of {arm.label}, driven from the bottom up. The path has the "
        "colour of the agent in control. Under each is the traffic at its start."
    )
    return Chart("road", "Who drives, early and late in learning", caption, figure)


def _names(arm: ArmResult) -> list[str]:
    return list(filter(None, arm["agents"][0].tolist()))


def _usage_titles(arm: ArmResult) -> list[str]:
    return [f"Share of steps driven by {text(arm.summary.human.name, 24)}", "Switches in an episode"]


def _without_fees(arm: ArmResult) -> Chart:
    labels = [*(f"{text(name, 16)} alone" for name in _names(arm)), "optimal switching", "best driving"]
    figure, row = panels(["Starting without cars", "Starting in light or heavy traffic"], height=1.3, left=1.5, gap=0.4)
    for axes, costs in zip(row, arm["without_fees"], strict=True):
        colors = [*np.resize(COLORS, len(costs) - 2), "#555555", "#bbbbbb"]
        axes.bar_label(axes.barh(range(len(costs)), costs, color=colors), fmt="%.2f", padding=3)
        axes.set_yticks(range(len(costs)), labels if axes is row[0] or in_column() else [""] * len(costs))
        axes.set(xlim=(0, 1.15 * arm["without_fees"].max() or 1), xlabel="expected cost of an episode")
        axes.invert_yaxis()
    caption = "Exact costs without control and switch costs, as in the paper's Figure 1."
    return Chart("without-fees", "Each driver alone, and the best switching", caption, figure)


def _while_learning(arms: Sequence[ArmResult]) -> Chart:
    figure, row = panels(_usage_titles(arms[0]), [label(arm) for arm in arms], height=2.2)
    for arm, color in zip(arms, COLORS, strict=False):
        steps = arm["steps"]
        points = np.unique(np.searchsorted(steps, np.linspace(0, steps[-1], _WINDOWS + 1)[1:]))
        for axes, values in zip(row, usage(arm.arrays, [-1, *points]), strict=True):
            curve(axes, steps[points], values, None, color)
            axes.set_xlabel("episode")
        for axes, best in zip(row, arm.arrays.get("optimal_usage", ()), strict=False):
            axes.axhline(best, color="#555555", linestyle="--", linewidth=0.8)
    caption = "Means over the replicas and the episodes since the last point. Dashed: any exact optimum, at the end."
    return Chart("control", "Control while learning", caption, figure)


def _optimal_by_fees(arm: ArmResult) -> Chart:
    figure, row = panels(_usage_titles(arm), height=2.2)
    for axes, grid, form in zip(row, (arm["grid_share"], arm["grid_switches"]), (".0%", ".2f"), strict=True):
        axes.imshow(grid.T, origin="lower", aspect="auto", cmap="Blues", vmin=0, vmax=1.8 * grid.max() or 1)
        for (column, line), value in np.ndenumerate(grid):
            axes.text(column, line, format(value, form), ha="center", va="center", size=8)
        for axis, (key, words) in zip((axes.xaxis, axes.yaxis), _FEES.items(), strict=True):
            costs = arm[f"grid_{key}s"]
            axis.set_ticks(range(len(costs)), [f"{cost:.3g}" for cost in costs])
            axis.set_label_text(words)
    caption = f"Exact values for the optimal policy. The control cost is that of {arm.summary.human.name}."
    return Chart("optimal-by-costs", "What the two costs buy", caption, figure)


def _sets_a_fee(arms: Sequence[ArmResult], key: str) -> bool:
    """Whether two arms that differ in this swept key alone differ in what the human costs."""
    fees = {(arm.variant, repr(arm.sweep | {key: ""}), *map(arm.summary.human.get, _FEES)) for arm in arms}
    return len(fees) > len({each[:2] for each in fees})


def _learned_by_fees(arms: Sequence[ArmResult], across: str) -> Chart:
    """A line for each set of arms that differ in the cost `across` alone."""
    (other,) = set(_FEES) - {across}
    fee_keys = [key for key in arms[0].sweep if _sets_a_fee(arms, key)]
    lines: dict[str, list[dict[str, float]]] = {}
    for arm in arms:
        human, rest = arm.summary.human, [f"{key}={value}" for key, value in arm.sweep.items() if key not in fee_keys]
        variant = [arm.variant] * (bool(arm.sweep) and arm.variant != "default")
        lines.setdefault(", ".join([*variant, *rest, f"{_FEES[other]} {human[other]:g}"]), []).append(human)
    shown = list(lines)[: len(COLORS)]
    figure, row = panels(_usage_titles(arms[0]), [text(name) for name in shown], height=2.2)
    for axes, measure in zip(row, ("share", "switches"), strict=True):
        for name, color in zip(shown, COLORS, strict=False):
            points = sorted((point[across], point[measure]) for point in lines[name])
            axes.plot(*np.transpose(points), "o-", color=color)
        axes.set_xlabel(_FEES[across])
        axes.grid(True)
        plain_ticks(axes.xaxis)
    caption = "Measured over the last tenth of the episodes."
    if len(shown) < len(lines):
        caption += f" The first {len(shown)} lines of {len(lines)}."
    return Chart(f"learned-by-{across.replace('_', '-')}", f"What was learned, by {_FEES[across]}", caption, figure)


def figures(results: Results, arms: Sequence[ArmResult]) -> Iterator[Chart]:
    switching = [arm for arm in arms if arm.spec.learner.name != "alone"] or arms
    first = switching[0]
    if "without_fees" in first:
        yield _without_fees(first)
    if first.spec.environment.name == "lane":
        yield _road(first)
    yield _while_learning(arms)
    if "grid_share" in first:
        yield _optimal_by_fees(first)
    for key in _FEES:
        if len({arm.summary.human[key] for arm in results}) > 1:
            yield _learned_by_fees(results.arms, key)
