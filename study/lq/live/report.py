"""The report's tables of a live run: how long each agent took, and how well the plant kept time."""

import numpy as np
from numpy.typing import NDArray

from coseed.analysis.results import ArmResult, Results, tables_of
from coseed.analysis.text_tables import MOST_LISTED
from coseed.formatting import UNKNOWN, Cell, Row, number

_MOST_PROCESSES = 40
_OF_AGENTS = (
    "Latency is the time in milliseconds from an observation to its answer. Agents that share a process share a row. "
    f"Of a team with more than {_MOST_PROCESSES} processes, those with the most late answers are shown."
)
_OF_PLANT = "The time in milliseconds by which the plant's steps began after they were due."


def _milliseconds(seconds: NDArray[np.float32]) -> Row:
    known, names = 1e3 * seconds[~np.isnan(seconds)], ("median", "99%", "largest")
    values = np.quantile(known, [0.5, 0.99, 1], method="inverted_cdf").tolist() if known.size else [None] * len(names)
    return {name: Cell(number(value, UNKNOWN)) for name, value in zip(names, values, strict=True)}


def _agents(arm: ArmResult) -> list[Row]:
    late, rows = arm["late"].sum(axis=(0, 1)), []
    steps = np.count_nonzero(~np.isnan(arm["lag"]))
    for process in np.sort(np.argsort(-late, kind="stable")[:_MOST_PROCESSES]):
        first, last = arm["process_agents"][process]
        misses = Cell(f"{late[process]:,}", f"{number(100 * late[process] / steps)}%")
        name = Cell(f"{first}" if first == last else f"{first} to {last}")
        rows.append({"agent": name, "late": misses, **_milliseconds(arm["latency"][:, :, process])})
    return rows


def live_tables(results: Results) -> list[tuple[str, str, list[Row]]]:
    """Each table with its heading and explanation, if an arm was live."""
    name, arms = tables_of(results).name, [arm for arm in results if "late" in arm.arrays][:MOST_LISTED]
    agents = [{"arm": name(arm.summary), **row} for arm in arms for row in _agents(arm)]
    plants = [
        {"arm": name(arm.summary), "period": Cell(number(1e3 * float(arm["period"]))), **_milliseconds(arm["lag"])}
        for arm in arms
    ]
    return [("Latency and late answers", _OF_AGENTS, agents), ("The plant's lag", _OF_PLANT, plants)] * bool(arms)
