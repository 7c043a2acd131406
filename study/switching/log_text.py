"""What `coseed solve` prints of a log: costs with as many digits as the log supports, who drives, and whom to watch."""

import math
from collections.abc import Iterator, Sequence

from coseed.formatting import UNKNOWN, counted, number, printable
from coseed.switching.results import SwitchingSolution, TeamSolution

_MOST_STATES, _IN_A_LINE = 20, 4


def _listed(states: Sequence[str]) -> list[str]:
    """In quotes, since a name may hold spaces and commas."""
    rest = len(states) - _MOST_STATES
    parts = [*map(repr, states[:_MOST_STATES]), *[f"and {rest:,} more"] * (rest > 0)]
    return [f"{part}," for part in parts[:-1]] + parts[-1:]


def _table(rows: Sequence[Sequence[str]], names: int) -> Iterator[str]:
    """The first columns hold names, and the others numbers."""
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{'<' if place < names else '>'}{widths[place]}}" for place, cell in enumerate(row))
        yield "  " + "   ".join(cells)


def _costs(team: TeamSolution) -> Iterator[str]:
    costs = {"this policy": (team.optimal_cost, *team.interval)}
    costs |= {f"{name} alone": (cost, *team.alone_intervals[name]) for name, cost in team.alone.items()}
    widths = [high - low for cost, low, high in costs.values() if low is not None and high - low > 1e-9 * abs(cost)]
    decimals = max(0, 1 - math.floor(math.log10(min(widths)))) if widths else None  # two digits of the narrowest

    def shown(value: float | None) -> str:
        return number(value, UNKNOWN) if value is None or decimals is None else f"{value:z,.{decimals}f}"

    rows = [
        (name, shown(cost), UNKNOWN if low is None else f"{shown(low)} to {shown(high)}")
        for name, (cost, low, high) in costs.items()
    ]
    yield from _table([("", "cost", "95% interval"), *rows], 1)
    if team.interval[0] is None:
        yield "The log is too short for intervals, so these costs may be far off."
    elif any(low is not None and low < team.interval[1] for low, _ in team.alone_intervals.values()):
        yield "The intervals do not show that this policy beats the best agent alone."


def _drivers(team: TeamSolution) -> Iterator[str]:
    for name, states in team.drives_in.items():
        if team.alone[name] is None:
            yield f"  {name} is not in the log, and never drives."
        else:
            where = ", and is the usual driver in" if states else "."
            yield f"  {name} drives {team.control_share[name]:.0%} of the steps{where}"
        named = _listed(states)
        yield from ("    " + " ".join(named[first : first + _IN_A_LINE]) for first in range(0, len(named), _IN_A_LINE))


def log_lines(solution: SwitchingSolution) -> Iterator[str]:
    log, (team,) = solution.log, solution.teams
    sizes = f"{counted(solution.states, 'state')} and {counted(solution.actions, 'action')}"
    yield f"The log has {counted(log.episodes, 'episode')} and {counted(log.steps, 'step')}, with {sizes}."
    yield f"The task ends in {' '.join(_listed(log.terminal))}." if log.terminal else "No state ends the task."
    if log.cut_short:
        yield f"The log cuts off {counted(log.cut_short, 'episode')} before the horizon."
    yield from ("", f"Estimated cost of an episode of up to {counted(solution.horizon, 'step')}, with the fees:")
    yield from _costs(team)
    yield from ("", f"This policy switches {team.switches:.1f} times in an average episode.", *_drivers(team), "")
    if team.more_data:
        rows = [(each.state, each.agent, f"{each.steps:,}", number(each.gain)) for each in team.more_data]
        yield "Where more data would help most:"
        yield from _table([("state", "agent to watch", "steps logged", "likely saving per episode"), *rows], 2)
    else:
        yield "No state stands out in which more data on the logged agents would help."
