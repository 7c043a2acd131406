"""A study's summary as tables of text, which the terminal, the report and a notebook all show."""

import math
from collections.abc import Sequence

from coseed import formatting
from coseed.analysis.comparisons import Comparison, advice
from coseed.analysis.growth import Growth
from coseed.analysis.measures import REGRET, TOTAL_COST, Scoring, shared
from coseed.analysis.standing import Standing, in_words
from coseed.analysis.statistics import Centre, Paired
from coseed.analysis.summary import ArmSummary, StudySummary
from coseed.analysis.swept_values import swept_values
from coseed.config.sections import Spec
from coseed.family import Family
from coseed.formatting import INFINITY, UNKNOWN, Cell, Row, counted, filled, html_text, interval, number, printable
from coseed.storage.stored_study import StoredArm

SHARE_RUINED = "share ruined"
GROWTH_COUNTS = ("runaway", "linear")
MOST_LISTED = 30  # rows, in a terminal or a notebook
_MOST_COLUMNS, _MOST_MISSING = 8, 10
_MEANINGS = {
    "ruined": "diverged, or over 10 times the median and 1% of the optimal total cost",
    "ruined, by cost": "diverged, or over 10 times the median cost",
    "runaway": "the replica is running away: its cost grows faster than linearly, and still speeds up",
    "linear": "the replica's cost keeps growing at a steady rate or more",
    "superlinear": "the median replica's cost has grown faster than linearly, so there is no exponent",
    "transient": "early costs still shape the curve, so there is no exponent yet",
    "stopped": "most replicas added nothing in the last two thirds of the run",
}


