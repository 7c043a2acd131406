"""Which figures a report has, whose curves they show, and the curves of regret, which every family has."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from coseed.analysis.results import ArmResult, Results
from coseed.analysis.statistics import mean_at_least, median_with_interval
from coseed.config.loading import select_arms
from coseed.numerics.arrays import Floats
from coseed.reporting import drawing, overview
from coseed.reporting.drawing import COLORS, Chart, curve, drawable, fit_scale, label, panels, style, without_round_off

_SAMPLED = 6
Curve = tuple[Floats, Floats, Floats | None]  # steps, centre and band


def featured(results: Results, names: Sequence[str]) -> list[ArmResult]:
    """The arms or variants named, or else all.

    Of too many, it takes the variants at the sweep's first point, or the first arm and a few from best to worst.
    """
    arms = select_arms(results.arms, [names] if isinstance(names, str) else names) if names else results.arms
    if len(arms) <= len(COLORS):
        return arms
    if len(COLORS) >= len(variants := [arm for arm in arms if arm.sweep == arms[0].sweep]) >= _SAMPLED:
        return variants
    ranked = sorted(arms[1:], key=overview.final_median)
    return [arms[0], *(ranked[round(place)] for place in np.linspace(0, len(ranked) - 1, _SAMPLED - 1))]


def _names(results: Results) -> str:
    """A text with every name that the study gives, of arms, swept values and agents."""
    return json.dumps(results.study.arms, ensure_ascii=False)


def spelt_out(results: Results) -> dict[str, str]:
    """The characters that no font has, and what the figures show for them."""
    with style(names := _names(results)):
        return {c: drawable(c) for c in dict.fromkeys(names) if c.isprintable() and drawable(c) != c}


def draw(results: Results, arms: Sequence[ArmResult]) -> list[Chart]:
    with style(_names(results)):
        common = [*overview.figures(results), *_regret_figures(results, arms)]
        return [*common, *results.family.figures(results, arms)]


def _draw_curves(axes: Axes, curves: Sequence[Curve], unit: str) -> None:
    for (steps, centre, band), color in zip(curves, COLORS, strict=False):
        curve(axes, steps, centre, band, color)
    axes.set_xlabel(unit)
    drawn = [centre[np.isfinite(centre)] for _, centre, _ in curves if np.isfinite(centre).any()]
    ends, peaks = [centre[-1] for centre in drawn], [abs(centre).max() for centre in drawn]
    tops = [band[1, -1] for *_, band in curves if band is not None]
    if len(drawn) > 1 and fit_scale(axes, "y", [*ends, *peaks, *tops]) == "log":
        axes.set_ylim(bottom=min(ends) / 10)
        drawing.plain_ticks(axes.yaxis)
    axes.margins(x=0.01)


def _regret_figures(results: Results, arms: Sequence[ArmResult]) -> Iterator[Chart]:
    family = results.family
    legend, unit, nouns = [label(arm) for arm in arms], family.unit, family.measures
    medians = {
        measure: [(arm.steps, *median_with_interval(without_round_off(arm, arm[measure]))) for arm in arms]
        for measure in nouns
    }
    cost = arms[0].summary.growth.of
    titles = ["Median regret", f"Mean {nouns[cost]}, at least", f"Worst {nouns[cost]}"]
    figure, (left, middle, right) = panels(titles, legend, gap=0.65)
    _draw_curves(left, medians["regret"], unit)
    costs = [(arm.steps, without_round_off(arm, arm[cost])) for arm in arms]
    _draw_curves(middle, [(steps, mean_at_least(values), None) for steps, values in costs], unit)
    _draw_curves(right, [(steps, values.max(axis=0), None) for steps, values in costs], unit)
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
        _draw_curves(axes, [(t, centre / np.sqrt(t), band / np.sqrt(t)) for t, centre, band in curves], unit)
        drawing.log_time(axes, max(arm.steps[-1] for arm in arms))
    caption = "While a curve is level or falls, the median grows no faster than the square root of time."
    yield Chart("growth", "Is it still √T?", caption, figure)
