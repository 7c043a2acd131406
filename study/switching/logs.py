"""From a log as it was read to steps in the numbers of a task and a team."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from coseed.agents.switching.cautious import LoggedSteps
from coseed.config.errors import suggestion
from coseed.matrices.labels import shown
from coseed.matrices.values import blaming
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.switching.messages import Steps
from coseed.plant.switching.model import Environment, Team
from coseed.plant.switching.numbering import Numbering
from coseed.plant.switching.policy import name_of
from coseed.plant.switching.seats import Seats
from coseed.switching.log_file import ACTION, AGENT, COST, EPISODE, STATE, STEP, SUCCESSOR, TERMINATED, Log, place_of
from coseed.switching.spec import SwitchingSpec

Names = Sequence[str] | range


def unknown(kind: str, name: str, known: Names) -> str:
    if isinstance(known, range):
        hint = f"Give a number from 0 to {len(known) - 1}."
    elif len(known) <= 20 or get_close_matches(name, known):
        hint = suggestion(name, known)
    else:
        hint = f"Give one of the {len(known):,}: {shown(known)}"
    return f"there is no {kind} {name!r}. {hint}"


def _renumbered(log: Log, columns: list[int], names: list[str], known: Names, kind: str) -> Ints:
    places = {name_of(name): place for place, name in enumerate(known)}
    own = log["steps"][:, columns].astype(np.int64)
    numbers: Ints = np.array([places.get(name, -1) for name in names])[own]
    if len(strange := np.argwhere(numbers < 0)):
        row, column = strange[0]
        raise ValueError(f"{place_of(log, row)}: {unknown(kind, names[own[row, column]], known)}")
    return numbers.T


def numbered(log: Log, states: Names, actions: Names, agents: Names) -> LoggedSteps:
    """The steps, with each name as its place in these lists. Raises ValueError for one that is not there."""
    (agent,) = _renumbered(log, [AGENT], log["agents"], agents, "agent")
    state, successor = _renumbered(log, [STATE, SUCCESSOR], log["states"], states, "state")
    (action,) = _renumbered(log, [ACTION], log["actions"], actions, "action")
    episode, step = log["steps"][:, [EPISODE, STEP]].astype(np.int64).T
    return LoggedSteps(episode, step, state, agent, action, log["steps"][:, COST], successor)


def last_steps(log: Log) -> Mask:
    return np.asarray(np.diff(log["steps"][:, EPISODE], append=-1) != 0)


def endings(log: Log, horizon: int) -> Mask:
    """The steps with which the task came to its end.

    If the log does not say, they lead to a state that was never left, and in which an episode stopped early. That is
    before the log's own time limit, which shows where a longest episode stops in mid-task, and is otherwise taken to
    be the horizon or more.
    """
    steps, is_last = log["steps"], last_steps(log)
    if steps[0, TERMINATED] >= 0:
        return np.asarray(steps[:, TERMINATED] > 0)
    lengths, is_left = steps[:, STEP] + 1, np.isin(steps[:, SUCCESSOR], steps[:, STATE])
    limit = lengths.max() if is_left[lengths == lengths.max()].any() else max(horizon, lengths.max())
    return np.isin(steps[:, SUCCESSOR], steps[is_last & ~is_left & (lengths < limit), SUCCESSOR])


def as_steps(steps: LoggedSteps) -> Steps:
    """What a switcher counts, for the first replica."""
    state, agent, action, successor = np.array([steps.state, steps.agent, steps.action, steps.successor], np.int32)
    return Steps(0 * state, state, agent, action, successor, steps.cost)


def names_in(space: Numbering) -> Names:
    return range(space.size) if space.is_plain else [name_of(space.value(number)) for number in range(space.size)]


def _names(world: Environment) -> list[Names]:
    """What a log calls the states and the actions: their numbers, or a Gymnasium environment's own values."""
    if not world.stepped:
        return [range(world.states), range(world.actions)]
    return [*map(names_in, world.stepped.spaces)]


def _seated(steps: LoggedSteps, seats: Seats) -> LoggedSteps:
    """The steps of a team's own agents, with seats in place of agents."""
    rows, is_own = np.arange(len(steps.step)), steps.agent < len(seats.counted)
    takes_over = (steps.step == 0) | (np.diff(steps.agent, prepend=-1) != 0)
    in_a_row, steps = (1 + rows - np.maximum.accumulate(rows * takes_over))[is_own], steps.where(is_own)
    return steps._replace(agent=np.array([*map(seats.number, steps.agent.tolist(), in_a_row.tolist())], np.int64))


def checked_steps(spec: SwitchingSpec, world: Environment, log: Log, first: Sequence[str] = ()) -> LoggedSteps:
    """A run's `log` in the numbers of its `world`. The agents are numbered from those that come `first`."""
    everyone = list(dict.fromkeys([*first, *(agent.name for each in spec.teams for agent in each.agents)]))
    states, actions = _names(world)
    with blaming("learner.data"):
        steps = numbered(log, states, actions, everyone)
        if (is_over := world.terminal[steps.state]).any():
            row = int(is_over.argmax())
            raise ValueError(f"{place_of(log, row)}: state {steps.state[row]} is terminal, so it has no steps.")
    if world.terminal.any():
        # A Gymnasium environment's table sends every ending to one added state, which no log names.
        laws, successors, _ = world.transitions
        may_end = np.isin(world.law_of[steps.state, steps.action], laws[world.terminal[successors]])
        moved = endings(log, world.horizon) & ~world.terminal[steps.successor] & (may_end | bool(world.stepped))
        steps = steps._replace(successor=np.where(moved, np.flatnonzero(world.terminal)[-1], steps.successor))
    return steps


def earlier_steps(spec: SwitchingSpec, world: Environment, team: Team) -> Steps | None:
    """The steps of `learner.data` that were driven by agents with the names in this `team`."""
    log = spec.learner.data
    return None if log is None else as_steps(_seated(checked_steps(spec, world, log, team.names), team.seats))
