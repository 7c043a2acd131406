"""What an LQ study adds to the report: who disagreed and when, how far apart agents were, and what they learnt."""

from collections.abc import Container, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from coseed.analysis.results import ArmResult, Results, tables_of
from coseed.analysis.statistics import median_with_interval
from coseed.family import PageAdditions
from coseed.formatting import UNKNOWN, Cell, Row, counted, number
from coseed.lq.export.team import is_told
from coseed.lq.live.report import live_tables
from coseed.lq.loop_figures import loop_figures
from coseed.lq.network.figures import graph_figures, model_figures
from coseed.lq.peaks import peak_tables
from coseed.lq.results import Disagreement, Spread
from coseed.numerics.arrays import Floats
from coseed.reporting.drawing import (
    COLORS,
    Chart,
    color_bar,
    curve,
    folded,
    label,
    log_time,
    panels,
    plain_ticks,
    widest,
)
from coseed.reporting.overview import heat_map

_MOST_STRIPS = 40
_DISSENT_ON_NETWORKS = (
    "On a network, an agent dissents while one of its models is not that of the system's own agent, unless most agents "
    "differ alike."
)
_DISTANCES = {"sample": "Samples", "gain": "Gains", "posterior": "Posteriors", "estimate": "Estimates"}


def _timeline(arms: Sequence[ArmResult]) -> Chart:
    most = _MOST_STRIPS // len(arms)
    labels = [folded(label(arm), 16) for arm in arms]
    height = 0.17 * sum(min(most, len(arm["watched"])) + 0.5 for arm in arms)
    left = 0.8 + widest(labels)
    figure, (axes,) = panels(["Share of steps in dissent"], height=max(height, 0.8), left=left, right=0.8)
    top, ticks, agents = 0.0, [], []
    for arm, name in zip(arms, labels, strict=True):
        edges, dissent = np.append(0, arm["steps"]), arm["dissenting_steps"].mean(axis=0)
        kept = np.sort(np.argsort(-dissent[:, -1], kind="stable")[:most])
        shares = np.diff(dissent[kept], prepend=0) / np.diff(edges)
        rows = top + np.arange(len(kept) + 1)
        strips = axes.pcolormesh(edges, rows, shares, cmap="Oranges", vmin=0, vmax=1, rasterized=True)
        edge = axes.get_yaxis_transform()
        axes.annotate(name, (0, rows.mean()), (-50, 0), edge, "offset points", ha="right", va="center")
        ticks += list(rows[:-1] + 0.5)
        agents += [f"agent {agent}" for agent in arm["watched"][kept]]
        top = rows[-1] + 0.5
    axes.set_yticks(ticks, agents, size=7.5)
    axes.tick_params("y", length=0)
    axes.set(ylim=(top - 0.5, 0), xlabel="step")
    color_bar(axes, strips).set_ticks([0, 0.5, 1])
    caption = "An agent dissents while its gain is not the majority's or, without a majority, agent 1's."
    if networks := sum("links" in arm for arm in arms):
        caption = f"{caption} " * (networks < len(arms)) + _DISSENT_ON_NETWORKS
    return Chart("disagreement", "Who disagreed, and when", f"{caption} The mean over the replicas.", figure)


def _measured(arms: Sequence[ArmResult], name: str) -> bool:
    """Whether some arm has this distance. Users' plain and batched agents report none, and a simulator has no truth."""
    return any(name in arm.arrays and not np.isnan(arm[name]).all() for arm in arms)


