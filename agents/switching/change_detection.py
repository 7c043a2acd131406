"""Noticing that an agent has changed, from its counts of actions in each view.

A few windows reach back over the latest episodes. If nothing has changed, a window's actions in a view are a draw
without replacement from all that were seen there. Two tests ask whether they are. The first finds a change that is
spread over many views, where the window's actions are rarer than usual, or more common. The second finds one in a
single view, by its likelihood ratio.
"""

from typing import ClassVar

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.draws import log
from coseed.numerics.jit import bind, kernel
from coseed.runtime.state import Saved

_GROWTHS = np.array([0.02, 0.08, 0.3, 1.0])  # each window starts anew once the episodes have grown by its share
_RARITY = 14.0  # a test raises a false alarm about exp(-14) of the time


@kernel
def _information(count: float, total: float) -> float:
    return count * log(count / total) if count else 0.0


@kernel
def evidence(choices: Ints, before: Ints) -> float:
    """Roughly minus the logarithm of the chance that one agent's counts since `before` differ so much by luck."""
    excess = variance = jump = largest = 0.0
    tested = 0
    for view in range(len(choices)):
        total = old = 0.0
        for action in range(choices.shape[1]):
            total, old = total + choices[view, action], old + before[view, action]
        if not 0 < old < total:
            continue
        new, mean, square, ratio, rarest, commonest, taken = total - old, 0.0, 0.0, 0.0, 1.0, 0.0, 0
        for action in range(choices.shape[1]):
            count = choices[view, action]
            if count:
                share, recent = count / total, count - before[view, action]
                excess, mean, square = excess + recent * share, mean + share**2, square + share**2 * share
                rarest, commonest, taken = min(rarest, share), max(commonest, share), taken + 1
                ratio += _information(recent, new) + _information(count - recent, old) - _information(count, total)
        excess -= new * mean
        variance += new * old / (total - 1) * max(0.0, square - mean**2)
        jump = max(jump, commonest - mean, mean - rarest)
        largest, tested = max(largest, ratio / (1 + (taken - 1) / _RARITY * 2)), tested + 1
    spread = excess**2 / (2 * (variance + jump * abs(excess) / 3)) if variance > 0 else 0.0  # Bernstein's inequality
    return max(spread, largest - log(float(max(1, tested))))


@kernel
def _forget(choices: Ints, marks: Ints, ends: Ints, are_fresh: Mask) -> None:
    for replica in range(len(choices)):
        for agent in range(len(ends) - 1):
            first, end, highest = ends[agent], ends[agent + 1], 0.0
            for window in range(0 if are_fresh[replica, agent] else marks.shape[1]):
                highest = max(highest, evidence(choices[replica, first:end], marks[replica, window, first:end]))
            # The window that raised an alarm holds steps from before the change, so it is dropped in its turn.
            if are_fresh[replica, agent] or highest > _RARITY:
                for view in range(first, end):
                    for action in range(choices.shape[2]):
                        choices[replica, view, action] -= marks[replica, 0, view, action]
                        for window in range(marks.shape[1]):
                            marks[replica, window, view, action] = 0
            are_fresh[replica, agent] = highest > _RARITY


class ChangeDetector(Saved):
    """Watches `choices[replica, view, action]`, in which agent d has the views from `ends[d]` to `ends[d + 1]`.

    `marks[replica, window]` are those counts at the window's start. `alarms[replica, agent]` are those of the last
    review, and `changed_at` the episode of the last change.
    """

    saved: ClassVar = {"marks": "marks", "starts": "starts", "alarms": "alarms", "changed_at": "changed_at"}

    def __init__(self, choices: Ints, ends: Ints) -> None:
        self._ends = ends
        self.marks = np.zeros((len(choices), len(_GROWTHS), *choices.shape[1:]), np.int64)
        self.starts: Floats = np.zeros(len(_GROWTHS))
        self.alarms = np.zeros((len(choices), len(ends) - 1), np.bool_)
        self.changed_at = np.zeros(self.alarms.shape)
        self._forget = bind(_forget, choices, self.marks, self._ends, self.alarms)

    def review(self, choices: Ints, episode: int) -> None:
        """Of an agent who has changed, keep only the counts of the shortest window."""
        if (are_full := episode >= np.floor(self.starts * (1 + _GROWTHS)))[0]:
            self._forget(choices, self.marks, self._ends, self.alarms)
            self.changed_at[self.alarms] = self.starts[0]
            self.marks[:, are_full], self.starts[are_full] = choices[:, None], episode
