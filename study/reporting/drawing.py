"""What all figures share: their look, their layout, their scales and the way in which they show users' names."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from textwrap import wrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from rich.cells import cell_len

from coseed.analysis.measures import REGRET
from coseed.analysis.results import ArmResult
from coseed.analysis.statistics import LAST_DIGITS
from coseed.formatting import number, printable
from coseed.numerics.arrays import Floats, Ints
from coseed.reporting.fonts import drawable, families, without_layout_tables
from coseed.reporting.ownership import SIGNATURE

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7b4fa3", "#8c6d31", "#999999")
_WIDTH, _COLUMN_WIDTH = 9.0, 3.4  # inches, like every length here
_CHARACTER = 0.008  # the width of one, for each point of its size
_STACKED_HEIGHT = 1.1
_LONGEST_TEXT = 48
_STYLE: Any = {
    "figure.figsize": (_WIDTH, 1),
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares Matplotlib measuring every tick again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLORS})",
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # TrueType; publishers refuse the default, Type 3
}
_COLUMN_STYLE: Any = {
    "figure.figsize": (_COLUMN_WIDTH, 1),
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "lines.linewidth": 1.1,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.4,
    "savefig.dpi": 300,
}


@contextmanager
def style(names: str = "", *, column: bool = False) -> Iterator[None]:
    """The report's look, whatever the user's Matplotlib settings are, with fonts for the characters of `names`."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | (_COLUMN_STYLE if column else {}) | {"font.family": families(names)})
        yield


def width() -> float:
    """That of the figures in the current style."""
    return float(matplotlib.rcParams["figure.figsize"][0])


def in_column() -> bool:
    return width() == _COLUMN_WIDTH


@dataclass(frozen=True)
class Chart:
    """A figure of the report. A notebook shows it as a picture.

    Attributes
    ----------
    name
        The stem of its files under figures/.
    title, caption
        The words that go with it on the page.
    figure
        The Matplotlib figure, which you may change or save.
    """

    name: str
    title: str
    caption: str
    figure: Figure

    def render(self, suffix: str) -> bytes:
        """The figure as the bytes of a file. They hold no date, so the same results give the same bytes.

        Parameters
        ----------
        suffix
            "png" or "pdf".
        """
        buffer = BytesIO()
        metadata = {"Creator": SIGNATURE, "CreationDate": None} if suffix == "pdf" else {"Software": SIGNATURE}
        with style(column=self.figure.get_figwidth() == _COLUMN_WIDTH), without_layout_tables():
            self.figure.savefig(buffer, format=suffix, metadata=metadata)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


def text(name: str, longest: int = _LONGEST_TEXT) -> str:
    """A user's name as Matplotlib must be given it to show it as it is: no formula, and no hidden legend entry."""
    name = drawable(printable(name))
    if cell_len(name) > longest:
        half = longest * len(name) // cell_len(name) // 2
        name = f"{name[:half]}…{name[1 - half :]}"
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + name.replace("$", r"\$")


def widest(texts: Iterable[str]) -> float:
    """Roughly the width of the widest text. The letters of East Asian scripts are twice as wide as others."""
    longest = max((cell_len(line) for each in texts for line in each.split("\n")), default=0)
    return _CHARACTER * float(matplotlib.rcParams["font.size"]) * longest


