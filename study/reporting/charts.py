"""Which figures a report has, and whose curves they show."""

import json
from collections.abc import Sequence

import numpy as np

from coseed.analysis.results import ArmResult, Results
from coseed.config.arms import select_arms
from coseed.family import family_of
from coseed.reporting import curves, overview
from coseed.reporting.drawing import COLORS, Chart, style
from coseed.reporting.fonts import drawable

_SAMPLED = 6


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
        common = [*overview.figures(results), *curves.figures(results, arms)]
        return [*common, *family_of(results.kind).figures(results, arms)]
