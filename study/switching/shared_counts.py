"""The counts of the environment that a `Switcher` tells other teams, and those that it has heard from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coseed.errors import InputError
from coseed.plant.switching.messages import Tally

# By (state, action, successor): the number of such steps, and the sums of their costs and squared costs.
Totals = dict[tuple[int, int, int], tuple[int, float, float]]
_NONE = (0, 0.0, 0.0)
_MOST_STEPS = 2**31 - 1


def _rows(totals: Totals) -> list[list[float]]:
    return [[*key, *sums] for key, sums in sorted(totals.items())]


def _totals(rows: Any) -> Totals:
    return {(int(s), int(a), int(t)): (int(n), float(total), float(squares)) for s, a, t, n, total, squares in rows}


class Ledger:
    """Totals only ever grow, so they may arrive late, twice or out of order. The last successor is the task's end."""

    def __init__(self, states: list[str], actions: list[str]) -> None:
        self._names = {"states": states, "actions": actions}
        self._own: Totals = {}
        self._heard: dict[str, Totals] = {}

    def add(self, state: int, action: int, successor: int, cost: float) -> None:
        times, total, squares = self._own.get((state, action, successor), _NONE)
        self._own[state, action, successor] = times + 1, total + cost, squares + cost * cost

    def own(self) -> dict[str, Any]:
        return {kind: list(names) for kind, names in self._names.items()} | {"steps": _rows(self._own)}

    def _checked(self, counts: Mapping[str, Any]) -> Totals:
        try:
            theirs = {kind: list(counts[kind]) for kind in self._names}
            rows = np.array(counts["steps"], float).reshape(len(counts["steps"]), 6)
        except (LookupError, TypeError, ValueError):
            raise InputError("these are not counts. Give what another switcher's counts() returned.") from None
        if theirs != self._names:
            raise InputError("these counts are of other states or actions. Give all teams the same, in one order.")
        states, actions = map(len, theirs.values())
        whole, limits = rows[:, :4], (states, actions, states + 1, _MOST_STEPS)
        if not (np.isfinite(rows).all() and ((whole >= 0) & (whole < limits) & (whole % 1 == 0)).all()):
            raise InputError("these counts are damaged. Give what another switcher's counts() returned.")
        return _totals(rows.tolist())

    def news(self, counts: Mapping[str, Any], team: str) -> Tally:
        """What a team's counts add to those that it gave before."""
        totals, heard, added = self._checked(counts), self._heard.setdefault(team, {}), []
        for key, sums in totals.items():
            if sums[0] > (before := heard.get(key, _NONE))[0]:
                added.append([*key, *(new - old for new, old in zip(sums, before, strict=True))])
                heard[key] = sums
        rows = np.array(added).reshape(-1, 6)
        state, action, successor, times = rows[:, :4].T.astype(np.int32, order="C")
        return Tally(0 * state, state, action, successor, times, rows[:, 4:])

    def state(self) -> dict[str, Any]:
        return {"own": _rows(self._own), "heard": {team: _rows(totals) for team, totals in self._heard.items()}}

    def restore(self, state: dict[str, Any]) -> None:
        self._own, self._heard = _totals(state["own"]), {team: _totals(rows) for team, rows in state["heard"].items()}
