"""Regret over time, for any family."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from coseed.reporting.drawing import COLORS, Chart, curve, is_wide, label, log_time, panels, plain_ticks
from coseed.results import ArmResult, Results
from coseed.runtime.arrays import Floats
from coseed.statistics import mean_with_interval, median_with_interval
from coseed.tables import NOUNS

Curve = tuple[Floats, Floats, Floats]  # steps, centre and band


def _draw(axes: Axes, curves: Sequence[Curve], unit: str) -> None:
    for (steps, centre, band), color in zip(curves, COLORS, strict=False):
        curve(axes, steps, centre, band, color)
    axes.set_xlabel(unit)
    ends = np.array([centre[-1] for _, centre, _ in curves])
    if len(curves) > 1 and np.isfinite(ends).any() and is_wide([*ends, *(band[1, -1] for *_, band in curves)]):
        axes.set_yscale("log")
        axes.set_ylim(bottom=ends.min() / 10)
        plain_ticks(axes.yaxis)
    axes.margins(x=0.01)


def figures(results: Results, arms: Sequence[ArmResult]) -> Iterator[Chart]:
    legend, unit = [label(arm) for arm in arms], results.unit
    medians = {
        measure: [(arm["steps"], *median_with_interval(arm[measure])) for arm in arms]
        for measure in NOUNS
        if measure in arms[0].summary
    }
    figure, (left, right) = panels(["Median regret", "Mean regret"], legend)
    _draw(left, medians["regret"], unit)
    _draw(right, [(arm["steps"], *mean_with_interval(arm["regret"])) for arm in arms], unit)
    caption = "Over the replicas, with 95% bands. A median's band needs six replicas."
    if any(arm.summary.get("diverged") for arm in arms):
        caption += " A curve ends in a cross where diverged replicas make it infinite."
    yield Chart("regret", "Regret", caption, figure)

    figure, row = panels([f"Median {NOUNS[measure]} / √{unit}s" for measure in medians], legend)
    for axes, curves in zip(row, medians.values(), strict=True):
        _draw(axes, [(t, centre / np.sqrt(t), band / np.sqrt(t)) for t, centre, band in curves], unit)
        log_time(axes, max(arm["steps"][-1] for arm in arms))
    caption = "A curve that levels off or falls grows no faster than the square root of time."
    yield Chart("growth", "Is it still √T?", caption, figure)