class TextTables:
    """The tables of a summary, and the lines that go with them. `notes` numbers the arms' marks as footnotes."""

    def __init__(
        self, family: Family[Spec], summary: StudySummary, stored: Sequence[StoredArm], missing: Sequence[Standing] = ()
    ) -> None:
        self._family, self._arms, self._comparisons = family, summary.arms, summary.comparisons
        self._stored, self._missing = stored, missing
        marks = dict.fromkeys(mark for arm in summary.arms for mark in arm.marks)
        self.notes = {mark: place for place, mark in enumerate(marks, 1)}
        self._scorings = {arm.name: Scoring.of(arm, family.measures) for arm in summary.arms}
        self._common = shared(list(self._scorings.values())).measures[-1] if summary.arms else REGRET

    def headline(self) -> str:
        def span(key: str, noun: str) -> str:
            values = [arm[key] for arm in self._arms]
            return (f"{min(values):,} to " if min(values) < max(values) else "") + counted(max(values), noun)

        if not self._arms:
            return "unfinished, with no result yet"
        sizes = f"{span('replicas', 'replica')} of {span('steps', self._family.unit)}"
        return f"{'unfinished; so far ' * bool(self._missing)}{counted(len(self._arms), 'arm')}, {sizes}"

    def missing(self) -> list[str]:
        """What an unfinished run lacks. The arms that have begun come first."""
        if not self._missing:
            return []
        shown = {
            arm.name: f"{counted(arm.replicas, 'replica')} of {counted(arm.steps, self._family.unit)}"
            for arm in self._arms
        }
        arms = sorted(self._missing, key=lambda each: not (each.finished or each.measured))
        lines = [
            printable(in_words(each, self._family))
            + (f" The results show {shown[each.arm]}." if each.arm in shown else "")
            for each in arms[:_MOST_MISSING]
        ]
        rest = [f"The list leaves out {counted(len(arms) - _MOST_MISSING, 'more arm')}."] * (len(arms) > _MOST_MISSING)
        head = f"The run has not finished {len(arms):,} of its {counted(len(self._stored), 'arm')}."
        live = {arm.name for arm in self._stored if arm.spec.get("live")}
        is_final = any(each.arm in live for each in arms)
        remedy = "it cannot go on, because it is live" if is_final else "finish it with `coseed resume`"
        return [f"{head} If it has stopped, {remedy}.", *lines, *rest]

    def warnings(self) -> list[str]:
        return list(dict.fromkeys(printable(warning) for arm in self._arms for warning in arm.warnings))

    def advice(self) -> str:
        return advice(self._comparisons, {arm.name: arm.replicas for arm in self._arms})

    def glossary(self) -> list[str]:
        """What the words in the table of costs mean."""
        growths = [arm.growth for arm in self._arms if arm.growth]
        used: set[str] = {growth.status for growth in growths}
        used |= {"ruined" if arm.growth else "ruined, by cost" for arm in self._arms if arm.ruined.replicas}
        used |= {word for growth in growths for word in GROWTH_COUNTS if growth[word]}
        return [f"{word}: {meaning}" for word, meaning in _MEANINGS.items() if word in used]

    def swept(self, arms: Sequence[ArmSummary]) -> list[str]:
        """What the places in a sweep, such as #2, stand for in these arms' labels."""
        return list(swept_values(self._stored, [arm.name for arm in arms]))

    def name(self, arm: ArmSummary) -> Cell:
        """The arm's label, with the numbers of its footnotes."""
        return Cell(_label(arm) + "".join(f" ({self.notes[mark]})" for mark in arm.marks))

    def costs(self, arms: Sequence[ArmSummary]) -> dict[str, list[Row]]:
        """A table for each thing that these arms are scored against, by title. That of the optimum is empty."""
        tables: dict[str, list[Row]] = {}
        for arm in sorted(arms, key=lambda arm: (arm.apart, arm.optimal_cost is None)):
            tables.setdefault(_reference(arm), []).append(self._costs(arm))
        return {title: filled(rows) for title, rows in tables.items()}

    def _costs(self, arm: ArmSummary) -> Row:
        measures = self._scorings[arm.name].measures
        last, diverged, ruined = measures[-1], self._family.diverged(arm), arm.ruined
        medians = {each: _median(arm[each]) for each in measures if each in (REGRET, self._common, last)}
        mean = INFINITY if diverged else f"≥{number(arm[last].mean_at_least)}"
        mean = number(arm[last].mean) if last == TOTAL_COST else mean
        percents = ruined.share_ci95 and [100 * end for end in ruined.share_ci95]
        row = {
            "arm": self.name(arm),
            **{f"median {measure}".replace("_", " "): cell for measure, cell in medians.items()},
            f"mean {last}".replace("_", " "): Cell(mean, _tally(diverged, "diverged")),
            f"worst {last}".replace("_", " "): Cell(number(arm[last].worst), _tally(ruined.replicas, "ruined")),
            SHARE_RUINED: Cell(f"{number(100 * ruined.replicas / arm.replicas)}%", interval(percents)),
            **({"growth exponent": _growth(arm.growth)} if arm.growth else {}),
            **self._family.cost_columns(arm),
        }
        if arm.yardstick_diverged:
            row[f"median {REGRET}"] = _signed_median(arm[REGRET])
            row["yardstick diverged"] = Cell(f"{arm.yardstick_diverged:,}", f"of {arm.replicas:,}")
        return row

    def comparisons(self) -> dict[str, list[Row]]:
        """A table for each measure that verdicts go by, under its name in prose."""
        labels, tables = {arm.name: _label(arm) for arm in self._arms}, dict[str, list[Row]]()
        for each in self._comparisons:
            row = {"arm": Cell(labels[each.arm]), "against": Cell(labels[each.reference]), **outcome(each)}
            tables.setdefault(self._family.measures[each.by], []).append(row)
        return tables

    @property
    def common_noun(self) -> str:
        """The measure that all arms can be compared by, in prose. `changes` go by it."""
        return self._family.measures[self._common]

    def changes(self) -> list[Row]:
        """The change against the first variant: a row for each other, and a column for each point of a small sweep."""
        arms, rows = self._arms, dict[str, Row]()
        baselines = {arm.name for arm in arms if arm.variant == arms[0].variant}
        others = (each for each in self._comparisons if each.arm not in baselines)
        paired = {each.arm: each[self._common] for each in others if each.reference in baselines}
        if not paired:
            return []
        for arm in arms:
            row = rows.setdefault(arm.variant, {"arm": Cell(printable(arm.variant))})
            row[printable(" ".join(formatting.settings(arm.sweep)))] = _change(paired.get(arm.name))
        points = {tuple(row) for row in rows.values()}
        whole = sum(len(row) - 1 for row in rows.values()) == len(arms)  # or two points read the same
        fits = whole and len(points) == 1 and 2 <= len(points.pop()) - 1 <= _MOST_COLUMNS
        return list(rows.values())[1:] if fits else []

    def running(self) -> list[Row]:
        """What each arm took to run."""
        rows = [
            {
                "arm": self.name(arm),
                **({"optimal cost": Cell(f"{arm.optimal_cost:.6g}")} if arm.optimal_cost is not None else {}),
                **({f"yardstick's cost a {self._family.unit}": _yardstick_cost(arm)} if arm.yardstick else {}),
                **self._family.run_columns(arm),
                "seconds": Cell(number(arm.seconds)),
                "processes": Cell(str(arm.processes)),
                "digest": Cell(arm.digest[:12]),
            }
            for arm in self._arms
        ]
        return filled(rows)

    def html(self, name: str) -> str:
        """The costs and the comparisons, for a notebook."""
        head = f"{name}: {self.headline()}, with 95% intervals"
        tables = {". ".join(filter(None, [head, title])): rows for title, rows in self.costs(self._arms).items()}
        tables |= {f"Paired comparisons of {noun}": rows for noun, rows in self.comparisons().items()}
        footnotes = (f"({place}) {mark}" for mark, place in self.notes.items())
        swept = self.swept(self._arms[:MOST_LISTED])
        lines = filter(None, [*self.missing(), *self.warnings(), *swept, *self.glossary(), *footnotes, self.advice()])
        shown = "".join(formatting.html_table(title, rows, MOST_LISTED) for title, rows in tables.items())
        return f'<div class="tex2jax_ignore mathjax_ignore">{shown}<p>{"<br>".join(map(html_text, lines))}</p></div>'