def _worst_agent(axes: Axes, arms: Sequence[ArmResult], name: str, left_out: Container[str] = ()) -> None:
    """The median over the replicas, on a logarithmic scale that leaves out zeros."""
    positive = False
    for arm, color in zip(arms, COLORS, strict=False):
        if name in arm.arrays and arm.name not in left_out:
            worst = np.fmax.reduce(arm[name], axis=1)
            over = (arm["diverged_at"][:, None] > 0) & np.isnan(worst)
            median, band = median_with_interval(np.where(over, np.inf, worst))
            median, band = np.where(median > 0, median, np.nan), np.where(band > 0, band, np.nan)
            curve(axes, arm["steps"], median, band, color)
            positive |= bool(np.isfinite(median).any())
    if positive:
        axes.set_yscale("log")
        plain_ticks(axes.yaxis)
    else:
        axes.set(yticks=[], xlim=(0, max(arm["steps"][-1] for arm in arms)))
        axes.text(0.5, 0.5, "zero", ha="center", color="#777777", transform=axes.transAxes)
    axes.set_xlabel("step")


def _distances(arms: Sequence[ArmResult]) -> Chart:
    titles = {name: title for name, title in _DISTANCES.items() if _measured(arms, f"{name}_distance")}
    figure, row = panels(list(titles.values()), [label(arm) for arm in arms], height=2.1, left=0.6, gap=0.55)
    for axes, name in zip(row, titles, strict=True):
        _worst_agent(axes, arms, f"{name}_distance")
        axes.locator_params("x", nbins=2)
    caption = (
        "The distance from agent 1 to the agent farthest from it, in each arm's own units: the median over the "
        "replicas, with a 95% band. Where it is zero, nothing is drawn."
    )
    return Chart("distances", "How far apart the agents were", caption, figure)


def _mean_episodes(arm: ArmResult) -> Floats:
    """Each watched agent's count, over the replicas that still run. A stopped one would drag the mean down."""
    running = np.isfinite(arm["cost"])[:, None]
    with np.errstate(invalid="ignore"):
        means: Floats = (arm["episodes"] * running).sum(axis=0) / running.sum(axis=0)
    return means


def _learning(arms: Sequence[ArmResult]) -> Chart:
    told = [arm.name for arm in arms if is_told(arm)]
    has_error = _measured([arm for arm in arms if arm.name not in told], "estimation_error")
    titles = ["Error in [A B], in each arm's own units"] * has_error + ["Episodes begun"]
    figure, row = panels(titles, [label(arm) for arm in arms], left=0.85)
    error, episodes = row[0], row[-1]
    for arm, color in zip(arms, COLORS, strict=False):
        if "episodes" in arm.arrays:
            counts = _mean_episodes(arm)
            curve(episodes, arm["steps"], counts[0], np.array([counts.min(axis=0), counts.max(axis=0)]), color)
    episodes.set_xlabel("step")
    caption = (
        "Agent 1's mean count of episodes in the replicas that still run, in a band from the agent with the fewest to "
        "the one with the most."
    )
    if has_error:
        _worst_agent(error, arms, "estimation_error", told)
        norm = "\N{DOUBLE VERTICAL LINE}"
        error.set_ylabel(folded(f"{norm}posterior mean \N{MINUS SIGN} truth{norm}", 16))
        log_time(error, max(arm["steps"][-1] for arm in arms))
        on_told = "An arm with agents that are told the plant has no curve. " if told else ""
        caption = (
            "Left: the Frobenius distance from the true [A B] to the worst agent's posterior mean, as the median with "
            "a 95% band. Its largest entries rule it, so compare only arms whose states and inputs have the same "
            f"units. {on_told}Right: {caption[0].lower()}{caption[1:]}"
        )
    return Chart("learning", "What the agents learnt", caption, figure)


def _share_in_disagreement(arm: ArmResult) -> float:
    return 100 * float(arm.summary.disagreement.share_of_steps) if arm.summary.disagreement else np.nan


