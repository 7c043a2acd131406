"""Regret over time, for any family."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from coseed.analysis.results import ArmResult, Results
from coseed.analysis.statistics import mean_at_least, median_with_interval
from coseed.family import family_of
from coseed.numerics.arrays import Floats
from coseed.reporting.drawing import (
    COLORS,
    Chart,
    curve,
    fit_scale,
    label,
    log_time,
    panels,
    plain_ticks,
    without_round_off,
)

Curve = tuple[Floats, Floats, Floats | None]  # steps, centre and band


def _draw(axes: Axes, curves: Sequence[Curve], unit: str) -> None:
    for (steps, centre, band), color in zip(curves, COLORS, strict=False):
        curve(axes, steps, centre, band, color)
    axes.set_xlabel(unit)
    drawn = [centre[np.isfinite(centre)] for _, centre, _ in curves if np.isfinite(centre).any()]
    ends, peaks = [centre[-1] for centre in drawn], [abs(centre).max() for centre in drawn]
    tops = [band[1, -1] for *_, band in curves if band is not None]
    if len(drawn) > 1 and fit_scale(axes, "y", [*ends, *peaks, *tops]) == "log":
        axes.set_ylim(bottom=min(ends) / 10)
        plain_ticks(axes.yaxis)
    axes.margins(x=0.01)


def figures(results: Results, arms: Sequence[ArmResult]) -> Iterator[Chart]:
    family = family_of(results.kind)
    legend, unit, nouns = [label(arm) for arm in arms], family.unit, family.measures
    medians = {
        measure: [(arm.steps, *median_with_interval(without_round_off(arm, arm[measure]))) for arm in arms]
        for measure in nouns
    }
    cost = arms[0].summary.growth.of
    titles = ["Median regret", f"Mean {nouns[cost]}, at least", f"Worst {nouns[cost]}"]
    figure, (left, middle, right) = panels(titles, legend, gap=0.65)
    _draw(left, medians["regret"], unit)
    costs = [(arm.steps, without_round_off(arm, arm[cost])) for arm in arms]
    _draw(middle, [(steps, mean_at_least(values), None) for steps, values in costs], unit)
    _draw(right, [(steps, values.max(axis=0), None) for steps, values in costs], unit)
    for axes in figure.axes:
        axes.locator_params("x", nbins=3)
    caption = (
        f"Over the replicas. The median's band and the bound on the mean hold with 95% confidence at each {unit}. "
        "A band needs six replicas."
    )
    if any(family.diverged(arm.summary) for arm in arms):
        caption += " A curve ends in a cross where diverged replicas make it infinite."
    yield Chart("regret", "Regret", caption, figure)

    figure, row = panels([f"Median {nouns[measure]} / √{unit}s" for measure in medians], legend)
    for axes, curves in zip(row, medians.values(), strict=True):
        _draw(axes, [(t, centre / np.sqrt(t), band / np.sqrt(t)) for t, centre, band in curves], unit)
        log_time(axes, max(arm.steps[-1] for arm in arms))
    caption = "While a curve is level or falls, the median grows no faster than the square root of time."
    yield Chart("growth", "Is it still √T?", caption, figure)
