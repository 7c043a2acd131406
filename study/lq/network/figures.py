"""What a network adds to the report: its graph, how a disagreement spread along it, and the models at the end."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from coseed.analysis.results import ArmResult
from coseed.analysis.statistics import median_with_interval
from coseed.lq.export.team import is_told
from coseed.lq.network.graph_picture import DELAYS, MOST_DRAWN, Picture
from coseed.numerics.arrays import Floats
from coseed.reporting.drawing import COLORS, Chart, fit_scale, folded, in_column, label, panels, plain_ticks, width

_MOST_GRAPHS = 4
_FILLS = {"unknown system": "#f5c98a", "known system": "#ffffff"}
_SHADES = ListedColormap(colormaps["Oranges"](np.linspace(0, 0.7, 64)))  # light enough for black numbers
Panel = tuple[str, Picture, Floats]  # a title, and a value for each system of the network


def _graph_key(arm: ArmResult) -> tuple[int, bytes, bytes]:
    return len(arm["system_states"]), arm["links"].tobytes(), arm["unknown_systems"].tobytes()


def _on_size(arms: Sequence[ArmResult], centre: str) -> str:
    is_cut = any(len(arm["system_states"]) > MOST_DRAWN for arm in arms)
    return f" Only the {MOST_DRAWN} systems nearest to {centre} are drawn." * is_cut


def _grid(titles: Sequence[str], pictures: Sequence[Picture], columns: int, foot: float) -> tuple[Figure, Floats]:
    """A figure with axes for each picture, each over a `foot` of so many inches, and the axes' size in inches."""
    columns = 1 if in_column() else min(columns, len(titles))
    rows, wide = -(-len(titles) // columns), width() / columns - 0.3
    high = min(3.2, max(picture.size[1] * min(0.9, wide / picture.size[0]) for picture in pictures) + 0.1)
    total = rows * (each := high + foot + 0.4) + 0.45 * (not foot)
    figure = Figure(figsize=(width(), total))
    for place, title in enumerate(titles):
        x, y = 0.15 + place % columns * (wide + 0.3), total - place // columns * each - high - 0.4
        axes = figure.add_axes((x / width(), y / total, wide / width(), high / total))
        axes.set_title(folded(title))
    return figure, np.array([wide, high])


def _graphs(arms: Sequence[ArmResult]) -> Chart:
    firsts = list({_graph_key(arm): arm for arm in arms[::-1]}.values())
    shown = [arm for arm in arms if any(arm is first for first in firsts)][:_MOST_GRAPHS]
    pictures = [Picture(len(arm["system_states"]), arm["links"]) for arm in shown]
    figure, inches = _grid([label(arm) * (len(firsts) > 1) for arm in shown], pictures, 2, 0)
    for axes, arm, picture in zip(figure.axes, shown, pictures, strict=True):
        picture.draw(axes, np.where(np.isin(picture.systems + 1, arm["unknown_systems"]), *_FILLS.values()), inches)
    delays = np.unique(np.minimum(np.concatenate([arm["links"][:, 2] for arm in shown]), len(DELAYS) - 1))
    legend = [Line2D([], [], marker="o", ls="", ms=8, mec="#555555", mfc=c, label=name) for name, c in _FILLS.items()]
    legend += [Line2D([], [], color=c, label=name) for delay, (name, c) in enumerate(DELAYS.items()) if delay in delays]
    figure.legend(handles=legend, loc="lower center", ncols=3 if in_column() else len(legend))
    caption = "An arrow is a link: the agent at its head sees all that the agent at its tail sees, after the delay."
    if len(firsts) > 1:
        caption += f" Each graph is named after the first arm that has it, and at most {_MOST_GRAPHS} are shown."
    return Chart("graph", "The network", caption + _on_size(shown, "system 1"), figure)


def _harm(arm: ArmResult, arms: Sequence[ArmResult]) -> tuple[str, Floats] | None:
    """Each system's excess cost, less that in an arm which has the same plant and learner, and stayed in step."""
    if "system_excess" not in arm:
        return None
    title, excess = "Excess cost", arm["system_excess"]
    for other in arms:
        is_alike = _graph_key(other) == _graph_key(arm) and np.array_equal(other["unknown_truth"], arm["unknown_truth"])
        is_alike &= all(other.spec[key] == arm.spec[key] for key in ("learner", "horizon", "replicas", "seed"))
        if is_alike and other.summary.disagreed == 0 and "system_excess" in other:
            title, excess = f"Excess cost beyond that of {label(other)}", excess - other["system_excess"]
            break
    sound = excess[~np.isnan(excess).any(axis=1)]
    return (title, np.median(sound, axis=0)) if len(sound) else None


def _spread(split: Sequence[ArmResult], arms: Sequence[ArmResult]) -> Chart:
    shown: list[Panel] = []
    for arm in split[:_MOST_GRAPHS]:
        lived = np.where(arm["diverged_at"] > 0, arm["diverged_at"], arm["steps"][-1]).sum()
        dissent = 100 * arm["system_dissent"].sum(axis=0) / lived
        picture = Picture(len(dissent), arm["links"], int(dissent.argmax()))
        shown.append((f"{label(arm)}: steps in dissent, %", picture, dissent))
        if harm := _harm(arm, arms):
            shown.append((f"{label(arm)}: {harm[0][0].lower()}{harm[0][1:]}", picture, harm[1]))
    figure, inches = _grid([title for title, _, _ in shown], [picture for _, picture, _ in shown], 2, 0.45)
    for axes, (_, picture, values) in zip(list(figure.axes), shown, strict=True):
        drawn = values[picture.systems]
        shades = ScalarMappable(Normalize(0, drawn.max() if drawn.max() > 0 else 1, clip=True), _SHADES)
        picture.draw(axes, shades.to_rgba(drawn), inches)
        below = axes.inset_axes((0.25, -0.15 / inches[1], 0.5, 0.08 / inches[1]))
        figure.colorbar(shades, cax=below, orientation="horizontal")
        plain_ticks(below.xaxis)
    caption = (
        "The share of all steps in which each agent held other models than the rest and, if there is an exact optimum, "
        "the excess cost that fell on each system, as the median over the replicas that did not diverge. An agent that "
        "is in step still pays for the states that others disturb."
    )
    if len(split) > _MOST_GRAPHS:
        caption += f" These are the first {_MOST_GRAPHS} arms that disagreed."
    caption += _on_size(split[:_MOST_GRAPHS], "the agent that dissented most")
    return Chart("spread", "How the disagreement spread", caption, figure)


def graph_figures(arms: Sequence[ArmResult]) -> Iterator[Chart]:
    if networks := [arm for arm in arms if "links" in arm]:
        yield _graphs(networks)
    if split := [arm for arm in networks if arm.summary.disagreed]:
        yield _spread(split, networks)


def _errors(arm: ArmResult) -> Floats:
    """Of each unknown system's rows of [A B] in each replica. It is infinite after divergence."""
    (rows, columns), sizes = arm["unknown_places"].T, arm["system_states"]
    systems = 1 + np.searchsorted(np.cumsum(sizes), rows, "right")
    is_entry, squares = (
        columns < sizes.sum() + arm["system_inputs"].sum(),
        (arm["unknown_model"] - arm["unknown_truth"]) ** 2,
    )
    errors = np.sqrt([squares[:, is_entry & (systems == system)].sum(axis=1) for system in arm["unknown_systems"]]).T
    return np.where(arm["diverged_at"][:, None] > 0, np.inf, errors)


def model_figures(arms: Sequence[ArmResult]) -> Iterator[Chart]:
    """A simulator has no true rows, and a user's agent need not leave a model."""
    learned = {
        place: errors
        for place, arm in enumerate(arms)
        if "unknown_model" in arm and not (is_told(arm) or arm.spec.simulator)
        if np.isfinite(errors := _errors(arm)).any()
    }
    if not learned:
        return
    title = "Error in each system's rows, in each arm's own units"
    figure, (axes,) = panels([title], [label(arms[place]) for place in learned], height=2.2, left=0.85)
    medians = []
    for order, ((place, errors), line) in enumerate(zip(learned.items(), figure.legends[0].get_lines(), strict=True)):
        median, band = median_with_interval(errors)
        at = arms[place]["unknown_systems"] + 0.5 * ((order + 0.5) / len(learned) - 0.5)
        axes.plot(at, np.where(np.isfinite(median), median, np.nan), "o", color=COLORS[place], markersize=4)
        axes.vlines(at, *np.where(np.isfinite(band), band, np.nan), color=COLORS[place], alpha=0.5)
        line.set_color(COLORS[place])
        medians += list(median)
    if fit_scale(axes, "y", medians) == "linear":
        axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(10 if in_column() else 25, integer=True, min_n_ticks=1))
    axes.set_xlabel("system")
    axes.grid(True, axis="y")
    caption = (
        "The Frobenius distance from the true rows to the last posterior mean of the system's own agent, as the median "
        "with a 95% interval. Its largest entries rule it, so compare only systems that have the same units."
    )
    yield Chart("models", "What the agents learnt of each system", caption, figure)
