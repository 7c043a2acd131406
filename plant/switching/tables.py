"""From a user's tables to a checked environment or policy. States and actions count from 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import InputError
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.switching.model import Environment, Indices, Stepped, Transitions

MAX_PAIRS = 10_000_000  # of a state and an action
MAX_COST = 1e100  # so that no total overflows
_NOISE = 1e-6  # what arithmetic in single precision does to a probability


@dataclass(frozen=True)
class Entries:
    """A sparse table: a row for each entry, with its indices and then its value. Repeated entries add up."""

    rows: ArrayLike


Table = ArrayLike | Entries


def _numbers(table: Table, key: str) -> Floats:
    try:
        array = np.asarray(table, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{key} is not a table of numbers with rows of equal length.") from None
    if not (fits := np.abs(np.atleast_1d(array)) <= MAX_COST).all():
        row = np.argwhere(~fits)[0][0]
        raise InputError(f"{key}: row {row} holds a value that is not finite, or beyond {MAX_COST:g}. Replace it.")
    return array


def whole_numbers(table: Table, key: str, what: str, limit: int) -> Ints:
    """The table as indices below `limit`. `what` names one of them in an error."""
    array = np.atleast_1d(_numbers(table, key))
    if (wrong := (array != np.floor(array)) | (array < 0) | (array >= limit)).any():
        raise InputError(
            f"{key}: row {np.argwhere(wrong)[0][0]} has the {what} {array[wrong][0]:g}. "
            f"Give a whole number from 0 to {limit - 1}."
        )
    return array.astype(np.int64)


def _columns(entries: Entries, key: str, limits: dict[str, int], value: str) -> tuple[list[Ints], Floats]:
    rows = np.atleast_2d(_numbers(entries.rows, key))
    if rows.ndim != 2 or rows.shape[1] != len(limits) + 1 or not len(rows):
        raise InputError(f"{key} has shape {rows.shape}. Give rows of ({', '.join(limits)}, {value}).")
    return [whole_numbers(rows[:, i], key, *named) for i, named in enumerate(limits.items())], rows[:, -1]


def _vector(array: Floats, length: int) -> bool:
    return array.ndim <= 2 and array.size == length == max(array.shape, default=1)


def _padded(table: Table, world: Environment, key: str) -> Table:
    """A last state that is terminal, such as the one added to a Gymnasium environment, needs no row."""
    if isinstance(table, Entries) or not world.terminal[-1]:
        return table
    array, live = _numbers(table, key), world.states - 1
    if array.shape == (live, world.actions) or _vector(array, live):
        array = array if array.shape == (live, world.actions) else array.ravel()
        return np.append(array, array[-1:], axis=0)
    return array


def by_state_and_action(table: Table, key: str, shape: tuple[int, int], value: str) -> Floats:
    """A (state, action) table, or a vector over the states."""
    if isinstance(table, Entries):
        indices, values = _columns(table, key, {"state": shape[0], "action": shape[1]}, value)
        dense = np.zeros(shape)
        np.add.at(dense, tuple(indices), values)
        return dense
    array = _numbers(table, key)
    if array.shape != shape and not _vector(array, shape[0]):
        hint = " If the first row is a header of column numbers, remove it."
        raise InputError(
            f"{key} has shape {array.shape}, but there are {shape[0]} states and {shape[1]} actions. "
            f"Give a row for each state and a column for each action, {shape}."
            + (hint if array.shape[:1] == (shape[0] + 1,) else "")
        )
    return array if array.shape == shape else array.ravel()


def _normalised(rows: Ints, chances: Floats, needed: Mask, key: str, name: Callable[[int], str]) -> Floats:
    """Each row's chances, scaled to sum to 1. A sum may be off by the rounding of its own decimals."""
    if (negative := chances < -_NOISE).any():
        first = negative.argmax()
        raise InputError(
            f"{key}: {name(rows[first])} has the negative probability {chances[first]:g}. Correct that entry."
        )
    chances = np.maximum(chances, 0)
    sums = np.bincount(rows, chances, len(needed))
    wrong = needed & (np.abs(sums - 1) > _NOISE)
    for decimals in range(3, 8):
        if not wrong.any():
            break
        finer = np.bincount(rows, np.abs(chances - chances.round(decimals)) > 1e-12, len(needed))
        slack = np.minimum(0.01, np.bincount(rows, chances > 0, len(needed)) * 0.4999 * 10.0**-decimals)
        wrong &= (finer > 0) | (np.abs(sums - 1) >= slack)
    if wrong.any():
        row, others = int(wrong.argmax()), int(wrong.sum()) - 1
        raise InputError(
            f"{key}: the probabilities of {name(row)} sum to {sums[row]:.9g}, not 1. "
            f"Correct that row{f' and {others} more like it' if others else ''}."
            + (" States and actions count from 0." if row == 0 and not sums[row] else "")
        )
    return np.asarray(chances / np.where(needed, sums, 1)[rows])