def outcome(each: Comparison) -> Row:
    return {
        "median difference": _signed_median(each[each.by].difference),
        "median ratio": _signed_median(each[each.by].ratio),
        "higher in": Cell(f"{each.higher:,}"),
        "lower in": Cell(f"{each.lower:,}"),
        "verdict": Cell(each.verdict),
    }


def _reference(arm: ArmSummary) -> str:
    """What an arm is scored against, as the title of its table."""
    if arm.optimal_cost is not None:
        return "Listed apart, against another optimum" * arm.apart
    words = f"regret is against {arm.yardstick}" if arm.yardstick else "there is no model, and so no regret"
    return f"Listed apart; {words}" if arm.apart else words[0].upper() + words[1:]


def _yardstick_cost(arm: ArmSummary) -> Cell:
    return Cell(INFINITY if arm.yardstick_cost is None else f"{arm.yardstick_cost / arm.steps:.6g}", str(arm.yardstick))


def _label(arm: ArmSummary) -> str:
    return formatting.arm_label(arm.name, arm.variant, arm.sweep)


def _tally(count: int, what: str) -> str:
    return f"{count:,} {what}" if count else ""


def _median(centre: Centre) -> Cell:
    return Cell(number(centre.median), interval(centre.median_ci95))


def _signed_median(centre: Centre) -> Cell:
    """The median of what can be negative. None may be an infinity of either sign, so it is shown as unknown."""
    ends = centre.median_ci95
    return Cell(number(centre.median, UNKNOWN), interval(ends) if ends and None not in ends else "")


def _growth(growth: Growth) -> Cell:
    ends = f"[{growth.ci95[0]:z.2f}, {growth.ci95[1]:z.2f}]" if growth.ci95 else ""
    value = growth.status if growth.exponent is None else f"{growth.exponent:z.2f}"
    return Cell(value, " ".join(filter(None, [ends, *(_tally(growth[word], word) for word in GROWTH_COUNTS)])))


def _percent(ratio: float | None) -> str:
    change = math.inf if ratio is None else 100 * (ratio - 1)
    return number(round(change, 2 if abs(change) < 1 else 1 if abs(change) < 10 else 0))


def _change(paired: Paired | None) -> Cell:
    if paired is None or paired.ratio.median is None:
        return Cell(UNKNOWN)
    value, ends = _percent(paired.ratio.median), paired.ratio.median_ci95
    detail = f"[{', '.join(map(_percent, ends))}]" if ends and set(map(_percent, ends)) != {value} else ""
    return Cell(f"{'+' * (value[0] != '-' and value != '0')}{value}%", detail)