def folded(words: str, most: int = 42) -> str:
    """A text from `text`, in lines of at most so many characters if it is for a column."""
    if not in_column():
        return words
    plain = words.replace(r"\$", "$")  # an escaped dollar sign must stay in one piece
    return "\n".join(wrap(plain, most * len(plain) // max(1, cell_len(plain)) or 1)).replace("$", r"\$")


def label(arm: ArmResult) -> str:
    return text(arm.label) + (f" (own {'yardstick' if arm.summary.yardstick else 'optimum'})" if _is_apart(arm) else "")


def _is_apart(arm: ArmResult) -> bool:
    return arm.summary.apart and arm.summary.regret is not None


def on_yardstick(arms: Sequence[ArmResult], measures: Container[str]) -> str:
    """The note for a figure of these measures, which the arms share."""
    yardstick = arms[0].summary.yardstick
    return f"Regret is against {yardstick}." if yardstick and REGRET in measures else ""


def panels(
    titles: Sequence[str],
    legend: Sequence[str] = (),
    *,
    height: float = 2.7,
    left: float = 0.7,
    right: float = 0.25,
    bottom: float = 0.5,
    gap: float = 0.75,
    note: str = "",
) -> tuple[Figure, list[Axes]]:
    """A row of axes, over a legend of `COLORS`. In a column they are stacked, and the margins are found for them."""
    if in_column():
        figure, row = _stack(len(titles), height, _legend_lines(legend), bool(note))
    else:
        bottom += 0.2 * _legend_lines(legend) + 0.1 * bool(legend)
        total, each = height + bottom + 0.35 + 0.2 * bool(note), (_WIDTH - left - right + gap) / len(titles)
        figure = Figure(figsize=(_WIDTH, total))  # with fixed margins, since a layout engine draws all twice
        lefts = left + each * np.arange(len(titles))
        row = [figure.add_axes((x / _WIDTH, bottom / total, (each - gap) / _WIDTH, height / total)) for x in lefts]
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(folded(title), loc="right" if in_column() and left > 1 else "left")  # past long labels
        for axis in (axes.xaxis, axes.yaxis):
            plain_ticks(axis)
    if note:
        place: Any = {} if in_column() else {"y": 1 - 0.05 / figure.get_figheight()}
        figure.suptitle(note, x=0.01, ha="left", size="medium", color="#555555", **place)
    if legend:
        add_legend(figure, [Line2D([], [], color=color, linewidth=2.5) for color in COLORS[: len(legend)]], legend)
    return figure, row


def _stack(count: int, height: float, legend_lines: int, has_note: bool) -> tuple[Figure, list[Axes]]:
    each = min(height, _STACKED_HEIGHT) if count > 1 else height
    total = count * (each + 0.5) + 0.16 * (legend_lines + has_note) + 0.1
    figure = Figure(figsize=(_COLUMN_WIDTH, total), layout="constrained")
    return figure, list(figure.subplots(count, squeeze=False).flat)


def rows_of_panels(
    rows: Sequence[str], columns: Sequence[str], legend: Sequence[tuple[Artist, str]]
) -> tuple[Figure, list[list[Axes]]]:
    """Low axes with a title for each row, in one or two columns that each share their x, over a legend."""
    each, gap, left, top = (0.72, 0.2, 0.56, 0.36) if in_column() else (max(0.95, 3 / len(rows)), 0.25, 0.8, 0.45)
    handles, labels = zip(*legend, strict=True)
    bottom = 0.5 + (0.16 if in_column() else 0.2) * _legend_lines(labels) + 0.1
    figure = Figure(figsize=(width(), total := bottom + each * len(rows) - gap + top))
    shares = np.array([1.0] if len(columns) == 1 else [0.4, 0.6])
    widths = shares * (width() - 0.2 - left * len(columns))
    lefts, grid = np.cumsum([left, *(widths[:-1] + left)]), list[list[Axes]]()
    for place, title in enumerate(rows):
        y = bottom + each * (len(rows) - 1 - place)
        boxes = [
            (x / width(), y / total, w / width(), (each - gap) / total) for x, w in zip(lefts, widths, strict=True)
        ]
        above = grid[0] if grid else [None] * len(boxes)
        grid.append([figure.add_axes(box, sharex=first) for box, first in zip(boxes, above, strict=True)])
        grid[-1][0].set_title(title, size="medium", pad=2)
        for axes in grid[-1]:
            for axis, most in ((axes.xaxis, 2 if in_column() else 5), (axes.yaxis, 3)):
                axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=min(2, most - 1)))
                axis.set_major_formatter("{x:,.7g}")  # a pressure may move by a few parts in a million
            axes.margins(x=0)
            axes.grid(True, axis="y")
            axes.xaxis.set_visible(place == len(rows) - 1)  # ticks are what takes time to draw
    for x, heading in zip(lefts, columns, strict=True):
        figure.text(x / width(), 1 - 0.04 / total, heading, va="top", color="#555555")
    figure.legend(handles, list(map(folded, labels)), loc="lower center", ncols=_legend_columns(labels))
    return figure, grid


