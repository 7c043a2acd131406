"""Which figures a report has, whose curves they show, and the curves of regret, which every family has."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from coseed.analysis.measures import PLAIN, REGRET, TOTAL_COST
from coseed.analysis.results import ArmResult, Results, selected, shared_by
from coseed.analysis.standing import clearest
from coseed.analysis.statistics import mean_at_least, median_with_interval
from coseed.numerics.arrays import Floats
from coseed.reporting import drawing, overview
from coseed.reporting.drawing import COLORS, Chart, curve, fit_scale, label, panels, style, without_round_off
from coseed.reporting.fonts import drawable
from coseed.reporting.ownership import UNDER_WAY

_SAMPLED = 6
Curve = tuple[Floats, Floats, Floats | None]  # steps, centre and band


def featured(results: Results, names: Sequence[str]) -> list[ArmResult]:
    """The arms or variants named, or else all.

    Of too many, it takes the variants at the sweep's first point, or the first arm and a few from best to worst.
    """
    arms = selected(results, names)
    if len(arms) <= len(COLORS):
        return arms
    if len(COLORS) >= len(variants := [arm for arm in arms if arm.sweep == arms[0].sweep]) >= _SAMPLED:
        return variants
    measure = shared_by(arms).clearest
    ranked = sorted(arms[1:], key=lambda arm: overview.final_median(arm, measure))
    return [arms[0], *(ranked[round(place)] for place in np.linspace(0, len(ranked) - 1, _SAMPLED - 1))]


def _names(results: Results) -> str:
    """A text with every name that the study gives, of arms, swept values and agents."""
    return json.dumps(results.study.arms, ensure_ascii=False)


def spelt_out(results: Results) -> dict[str, str]:
    """The characters that no font has, and what the figures show for them."""
    with style(names := _names(results)):
        return {c: drawable(c) for c in dict.fromkeys(names) if c.isprintable() and drawable(c) != c}


def draw(results: Results, arms: Sequence[ArmResult], *, column: bool = False) -> list[Chart]:
    with style(_names(results), column=column):
        if not arms:
            return list(_under_way(results))
        common = [*_under_way(results), *overview.figures(results), *_regret_figures(results, arms)]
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


def _under_way(results: Results) -> Iterator[Chart]:
    if shown := dict(islice(results.under_way.items(), len(COLORS))):
        family = results.family
        measures = {clearest(curves, family) for curves in shown.values()}
        measure = measures.pop() if len(measures) == 1 else next(name for name in PLAIN if name in family.measures)
        legend = [drawing.text(f"{name} ({len(curves[measure]):,} replicas)") for name, curves in shown.items()]
        figure, (axes,) = panels([f"Median {family.measures[measure]} so far"], legend)
        _draw_curves(
            axes, [(each["steps"], *median_with_interval(each[measure])) for each in shown.values()], family.unit
        )
        caption = "Each unfinished arm's first batch that is under way, up to its last checkpoint, with a 95% band."
        yield Chart(UNDER_WAY, "Under way", caption, figure)


def _regret_figures(results: Results, arms: Sequence[ArmResult]) -> Iterator[Chart]:
    """The curves of the measures that all these arms can be compared by."""
    family, measures = results.family, shared_by(arms).measures
    legend, unit, nouns = [label(arm) for arm in arms], family.unit, family.measures
    first, cost, note = (
        REGRET if REGRET in measures else measures[0],
        measures[-1],
        drawing.on_yardstick(arms, measures),
    )
    medians = {
        measure: [(arm.steps, *median_with_interval(without_round_off(arm, arm[measure]))) for arm in arms]
        for measure in dict.fromkeys([first, cost])
    }
    bounded = cost != TOTAL_COST  # which can be negative
    titles = [f"Median {nouns[first]}", f"Mean {nouns[cost]}{', at least' * bounded}", f"Worst {nouns[cost]}"]
    figure, (left, middle, right) = panels(titles, legend, gap=0.65, note=note)
    _draw_curves(left, medians[first], unit)
    costs = [(arm.steps, without_round_off(arm, arm[cost])) for arm in arms]
    _draw_curves(
        middle,
        [(steps, mean_at_least(values) if bounded else values.mean(axis=0), None) for steps, values in costs],
        unit,
    )
    _draw_curves(right, [(steps, values.max(axis=0), None) for steps, values in costs], unit)
    for axes in figure.axes:
        axes.locator_params("x", nbins=3)
    caption = (
        f"Over the replicas. The median's band {'and the bound on the mean hold' if bounded else 'holds'} with 95% "
        f"confidence at each {unit}. A band needs six replicas."
    )
    if any(family.diverged(arm.summary) for arm in arms):
        caption += " A curve ends in a cross where diverged replicas make it infinite."
    if first != REGRET and any(arm.summary.regret for arm in arms):
        caption += " Regret is drawn only for arms that share a reference which never diverged."
    yield Chart("regret", nouns[first].capitalize(), caption, figure)

    titles = [f"Median {nouns[measure]} / {'√' * (measure not in PLAIN)}{unit}s" for measure in medians]
    figure, row = panels(titles, legend, note=note)
    for axes, (measure, curves) in zip(row, medians.items(), strict=True):
        power = 1 if measure in PLAIN else 0.5
        _draw_curves(axes, [(t, centre / t**power, band / t**power) for t, centre, band in curves], unit)
        drawing.log_time(axes, max(arm.steps[-1] for arm in arms))
    if first == REGRET:
        caption = "While a curve over √T is level or falls, the median grows no faster than the square root of time."
        yield Chart("growth", "Is it still √T?", caption, figure)
    else:
        yield Chart("growth", f"The cost of a {unit}", f"The mean over the {unit}s so far, with a 95% band.", figure)
