"""Figures that show every arm: a list of intervals, a sweep's lines, and its heat maps."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize, SymLogNorm

from coseed.analysis.results import ArmResult, Results, shared_by
from coseed.formatting import Swept, number, settings, short_keys, short_value
from coseed.reporting import drawing
from coseed.reporting.drawing import COLORS, Chart, folded, label, on_yardstick, panels, text, widest, without_round_off

_MOST_LISTED = 60
_MOST_TICKS = 25
_MOST_NUMBERED_CELLS = 150
_VARIANT = ""  # stands for [arms] among the swept keys
_INTERVALS = "With 95% intervals, which need six replicas."
_NORMS: dict[str, Callable[..., Normalize]] = {"linear": Normalize, "log": LogNorm, "symlog": SymLogNorm}
Place = tuple[Swept, ...]


def final_median(arm: ArmResult, measure: str) -> list[float]:
    """The median of a measure, and the ends of its interval."""
    cost = arm.summary[measure]
    values = [cost.median, *(cost.median_ci95 or [cost.median] * 2)]
    return list(without_round_off(arm, [math.inf if value is None else value for value in values]))


def _title(results: Results, measure: str) -> str:
    return f"Median {results.family.measures[measure]} at the last {results.unit}"


def _dimensions(results: Results) -> list[str]:
    keys = [_VARIANT, *results.arms[0].sweep]
    return [key for key in keys if len(_places(results, [key])) > 1]


def _place(arm: ArmResult, keys: Sequence[str]) -> Place:
    return tuple(arm.sweep[key] if key else arm.variant for key in keys)


def _places(results: Results, keys: Sequence[str]) -> dict[Place, int]:
    return {place: index for index, place in enumerate(dict.fromkeys(_place(arm, keys) for arm in results))}


def _labels(results: Results, keys: Sequence[str], *, bare: bool = False) -> list[str]:
    """A label for each place along these dimensions. `bare` leaves the keys out, for an axis that names them."""
    labels = {}
    for arm in results:
        named = dict(zip(arm.sweep, settings(arm.sweep), strict=True)) | {_VARIANT: arm.variant}
        parts = map(short_value, _place(arm, keys)) if bare else (named[key] for key in keys)
        labels[_place(arm, keys)] = text((", " if bare else " ").join(parts), 36)
    return list(labels.values())


def _name_ticks(axis: Axis, labels: Sequence[str], keys: Sequence[str], most: int) -> None:
    every = math.ceil(len(labels) / most)
    axis.set_ticks(range(0, len(labels), every), labels[::every])
    axis.set_label_text(folded(text(", ".join(key or "arm" for key in keys), 70), 30) if any(keys) else "")


def _fitting(labels: Sequence[str], width: float) -> int:
    return max(2, min(_MOST_TICKS, int(width / (0.06 + widest(labels)))))


def _listing(results: Results, measure: str) -> Chart:
    arms = sorted(results, key=lambda arm: arm.summary.apart)
    diverged = [results.family.diverged(arm.summary) for arm in arms]
    labels = [label(arm) + f", {count} diverged" * (count > 0) for arm, count in zip(arms, diverged, strict=True)]
    labels = [folded(each, 24) for each in labels]
    left, lines = 0.3 + widest(labels), max(each.count("\n") for each in labels)
    title, note = _title(results, measure), on_yardstick(arms, [measure])
    figure, (axes,) = panels(
        [title], height=(0.2 + 0.1 * lines) * len(arms) + 0.2, left=min(left, 5), bottom=0.35, note=note
    )
    medians, lows, highs = np.array([final_median(arm, measure) for arm in arms]).T
    rows = np.arange(len(arms))
    axes.plot(medians, rows, "o", markersize=4.5)
    axes.hlines(rows, lows, np.where(np.isinf(highs), medians, highs))
    unbounded = rows[np.isinf(highs)]
    axes.plot(np.ones(len(unbounded)), unbounded, ">", transform=axes.get_yaxis_transform(), clip_on=False)
    drawing.fit_scale(axes, "x", [medians, highs], 10)
    axes.set_yticks(rows, labels)
    axes.set_ylim(len(arms) - 0.4, -0.6)
    axes.grid(True)
    caption = _INTERVALS + " An arrow stands for an infinite end." * bool(len(unbounded))
    return Chart("arms", "All arms", caption, figure)


def _lines(results: Results, measure: str, key: str, others: Sequence[str]) -> Chart:
    """The medians along one swept key, with a line for each place in the other dimensions."""
    places, lines = _places(results, [key]), _places(results, others)
    values = np.full((len(lines), len(places), 3), np.nan)
    for arm in results:
        values[lines[_place(arm, others)], places[_place(arm, [key])]] = final_median(arm, measure)
    values[np.isinf(values)] = np.nan
    numeric = all(type(value) in (int, float) for (value,) in places)
    x = np.array([value for (value,) in places], float) if numeric else np.arange(len(places))
    legend = _labels(results, others) if others else ()
    figure, (axes,) = panels([_title(results, measure)], legend, note=on_yardstick(results.arms, [measure]))
    order = np.argsort(x)
    for (median, low, high), color in zip(values[:, order].transpose(0, 2, 1), COLORS, strict=False):
        axes.plot(x[order], median, "o-" if numeric else "o:", color=color, markersize=4 if len(x) < 40 else 0)
        axes.vlines(x[order], low, high, color=color, alpha=0.5 if len(x) < 40 else 0.2)
    if not numeric:
        labels = _labels(results, [key], bare=True)
        _name_ticks(axes.xaxis, labels, [key], _fitting(labels, drawing.width() - 1))
    elif np.median(abs(x)) < abs(x).max() / 3:
        drawing.fit_scale(axes, "x", x)
    drawing.fit_scale(axes, "y", values, 10)
    axes.set_xlabel(text(key))
    axes.grid(True)
    caption = f"{_INTERVALS} An infinite median leaves a gap."
    return Chart("sweep", f"Along {short_keys([key])[0]}", caption, figure)


def heat_map(
    results: Results, name: str, title: str, value: Callable[[ArmResult], float], note: str = ""
) -> Iterator[Chart]:
    """A value of every arm, if the study has two dimensions or more. They are dealt to rows and columns evenly."""
    keys = _dimensions(results)
    if len(keys) < 2:
        return
    cuts = [(keys[:cut], keys[cut:]) for cut in range(1, len(keys))]
    down, across = min(cuts, key=lambda cut: len(_places(results, cut[0])) + 1.1 * len(_places(results, cut[1])))
    rows, columns = _places(results, down), _places(results, across)
    values = np.full((len(rows), len(columns)), np.nan)
    for arm in results:
        values[rows[_place(arm, down)], columns[_place(arm, across)]] = value(arm)
    row_labels = [folded(each, 18) for each in _labels(results, down, bare=True)]
    column_labels = [each.replace(", ", "\n") for each in _labels(results, across, bare=True)]
    left, height = 0.55 + widest(row_labels), min(5.0, max(1.2, 0.32 * len(rows)))
    figure, (axes,) = panels([title], height=height, left=left, right=1.0, bottom=0.4 + 0.15 * len(across), note=note)
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = finite.min(), finite.max()
    kind, options = drawing.scale_for(finite, 10)
    norm = _NORMS[kind](vmin=low, vmax=high if high > low else low + 1, **options)
    colors = colormaps["YlGnBu"].with_extremes(over="#8b1a1a", bad="#eeeeee")
    shown = np.where(np.isposinf(values), 2 * abs(high) + 2, values)
    cells = axes.pcolormesh(
        np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, shown, cmap=colors, norm=norm
    )
    axes.invert_yaxis()
    _name_ticks(axes.yaxis, row_labels, down, _MOST_TICKS)
    words = [word for each in column_labels for word in each.split("\n")]
    _name_ticks(axes.xaxis, column_labels, across, _fitting(words, drawing.width() - left - 1))
    has_room = len(columns) <= (4 if drawing.in_column() else 14)
    if values.size <= _MOST_NUMBERED_CELLS and has_room and len(rows) <= _MOST_TICKS:
        size = 7 if drawing.in_column() else 8
        for row, column in itertools.product(range(len(rows)), range(len(columns))):
            color = "white" if norm(shown[row, column]) > 0.55 else "black"
            axes.text(column, row, number(values[row, column], ""), ha="center", va="center", color=color, size=size)
    drawing.plain_ticks(drawing.color_bar(axes, cells).ax.yaxis)
    caption = "Each cell is an arm." + " Dark red is infinite." * bool(np.isposinf(values).any())
    if any(arm.summary.apart and arm.summary.optimal_cost is not None for arm in results):
        caption += " A centralized learner is scored against its own optimum."
    yield Chart(name, title, caption, figure)


def figures(results: Results) -> Iterator[Chart]:
    keys, measure = _dimensions(results), shared_by(results).clearest
    swept = max(filter(None, keys), key=lambda key: len(_places(results, [key])), default=None)
    others = [key for key in keys if key != swept]
    apart = len({arm.summary.apart for arm in results}) > 1
    lined = swept is not None and len(_places(results, others)) <= len(COLORS) and not apart
    if swept is not None and lined:
        yield _lines(results, measure, swept, others)
    elif 3 < len(results.arms) <= _MOST_LISTED:
        yield _listing(results, measure)
    title, note = _title(results, measure), on_yardstick(results.arms, [measure])
    yield from heat_map(results, "heat-map", title, lambda arm: final_median(arm, measure)[0], note)