def _legend_columns(labels: Sequence[str]) -> int:
    return max(1, min(len(labels), int(width() / ((0.35 if in_column() else 0.65) + widest(labels)))))


def _legend_lines(labels: Sequence[str]) -> int:
    return -(-len(labels) // _legend_columns(labels))


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """A legend under the axes, in as many columns as fit."""
    place: Any = "outside lower center" if in_column() else "lower center"
    figure.legend(handles, list(map(folded, labels)), loc=place, ncols=_legend_columns(labels))


def color_bar(axes: Axes, colored: ScalarMappable) -> Colorbar:
    """The scale of colours, to the right of the axes."""
    return axes.figure.colorbar(colored, cax=axes.inset_axes((1.02, 0, 0.04 if in_column() else 0.02, 1)))


def plain_ticks(axis: Axis) -> None:
    """A few ticks, labelled without Matplotlib's slow formulas. Call it again after setting a scale and data."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log" and high > 5 * low:
        axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 3), numticks=7))
    elif isinstance(scale := axis.get_transform(), SymmetricalLogTransform):
        decades = math.ceil(math.log10(max(-low, high, 10 * scale.linthresh) / scale.linthresh))
        sizes = scale.linthresh * 10.0 ** np.arange(0, decades + 1, math.ceil(decades / 6))
        axis.set_major_locator(FixedLocator([*-sizes[::-1], 0, *sizes]))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value:.6g}" if 0.01 < abs(value) < 1e3 else number(value))
    )


def log_time(axes: Axes, last: float) -> None:
    if last > 10:
        axes.set_xlim(1, last)
        axes.set_xscale("log")
        plain_ticks(axes.xaxis)


def without_round_off(arm: ArmResult, costs: ArrayLike) -> Floats:
    """The costs with zero in place of round-off, which would stretch a logarithmic scale."""
    total = arm.summary.yardstick_cost or abs(arm.summary.optimal_cost or 0) * arm.summary.steps
    return np.where(np.abs(costs) <= LAST_DIGITS * total, 0.0, costs)


def scale_for(values: ArrayLike, ratio: float = 30) -> tuple[str, dict[str, float]]:
    """The name and options of a scale that shows each finite value, even if their sizes are over `ratio` apart.

    Where a logarithm would lose a zero or a negative value, the scale is linear up to the smallest size.
    """
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    sizes = abs(finite[finite != 0])
    if not len(sizes) or sizes.max() <= ratio * sizes.min():
        return "linear", {}
    if finite.min() > 0:
        return "log", {}
    least, most = np.log10([sizes.min(), sizes.max()])
    return "symlog", {"linthresh": 10.0 ** math.floor(least), "linscale": max(1.0, (most - least) / 10)}


def fit_scale(axes: Axes, which: str, values: ArrayLike, ratio: float = 30) -> str:
    """Give the axis "x" or "y" the scale for these values, once they are drawn. Returns its name."""
    name, options = scale_for(values, ratio)
    if name != "linear":
        getattr(axes, f"set_{which}scale")(name, **options)
        axes.autoscale(axis="x" if which == "x" else "y")
        plain_ticks(getattr(axes, f"{which}axis"))
    return name


def curve(axes: Axes, steps: Ints | Floats, centre: Floats, band: Floats | None, color: str) -> None:
    """A curve with its band. Where divergence has made it infinite, it ends in a cross."""
    finite = np.isfinite(centre)
    axes.plot(steps, np.where(finite, centre, np.nan), color=color, marker="o" if len(steps) == 1 else "")
    if band is not None:
        axes.fill_between(steps, *np.where(np.isfinite(band), band, np.nan), color=color, alpha=0.16, linewidth=0)
    if np.isinf(centre[-1]) and finite.any():
        axes.plot(steps[finite][-1], centre[finite][-1], "x", color=color, markersize=7, markeredgewidth=2)
    axes.grid(True)
