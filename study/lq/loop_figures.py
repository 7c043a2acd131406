"""The figures of the closed loop: its states and inputs over time, and its poles."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from coseed.analysis.results import ArmResult
from coseed.lq.export.team import has_law, poles
from coseed.lq.names import names_of
from coseed.numerics.arrays import Floats
from coseed.plant.lq.course import OPENING
from coseed.reporting.drawing import COLORS, Chart, in_column, label, panels, rows_of_panels, text

_SETPOINT: Any = {"color": "#111111", "linestyle": (0, (4, 2)), "linewidth": 0.9, "zorder": 3}
_LIMIT: Any = {"color": "#111111", "linestyle": (0, (1, 1.5)), "linewidth": 1.1, "zorder": 3}
_MOST_REPLICAS, _MOST_WORK = 100, 3e8  # of an arm whose poles are found; the work is the cube of their number
Colored = list[tuple[ArmResult, str]]


def _quantities(arm: ArmResult) -> list[str]:
    return [names_of(arm, system)[is_input][index] for system, is_input, index in arm["course_of"].tolist()]


def _setpoint(arm: ArmResult, row: int) -> Floats:
    """The set-point of a followed state in each span, or nothing."""
    is_given = "course_setpoint" in arm and not np.isnan(arm["course_setpoint"][row, 0])
    return arm["course_setpoint"][row] if is_given else np.empty(0)


def _limits(arm: ArmResult, row: int) -> list[float]:
    system, is_input, index = arm["course_of"][row]
    if not is_input or "input_limits" not in arm:
        return []
    return list(filter(np.isfinite, arm["input_limits"][:, arm["system_inputs"][: system - 1].sum() + index]))


def _draw_course(axes: Axes, arm: ArmResult, row: int, spans: slice, seconds: float, color: str) -> None:
    """A state holds at an instant, and an input until the next step. Step 1 begins at 0 s."""
    ends = arm["course_steps"]
    steps = np.array([(ends + np.append(0, ends[:-1]) + 1) / 2, ends])[:, spans]
    times, end_times = steps if np.isnan(seconds) else (steps - 1) * seconds
    if len(setpoint := _setpoint(arm, row)):
        axes.plot(end_times, setpoint[spans], drawstyle="steps-post", **_SETPOINT)
    for limit in _limits(arm, row):
        axes.plot(end_times, np.full(len(end_times), limit), **_LIMIT)
    least, mean, most = (arm[f"course_{name}"][row, spans] for name in ("min", "mean", "max"))
    is_held = arm["course_of"][row, 1] and not spans.start
    axes.plot(times, mean, color=color, linewidth=1, drawstyle="steps-post" if is_held else "default")
    if np.isfinite(mean).sum() == 1:
        axes.plot(times, mean, ".", color=color)
    if (least < most).any():
        axes.fill_between(times, least, most, color=color, alpha=0.2, linewidth=0)


def _courses(colored: Colored) -> Chart:
    names = _quantities(colored[0][0])
    shown = [(arm, color) for arm, color in colored if _quantities(arm) == names]
    periods = np.array([arm["step_seconds"] for arm, _ in shown])
    seconds = periods * (np.nan if np.isnan(periods).any() else 1)
    parts = {f"The first {OPENING} steps": slice(OPENING), "The rest": slice(OPENING, None)}
    if max(len(arm["course_steps"]) for arm, _ in shown) <= OPENING:
        parts = {"": slice(OPENING)}
    legend = [(Line2D([], [], color=color, linewidth=2.5), label(arm)) for arm, color in shown]
    for name, find, look in (("set-point", _setpoint, _SETPOINT), ("limit", _limits, _LIMIT)):
        if any(len(find(arm, row)) for arm, _ in shown for row in range(len(names))):
            legend.append((Line2D([], [], **look), name))
    figure, grid = rows_of_panels([text(name) for name in names], list(parts), legend)
    for row, pair in enumerate(grid):
        for axes, spans in zip(pair, parts.values(), strict=True):
            for (arm, color), period in zip(shown[::-1], seconds[::-1], strict=True):  # the first arm on top
                _draw_course(axes, arm, row, spans, period, color)
    for axes in grid[-1]:
        axes.set_xlabel("step" if np.isnan(seconds[0]) else "time, s")
        if in_column():  # there is room for two ticks only
            axes.set_xlim(left=0)
    caption = (
        "Replica 0, in each panel's own scale. Later steps are shown as the mean of a span, in a band from its least "
        "value to its largest."
    )
    first = shown[0][0]
    if len(names) < (total := first["system_states"].sum() + first["system_inputs"].sum()):
        caption += f" These are {len(names)} of the plant's {total:,} states and inputs; record.trace keeps all."
    if any(arm["diverged_at"][0] for arm, _ in shown):
        caption += " A curve ends where the replica diverged."
    if len(shown) < len(colored):
        caption += " Arms with other states or inputs are left out."
    return Chart("states", "States and inputs", caption, figure)


def _plant(arm: ArmResult, replica: int) -> Floats:
    """System 1's [A B] at the last step, or its model where the truth is no matrix."""
    return arm["last_theta"] if "last_theta" in arm else arm["theta" if "theta" in arm else "model"][replica]


