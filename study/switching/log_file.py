"""Reading a log of episodes: a row for each step, in any order, with states and actions as numbers or text."""

import re
from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from coseed.config.context import Context
from coseed.matrices.files import read_text
from coseed.matrices.labels import UNIT, is_frame
from coseed.matrices.records import Records, of_frame, of_text
from coseed.matrices.values import AS_IS, is_file, matrix_of
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.switching.policy import name_of
from coseed.plant.switching.tables import MAX_COST

_HEADINGS = {
    "episode": "episodeid ep",
    "step": "timestep",
    "state": "observation obs",
    "agent": "driver controller",
    "action": "",
    "cost": "reward",
    "next_state": "nextstate successor nextobservation nextobs",
    "terminated": "",
}
_ROLES = {heading: role for role, others in _HEADINGS.items() for heading in (role, *others.split())}
_FLAGS = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
PLACE, EPISODE, STEP, STATE, AGENT, ACTION, COST, SUCCESSOR, TERMINATED = range(9)


class Log(TypedDict):
    """A log in the form that is stored with a study.

    `steps` is sorted, and has the columns above: first the line or row of the source, and last -1 if that does not say
    where the task ended. Episodes and steps count from 0, and names go by their places in the three lists.
    """

    file: str
    steps: Floats
    states: list[str]
    actions: list[str]
    agents: list[str]


def place_of(log: Log, row: int) -> str:
    number = int(log["steps"][row, PLACE])
    return f"{log['file']}: line {number}" if log["file"] else f"row {number}"


def _word(heading: str) -> str:
    return re.sub(r"[\s_.-]", "", UNIT.sub("", heading.lower()))


def _role(heading: str) -> str | None:
    return None if heading.startswith("-") else _ROLES.get(_word(heading))


def _numbered(cells: list[str]) -> tuple[list[str], Ints]:
    """The names in an order that does not depend on the rows', and each cell's place among them."""
    named = {cell: name_of(cell) for cell in set(cells)}
    names = sorted(set(named.values()), key=lambda name: (len(name) if name.isdecimal() else np.inf, name))
    places = {name: place for place, name in enumerate(names)}
    return names, np.array([places[named[cell]] for cell in cells])


def _flags(records: Records, place: int) -> list[int]:
    flags = [_FLAGS.get(name_of(cell).lower(), -1) for cell in records.texts(place)]
    if -1 in flags:
        number = list(records.rows)[flags.index(-1)]
        raise ValueError(f"{records.unit} {number}: terminated is {records.rows[number][place]!r}. Write 0 or 1.")
    return flags


def _check_sequence(steps: Floats, episodes: list[str], states: list[str], unit: str) -> None:
    """Each episode begins with the log's first step, and each step begins where the one before ended."""
    before, first = np.roll(steps, 1, axis=0), min(1, max(0, steps[:, STEP].min()))
    goes_on = np.diff(steps[:, EPISODE], prepend=-1) == 0
    due = np.where(goes_on, before[:, STEP] + 1, first)
    jumps, is_over = steps[:, STATE] != before[:, SUCCESSOR], before[:, TERMINATED] > 0
    wrong = np.flatnonzero((steps[:, STEP] != due) | (goes_on & (jumps | is_over)))
    if not len(wrong):
        return
    row = wrong[steps[wrong, PLACE].argmin()]
    this, last, other = steps[row], before[row], f"{unit} {before[row, PLACE]:.0f}"
    if goes_on[row] and this[STEP] == last[STEP]:
        cause = f"is also in {other}. Remove one, or give each episode a name of its own"
    elif this[STEP] != due[row]:
        cause = f"comes where step {due[row]:g} is due. Add the missing steps, or remove the episode"
    elif is_over[row]:
        cause = f"comes after the task terminated in {other}. Mend one of them"
    else:
        state, successor = states[int(this[STATE])], states[int(last[SUCCESSOR])]
        cause = f"begins in the state {state!r}, but the step before, in {other}, led to {successor!r}. Mend one"
    episode = episodes[int(this[EPISODE])]
    raise ValueError(f"{unit} {this[PLACE]:.0f}: step {this[STEP]:g} of episode {episode!r} {cause}.")


def _of_records(records: Records, file: str) -> Log:
    at = records.columns(_role, list(_HEADINGS)[:-1])
    steps = np.full((len(records.rows), 9), -1.0)
    steps[:, PLACE], steps[:, STEP] = list(records.rows), records.numbers(at["step"])
    costs, is_reward = records.numbers(at["cost"]), _word(records.header[at["cost"]]) == "reward"
    steps[:, COST] = 0.0 - costs if is_reward else costs + 0.0
    if (large := abs(costs) > MAX_COST).any():
        raise ValueError(f"{records.unit} {steps[large.argmax(), PLACE]:.0f}: its cost is beyond {MAX_COST:g}.")
    episodes, steps[:, EPISODE] = _numbered(records.texts(at["episode"]))
    agents, steps[:, AGENT] = _numbered(records.texts(at["agent"]))
    actions, steps[:, ACTION] = _numbered(records.texts(at["action"]))
    if "terminated" in at:
        steps[:, TERMINATED] = _flags(records, at["terminated"])
        for row in compress(records.rows.values(), steps[:, TERMINATED]):  # the last step need lead nowhere
            row[at["next_state"]] = row[at["next_state"]] or row[at["state"]]
    states, both = _numbered(records.texts(at["state"]) + records.texts(at["next_state"]))
    steps[:, STATE], steps[:, SUCCESSOR] = both.reshape(2, -1)
    steps = steps[np.lexsort((steps[:, STEP], steps[:, EPISODE]))]
    _check_sequence(steps, episodes, states, records.unit)
    steps[:, STEP] -= steps[0, STEP]
    return Log(file=file, steps=steps, states=states, actions=actions, agents=agents)


def _of_file(file: str, folder: Path) -> Log:
    text = read_text(file, folder)
    try:
        return _of_records(of_text(text, _role), file)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _of_frame(frame: Any) -> Log:
    return _of_records(of_frame(frame, name_of), "")


def read_log(value: object, context: Context) -> Log:
    """The log in a file or a DataFrame, or as it was stored. Raises ValueError."""
    if is_frame(value):
        return context.once_for_objects(_of_frame, value)
    if is_file(value):
        return context.once(_of_file, str(value), context.folder)
    if not isinstance(value, Mapping) or set(value) != set(Log.__annotations__):
        raise ValueError("it is not a log. Name a CSV file, or give a DataFrame.")
    states, actions, agents = (list(value[key]) for key in ("states", "actions", "agents"))
    steps = matrix_of(value["steps"], context)
    return Log(file=value["file"], steps=steps, states=states, actions=actions, agents=agents)


def _validated(value: object, info: ValidationInfo) -> Log:
    return read_log(value, info.context or Context(Path.cwd()))


LogKey = Annotated[Any, PlainValidator(_validated), AS_IS, WithJsonSchema({"type": "string"})]
