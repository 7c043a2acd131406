"""A summary as tables of text, for the terminal and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from coseed.phrases import UNKNOWN, counted, interval, number, printable
from coseed.results import ArmResult, Results

NOUNS = {"regret": "regret", "excess": "excess cost"}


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


def _mean(found: Mapping[str, Any], diverged: int) -> Cell:
    return Cell(number(found["mean"]), f"{diverged:,} diverged" if diverged else interval(found["ci95"]))


def _growth(found: Mapping[str, Any]) -> Cell:
    ends = "[{:.2f}, {:.2f}]".format(*found["ci95"]) if found["ci95"] else ""
    return Cell(UNKNOWN if found["exponent"] is None else f"{found['exponent']:.2f}", ends)


def costs(results: Results, arms: Sequence[ArmResult]) -> list[Row]:
    numbers, rows = notes(results), []
    for arm in arms:
        entry, row = arm.summary, {"arm": _name(arm, numbers)}
        for measure in filter(entry.__contains__, NOUNS):
            row[f"median {measure}"] = _median(entry[measure])
            row[f"mean {measure}"] = _mean(entry[measure], entry.get("diverged", 0))
        row["growth exponent"] = _growth(entry["growth"])
        if "disagreed" in entry:
            row["disagreed"] = Cell(number(entry["disagreed"], UNKNOWN), f"of {entry['replicas']:,}")
        rows.append(row)
    return rows


def _ends(found: Mapping[str, Any], centre: str, key: str) -> Cell:
    """None may be an infinity of either sign here, so it is shown as unknown."""
    ends = found[key]
    return Cell(number(found[centre], UNKNOWN), interval(ends) if ends and None not in ends else "")


def comparisons(results: Results) -> list[Row]:
    labels = {arm.name: arm.label for arm in results}
    return [
        {
            "arm": Cell(labels[found["arm"]]),
            "against": Cell(labels[found["reference"]]),
            "median difference": _ends(found[found["by"]]["difference"], "median", "median_ci95"),
            "mean difference": _ends(found[found["by"]]["difference"], "mean", "ci95"),
            "median ratio": _ends(found[found["by"]]["ratio"], "median", "median_ci95"),
            "verdict": Cell(found["verdict"]),
        }
        for found in results.summary["comparisons"]
    ]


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
