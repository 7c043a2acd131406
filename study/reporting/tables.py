"""A summary as tables of text, for the terminal and for the report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from coseed.analysis.results import ArmResult, Results
from coseed.formatting import INFINITY, UNKNOWN, counted, interval, number, printable, settings

NOUNS = {"regret": "regret", "excess": "excess cost"}
SHARE_RUINED = "share ruined"
PACES = ("runaway", "linear")  # the counts of replicas in an arm's `growth`
_MOST_COLUMNS = 8


class Cell(NamedTuple):
    value: str
    detail: str = ""


Row = dict[str, Cell]  # by heading


def notes(results: Results) -> dict[str, int]:
    """The arms' marks, numbered as footnotes."""
    marks = dict.fromkeys(mark for arm in results for mark in arm.summary["marks"])
    return {mark: place for place, mark in enumerate(marks, 1)}


def _name(arm: ArmResult, numbers: Mapping[str, int]) -> Cell:
    return Cell(arm.label + "".join(f" ({numbers[mark]})" for mark in arm.summary["marks"]))


def _median(found: Mapping[str, Any]) -> Cell:
    return Cell(number(found["median"]), interval(found["median_ci95"]))


def _tally(count: int, what: str) -> str:
    return f"{count:,} {what}" if count else ""


def _mean(found: Mapping[str, Any], diverged: int) -> Cell:
    return Cell(INFINITY if diverged else f"≥{number(found['mean_at_least'])}", _tally(diverged, "diverged"))


def _growth(found: Mapping[str, Any]) -> Cell:
    ends = "[{:z.2f}, {:z.2f}]".format(*found["ci95"]) if found["ci95"] else ""
    value = found["status"] if found["exponent"] is None else f"{found['exponent']:z.2f}"
    return Cell(value, " ".join(filter(None, [ends, *(_tally(found[word], word) for word in PACES)])))


def _ruined(found: Mapping[str, Any], replicas: int) -> Cell:
    ends = found["share_ci95"] and [100 * end for end in found["share_ci95"]]
    return Cell(f"{number(100 * found['replicas'] / replicas)}%", interval(ends))


def costs(results: Results, arms: Sequence[ArmResult]) -> list[Row]:
    numbers, rows = notes(results), []
    for arm in arms:
        entry, row = arm.summary, {"arm": _name(arm, numbers)}
        for measure in filter(entry.__contains__, NOUNS):
            row[f"median {measure}"] = _median(entry[measure])
        measure = entry["growth"]["of"]
        row[f"mean {measure}"] = _mean(entry[measure], entry.get("diverged", 0))
        row[f"worst {measure}"] = Cell(number(entry[measure]["worst"]), _tally(entry["ruined"]["replicas"], "ruined"))
        row[SHARE_RUINED] = _ruined(entry["ruined"], entry["replicas"])
        row["growth exponent"] = _growth(entry["growth"])
        if "disagreed" in entry:
            row["disagreed"] = Cell(number(entry["disagreed"], UNKNOWN), f"of {entry['replicas']:,}")
        rows.append(row)
    return rows


def glossary(arms: Sequence[ArmResult]) -> list[str]:
    """What the words in these arms' rows of `costs` mean."""
    meanings = {
        "ruined": "diverged, or over 10 times the median and 1% of the optimal total cost",
        "runaway": "the replica is running away: its cost grows faster than linearly, and still speeds up",
        "linear": "the replica's cost keeps growing at a steady rate or more",
        "superlinear": "the median replica's cost has grown faster than linearly, so there is no exponent",
        "transient": "early costs still shape the curve, so there is no exponent yet",
        "stopped": "most replicas added nothing in the last two thirds of the run",
    }
    used = {arm.summary["growth"]["status"] for arm in arms}
    used |= {"ruined" for arm in arms if arm.summary["ruined"]["replicas"]}
    used |= {word for arm in arms for word in PACES if arm.summary["growth"][word]}
    return [f"{word}: {meaning}" for word, meaning in meanings.items() if word in used]


def _signed_median(found: Mapping[str, Any]) -> Cell:
    """None may be an infinity of either sign here, so it is shown as unknown."""
    ends = found["median_ci95"]
    return Cell(number(found["median"], UNKNOWN), interval(ends) if ends and None not in ends else "")


def comparisons(results: Results) -> list[Row]:
    labels = {arm.name: arm.label for arm in results}
    return [
        {
            "arm": Cell(labels[found["arm"]]),
            "against": Cell(labels[found["reference"]]),
            "median difference": _signed_median(found[found["by"]]["difference"]),
            "median ratio": _signed_median(found[found["by"]]["ratio"]),
            "higher in": Cell(f"{found['higher']:,}"),
            "lower in": Cell(f"{found['lower']:,}"),
            "verdict": Cell(found["verdict"]),
        }
        for found in results.summary["comparisons"]
    ]