def _replicas(arm: ArmResult) -> list[int]:
    most = min(_MOST_REPLICAS, max(1, int(_MOST_WORK / arm["gain"].shape[2] ** 3)))
    return list(map(int, np.flatnonzero(arm["diverged_at"] == 0)[:most]))


def _poles(colored: Colored) -> Chart:
    learned = [arm for arm, _ in colored if "theta" not in arm]
    where = "the learned model" if len(learned) == len(colored) else "the true plant"
    names = [
        label(arm) + " (on its model)" * (0 < len(learned) < len(colored) and arm in learned) for arm, _ in colored
    ]
    figure, (plane, radii) = panels([f"Poles on {where}", "The slowest pole of each replica"], names)
    for line, (_, color) in zip(figure.legends[0].get_lines(), colored, strict=True):
        line.set_color(color)
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 200))
    plane.plot(circle.real, circle.imag, color="#777777", linewidth=0.8)
    for place, (arm, color) in enumerate(colored):
        found = np.array([poles(arm, replica, _plant(arm, replica)) for replica in _replicas(arm)])
        plane.plot(found.real.ravel(), found.imag.ravel(), "x", color=color, markersize=4, alpha=0.6)
        slowest = np.sort(abs(found).max(axis=1))
        radii.plot(place + np.linspace(-0.3, 0.3, len(slowest) + 2)[1:-1], slowest, ".", color=color)
    plane.set(xlabel="real part", ylabel="imaginary part")
    plane.set_aspect("equal", "datalim")
    radii.axhline(1, color="#777777", linewidth=0.8)
    radii.set(xticks=[], xlim=(-0.5, len(colored) - 0.5), xlabel="replicas, by arm and in order", ylabel="modulus")
    for axes in (plane, radii):
        axes.grid(True)
    caption = (
        f"Agent 1's last gain, closed around {where} as it is at the last step. The loop is stable inside the circle, "
        "as long as no input is at a limit."
    )
    if any(len(arm["system_states"]) > 1 for arm, _ in colored):
        caption += " The known systems' own regulators add poles that are not learned, and not shown."
    if any(len(_replicas(arm)) < arm.summary.replicas for arm, _ in colored):
        caption += f" It shows an arm's first replicas that did not diverge, up to {_MOST_REPLICAS}."
    return Chart("poles", "The closed loop's poles", caption, figure)


def loop_figures(arms: Sequence[ArmResult]) -> Iterator[Chart]:
    colored = list(zip(arms, COLORS, strict=False))
    if followed := [(arm, color) for arm, color in colored if "course_mean" in arm]:
        yield _courses(followed)
    if closed := [(arm, color) for arm, color in colored if has_law(arm) and _replicas(arm)]:
        yield _poles(closed)