def figures(results: Results, arms: Sequence[ArmResult]) -> Iterator[Chart]:
    yield from graph_figures(arms)
    if any(arm.summary.disagreed for arm in results):
        yield from heat_map(results, "disagreement-map", "Steps in disagreement, %", _share_in_disagreement)
    if split := [arm for arm in arms if arm.summary.disagreed]:
        yield _timeline(split)
        if _measured(split, "gain_distance"):
            yield _distances(arms)
    if any(arm.summary.disagreement and "episodes" in arm and not is_told(arm) for arm in arms):
        yield _learning(arms)
    yield from model_figures(arms)
    yield from loop_figures(arms)


def _range(spread: Spread | None, missing: str) -> Cell:
    if spread is None:
        return Cell(UNKNOWN)
    low, high = number(spread.min, missing), number(spread.max, missing)
    return Cell(number(spread.median, missing), f"{low} to {high}" if low != high else "")


def _frame(arm: ArmResult) -> Cell:
    """A team whose run is shorter than a frame or two cannot heal, and this shows why."""
    frames = arm["frame_steps"][np.isfinite(arm["frame_steps"])] if "frame_steps" in arm else ()
    return Cell(number(max(frames)) if len(frames) else UNKNOWN)


def _disagreement_row(arm: ArmResult) -> Row:
    found: Disagreement = arm.summary.disagreement
    exhausted, detected = arm.summary.exhausted, arm.summary.get("detected")
    blamed = [Cell(f"agent {each.agent}", f"in {each.replicas:,}") for each in found.at_fault]
    where = f"in {counted(exhausted.replicas, 'replica')}" if exhausted.replicas else ""
    return {
        "disagreed": Cell(f"{arm.summary.disagreed:,}", f"of {arm.summary.replicas:,}"),
        "first step": _range(found.first_step, UNKNOWN),
        "most at fault": blamed[0] if blamed else Cell(UNKNOWN),
        "agents noticed": Cell(UNKNOWN) if detected is None else Cell(f"{detected:,}", f"of {arm.summary.replicas:,}"),
        "steps to notice": _range(found.get("steps_to_detect"), "never"),
        "steps to agree again": _range(found.steps_to_agree, "never"),
        "steps in disagreement": Cell(f"{number(100 * found.share_of_steps)}%"),
        "apart at the end": Cell(f"{found.at_end:,}", f"of {arm.summary.replicas:,}"),
        "exhausted episodes": Cell(f"{exhausted.episodes:,}", where),
    }


def page_additions(results: Results) -> PageAdditions:
    """The page's words on LQ, and a table of disagreement if agents disagreed or ran out of attempts somewhere."""
    tables, arms = tables_of(results), [arm for arm in results if arm.summary.disagreement]
    rows = [{"arm": tables.name(arm.summary), **_disagreement_row(arm)} for arm in arms]
    if any("frame_steps" in arm for arm in arms):
        rows = [row | {"steps of a keyframe": _frame(arm)} for row, arm in zip(rows, arms, strict=True)]
    what = " or ".join(sorted({"their models of a system" if "links" in arm else "their gains" for arm in arms}))
    explanation = (
        f"Agents disagree while {what} differ in any bit, or they draw unequal shared random numbers. Steps are "
        "the median and range over the replicas that disagreed. That is the recorder's view. An agent itself notices "
        "when the input that it observes is not the one that it worked out. An episode is exhausted when every sample "
        "was rejected."
    )
    is_unanimous = all(arm.summary.disagreed == 0 for arm in results)
    is_eventful = any(
        arm.summary.disagreed or arm.summary.get("detected") or arm.summary.exhausted.replicas for arm in arms
    )
    on_excess = "Excess cost is regret with the plant's noise taken out. " * any(arm.summary.excess for arm in results)
    return PageAdditions(
        on_summary=on_excess + "A diverged replica counts as infinite. Peaks are the largest sizes in any replica.",
        on_figures="Agents never disagreed, so there is no timeline of it." * is_unanimous,
        on_run="Traffic is one agent's payload in one replica, as the mean over the agents.",
        tables=live_tables(results) + peak_tables(results) + [("Disagreement", explanation, rows)] * is_eventful,
    )