def _changes(results: Results) -> dict[str, dict[str, Any]]:
    """By arm, its paired ratio to the first variant at the same point of the sweep."""
    baselines = {arm.name for arm in results if arm.variant == results.arms[0].variant}
    pairs = (found for found in results.summary["comparisons"] if found["arm"] not in baselines)
    return {found["arm"]: found[found["by"]]["ratio"] for found in pairs if found["reference"] in baselines}


def _percent(ratio: float | None) -> str:
    change = math.inf if ratio is None else 100 * (ratio - 1)
    return number(round(change, 2 if abs(change) < 1 else 1 if abs(change) < 10 else 0))


def _change(ratio: Mapping[str, Any] | None) -> Cell:
    if ratio is None or ratio["median"] is None:
        return Cell(UNKNOWN)
    value, ends = _percent(ratio["median"]), ratio["median_ci95"]
    detail = f"[{', '.join(map(_percent, ends))}]" if ends and set(map(_percent, ends)) != {value} else ""
    return Cell(f"{'+' * (value[0] != '-' and value != '0')}{value}%", detail)


def grid(results: Results) -> list[Row]:
    """The changes, with a row for each variant and a column for each point of a small sweep. Otherwise nothing."""
    ratios, rows = _changes(results), dict[str, Row]()
    for arm in results if ratios else ():
        row = rows.setdefault(arm.variant, {"arm": Cell(printable(arm.variant))})
        row[printable(" ".join(settings(arm.sweep)))] = _change(ratios.get(arm.name))
    points = {tuple(row) for row in rows.values()}
    whole = sum(len(row) - 1 for row in rows.values()) == len(results.arms)  # or two points read the same
    return list(rows.values())[1:] if whole and len(points) == 1 and 2 <= len(points.pop()) - 1 <= _MOST_COLUMNS else []


def _range(spread: Mapping[str, Any] | None, missing: str) -> Cell:
    if spread is None:
        return Cell(UNKNOWN)
    low, high = number(spread["min"], missing), number(spread["max"], missing)
    return Cell(number(spread["median"], missing), f"{low} to {high}" if low != high else "")


def agreement(results: Results) -> list[Row]:
    """Nothing, unless agents disagreed or ran out of attempts somewhere."""
    numbers, rows = notes(results), []
    arms = [arm for arm in results if arm.summary.get("disagreement")]
    for arm in arms if any(arm.summary["disagreed"] or arm.summary["exhausted"]["replicas"] for arm in arms) else ():
        found, exhausted = arm.summary["disagreement"], arm.summary["exhausted"]
        blamed = [Cell(f"agent {each['agent']}", f"in {each['replicas']:,}") for each in found["at_fault"]]
        where = f"in {counted(exhausted['replicas'], 'replica')}" if exhausted["replicas"] else ""
        rows.append(
            {
                "arm": _name(arm, numbers),
                "first step": _range(found["first_step"], UNKNOWN),
                "most at fault": blamed[0] if blamed else Cell(UNKNOWN),
                "steps to agree again": _range(found["steps_to_agree"], "never"),
                "steps in disagreement": Cell(f"{number(100 * found['share_of_steps'])}%"),
                "apart at the end": Cell(f"{found['at_end']:,}", f"of {arm.summary['replicas']:,}"),
                "exhausted episodes": Cell(f"{exhausted['episodes']:,}", where),
            }
        )
    return rows


def running(results: Results) -> list[Row]:
    numbers = notes(results)
    return [
        {
            "arm": _name(arm, numbers),
            "optimal cost": Cell(f"{arm.summary['optimal_cost']:.6g}"),
            **{key.replace("_", " "): Cell(number(value)) for key, value in arm.summary.get("traffic", {}).items()},
            "seconds": Cell(number(arm.summary["seconds"])),
            "processes": Cell(str(arm.summary["processes"])),
            "digest": Cell(arm.summary["digest"][:12]),
        }
        for arm in results
    ]


def headline(results: Results) -> str:
    def span(key: str, noun: str) -> str:
        values = [arm.summary[key] for arm in results]
        return (f"{min(values):,} to " if min(values) < max(values) else "") + counted(max(values), noun)

    return f"{counted(len(results.arms), 'arm')}, {span('replicas', 'replica')} of {span('steps', results.unit)}"


def warnings(results: Results) -> list[str]:
    return list(dict.fromkeys(printable(warning) for arm in results for warning in arm.summary["warnings"]))