def _transition_entries(table: Table, key: str) -> tuple[tuple[int, int], Ints, Ints, Floats]:
    """(states, actions), and each entry's row state * actions + action, successor and probability."""
    if isinstance(table, Entries):
        limits = dict.fromkeys(("state", "action", "successor"), MAX_PAIRS)
        (state, action, successor), chances = _columns(table, key, limits, "probability")
        states, actions = int(max(state.max(), successor.max())) + 1, int(action.max()) + 1
        return (states, actions), state * actions + action, successor, chances
    array = _numbers(table, key)
    *leading, states = array.shape or (0,)
    stacked = len(leading) == 1 and states and leading[0] % states == 0
    if not (stacked or (len(leading) == 2 and leading[0] == states)) or 0 in array.shape:
        raise InputError(
            f"{key} has shape {array.shape}. Give (states, actions, states); or (states * actions, states), "
            "whose row is state * actions + action; or { entries = ... }, with rows of (state, action, "
            "successor, probability)."
        )
    if array.shape[1:] == (4,) and array[:, :3].max() > 1 + _NOISE and not (array[:, :3] % 1).any():
        raise InputError(
            f"{key} looks like rows of (state, action, successor, probability). Write {{ entries = ... }}."
        )
    array = array.reshape(-1, states)
    rows, successors = np.nonzero(array)
    return (states, len(array) // states), rows, successors, array[rows, successors]


def _start(start: ArrayLike, states: int, key: str) -> Floats:
    array = _numbers(start, key)
    if array.ndim == 0:
        return np.asarray(np.arange(states) == whole_numbers(array, key, "state", states), np.float64)
    if not _vector(array, states):
        raise InputError(f"{key} has shape {array.shape}. Give one state, or {states} probabilities.")
    return _normalised(np.zeros(states, np.int64), array.ravel(), np.ones(1, np.bool_), key, lambda _: "the start")


def _terminal(terminal: ArrayLike, states: int, key: str) -> Mask:
    numbers = whole_numbers(terminal, key, "state", states)
    if numbers.size == states > 2 and numbers.max() <= 1:
        raise InputError(f"{key} has a 0 or 1 for each state. List the numbers of the terminal states instead.")
    return np.isin(np.arange(states), numbers)


def environment(
    transitions: Table, costs: Table, horizon: int, start: ArrayLike = 0, terminal: ArrayLike = ()
) -> Environment:
    """A checked environment. Costs may be a vector over the states. A terminal state needs no transitions."""
    key = "environment.transitions"
    shape, rows, successors, chances = _transition_entries(transitions, key)
    states, actions = shape
    if states * actions > MAX_PAIRS:
        raise InputError(
            f"{key} has {states:,} states and {actions:,} actions; the limit is {MAX_PAIRS:,} pairs. "
            "Number the states from 0 without gaps, or merge some."
        )
    ends = _terminal(terminal, states, "environment.terminal")
    live = np.repeat(~ends, actions)

    def name(row: int) -> str:
        place = "" if isinstance(transitions, Entries) else f" (row {row})"
        return f"state {row // actions}, action {row % actions}{place}"

    chances = _normalised(rows, chances, live, key, name)
    kept, stays = live[rows] & (chances > 0), np.flatnonzero(~live)
    rows, successors = np.append(rows[kept], stays), np.append(successors[kept], stays // actions)
    codes, entry = np.unique(successors * len(live) + rows, return_inverse=True)
    chances = np.asarray(np.bincount(entry, np.append(chances[kept], np.ones(len(stays)))), np.float64)
    step_costs = by_state_and_action(costs, "environment.costs", shape, "cost")
    return Environment(
        costs=np.array(np.broadcast_to(step_costs.reshape(states, -1), shape), order="C"),
        law_of=np.arange(len(live), dtype=np.int32).reshape(shape),
        transitions=Transitions((codes % len(live)).astype(np.int32), (codes // len(live)).astype(np.int32), chances),
        start=_start(start, states, "environment.start"),
        terminal=ends,
        horizon=horizon,
    )


def stepped_environment(stepped: Stepped, horizon: int) -> Environment:
    """The sizes of an environment that has no tables. A terminal state is added as the last."""
    states, actions = shape = (stepped.spaces.states.size + 1, stepped.spaces.actions.size)
    if states * actions > MAX_PAIRS:
        raise InputError(
            f"environment.gymnasium: it has over {MAX_PAIRS:,} pairs of an observation and an action, which is the "
            f"limit. Merge observations in a wrapper. {stepped.reason}"
        )
    law_of, none = np.arange(states * actions, dtype=np.int32).reshape(shape), np.zeros(0, np.int32)
    transitions, terminal = Transitions(none, none, np.zeros(0)), np.arange(states) == states - 1
    return Environment(np.zeros(shape), law_of, transitions, np.zeros(states), terminal, horizon, stepped)


def policy(table: Table, world: Environment, key: str) -> Floats:
    """p(a | s), from a table of it or from a vector with each state's action. Terminal states need no row."""
    states, actions = shape = (world.states, world.actions)
    array = by_state_and_action(_padded(table, world, key), key, shape, "probability")
    if array.ndim == 1:
        array = (whole_numbers(array, key, "action", actions)[:, None] == np.arange(actions)).astype(np.float64)
    rows = np.repeat(np.arange(states), actions)
    chances = _normalised(rows, array.ravel(), ~world.terminal, key, lambda row: f"state {row} (row {row})")
    return np.where(world.terminal[:, None], 1 / actions, chances.reshape(shape))


def greedy_policy(table: Table, world: Environment, key: str) -> Floats:
    """The policy of a Q-table, which takes the action of the highest value, and the first of several.

    The table may have an axis, and its entries a column, for each part of an observation and of an action.
    """
    shape = (world.states, world.actions)
    if world.stepped and isinstance(table, Entries):
        (states, actions), rows = world.stepped.spaces, np.atleast_2d(_numbers(table.rows, key))
        digits, parts = rows[:, :-1].astype(np.int64).tolist(), len(states.shape)
        try:
            places = [(states.of_digits(row[:parts]), actions.of_digits(row[parts:])) for row in digits]
        except ValueError:
            raise InputError(f"{key} has an entry that is no observation and action of the environment.") from None
        table = Entries(np.column_stack([places, rows[:, -1]]))
    elif world.stepped and _numbers(table, key).shape == sum((space.shape for space in world.stepped.spaces), ()):
        table = np.reshape(_numbers(table, key), (-1, world.actions))
    values = by_state_and_action(_padded(table, world, key), key, shape, "value")
    if values.ndim == 1:
        raise InputError(f"{key} has one number for each state. Give a value for each state and action.")
    return policy(values.argmax(axis=1), world, key)


def _groups(labels: Floats, live: Mask) -> tuple[Indices, Ints]:
    """Labels numbered from 0, and for each item the first live one with its label."""
    order = np.argsort(~live, kind="stable")
    _, firsts, numbers = np.unique(labels[order], return_index=True, return_inverse=True)
    groups = np.empty(len(labels), np.int32)
    groups[order] = numbers
    return groups, order[firsts][groups]


def declared_laws(labels: Table, world: Environment, key: str) -> Indices:
    """Numbers for the (state, action) pairs, from labels that are equal only where the laws are."""
    from scipy.sparse import csr_array

    shape = (world.states, world.actions)
    array = by_state_and_action(_padded(labels, world, key), key, shape, "label")
    array = np.broadcast_to(array.reshape(shape[0], -1), shape)
    live = np.repeat(~world.terminal, world.actions)
    groups, firsts = _groups(array.ravel(), live)
    laws, successors, chances = world.transitions
    table, law_of = csr_array((chances, (laws, successors))), world.law_of.ravel()
    pairs = np.flatnonzero(live & (law_of != law_of[firsts]))
    gaps = (table[law_of[pairs]] - table[law_of[firsts[pairs]]]).tocoo()
    if (differ := gaps.row[np.abs(gaps.data) > _NOISE]).size:
        one, other = (divmod(int(pair), world.actions) for pair in (firsts[pairs[differ[0]]], pairs[differ[0]]))
        raise InputError(
            f"{key}: (state, action) {one} and {other} have the same label, but different transition "
            "probabilities. Give them different labels."
        )
    return groups.reshape(shape)


def declared_views(labels: Table, chances: Floats, world: Environment, key: str) -> Indices:
    """Numbers for the states, from labels that are equal only where an agent's policy `chances` is."""
    array = _numbers(_padded(labels, world, key), key)
    if not _vector(array, world.states):
        raise InputError(f"{key} has shape {array.shape}. Give one label for each of the {world.states} states.")
    groups, firsts = _groups(array.ravel(), ~world.terminal)
    if (differ := ~world.terminal & (np.abs(chances - chances[firsts]).max(axis=1) > _NOISE)).any():
        state = differ.argmax()
        raise InputError(
            f"{key}: states {firsts[state]} and {state} have the same label, but the agent acts "
            "differently in them. Give them different labels."
        )
    return groups
