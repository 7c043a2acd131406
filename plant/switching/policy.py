"""A switching policy that can be asked, saved and loaded."""

import operator
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from unicodedata import normalize
from zipfile import BadZipFile

import numpy as np

from coseed.errors import InputError
from coseed.plant.switching.model import Choices
from coseed.plant.switching.seats import Seats

_WHOLE = re.compile(r"(-?\d+)\.(?!000$)0+")  # 1.000 may be a thousand


def name_of(value: Any) -> str:
    """A state or an action as text, so that 3, 3.0 and "3" are one, whichever library's numbers they are."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(sorted(f'{key!r}: {name_of(part)}' for key, part in value.items()))}}}"
    if isinstance(value, tuple | list) or getattr(value, "ndim", False):
        return f"({', '.join(map(name_of, value))})"
    text = normalize("NFC", str(value).strip())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def check_index(name: str, index: int, count: int) -> None:
    if not 0 <= operator.index(index) < count:
        raise InputError(f"there is no {name} {index}. Give one from 0 to {count - 1}.")


@dataclass(frozen=True, eq=False)
class SwitchingPolicy:
    """A rule that says which agent has control at each step of an episode.

    Attributes
    ----------
    agents
        The agents' names, in the order of the study's team.
    choices
        An array over (step, previous agent, state) of the index in `agents` of the one who gets control. If an
        agent tires, further indices follow for each of its steps in a row.
    states
        The states' names, if they have any. `choices` then has the states in this order. A log's policy has one more
        at the end, which stands for every state that the log lacks.
    counted
        For each agent, the most steps in a row that the policy tells apart. It is empty if no agent tires.
    """

    agents: tuple[str, ...]
    choices: Choices = field(repr=False)
    states: tuple[str, ...] = field(default=(), repr=False)
    counted: tuple[int, ...] = ()

    @cached_property
    def _seats(self) -> Seats:
        return Seats(self.counted or [0] * len(self.agents))

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.states)}

    def column(self, state: Any) -> int:
        """A state's place along the last axis of `choices`.

        Parameters
        ----------
        state
            Its number from 0, or its name.
        """
        if self.states:
            if (column := self._columns.get(name_of(state), len(self.states))) == self.choices.shape[2]:
                raise InputError(f"there is no state {name_of(state)!r}. Give one like {self.states[0]!r}.")
            return column
        check_index("state", state, self.choices.shape[2])
        return operator.index(state)

    def controller(self, state: Any, step: int = 0, previous: str | None = None, in_a_row: int | None = None) -> str:
        """The agent who should have control now.

        Parameters
        ----------
        state
            The present state, as the log, the `Switcher` or the Gymnasium environment has it, or else its number.
        step
            The step of the episode, from 0.
        previous
            The name of the agent who had control in the step before. It may be left out only at step 0, before
            which the first agent has control.
        in_a_row
            The steps in a row that `previous` has driven. It is needed only if that agent tires.

        Returns
        -------
        str
            The agent's name.
        """
        if previous is None and step:
            raise InputError("after step 0 the answer depends on who has control. Give `previous`.")
        if previous is not None and previous not in self.agents:
            raise InputError(f"there is no agent {previous!r}. Give one of {', '.join(self.agents)}.")
        check_index("step", step, len(self.choices))
        seats, agent = self._seats, self.agents.index(previous or self.agents[0])
        if step and seats.counted[agent] and not (in_a_row and 0 < in_a_row <= step):
            raise InputError(f"{previous!r} tires. Give its steps in a row as `in_a_row`, from 1 to {step}.")
        seat = seats.number(agent, (in_a_row or 0) if step and seats.counted[agent] else 0)
        return self.agents[int(seats.owner[self.choices[step, seat, self.column(state)]])]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy .npz archive with the arrays `agents`, `choices`, `states` and `counted`.

        Parameters
        ----------
        path
            The file to write, under exactly this name. An existing one is replaced.
        """
        with open(path, "wb") as file:
            np.savez_compressed(
                file, agents=self.agents, choices=self.choices, states=self.states, counted=self.counted
            )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SwitchingPolicy":
        """Read a policy that `save` wrote. Any other file raises `InputError`.

        Parameters
        ----------
        path
            The file to read.
        """
        remedy = "Give a file written by SwitchingPolicy.save."
        try:
            with open(path, "rb") as file, np.load(file) as archive:
                agents, choices = tuple(map(str, archive["agents"])), archive["choices"]
                states = tuple(map(str, archive.get("states", ())))
                counted = tuple(map(int, archive.get("counted", ())))
        except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
            raise InputError(f"{path} cannot be read as a switching policy ({error}). {remedy}") from None
        seats = len(agents) + sum(map(abs, counted))
        fits = choices.dtype == np.uint8 and choices.ndim == 3 and choices.shape[1] == seats
        fits = fits and len(states) in (0, choices.shape[2] - 1, choices.shape[2])
        fits = fits and len(counted) in (0, len(agents))
        if not (fits and choices.size and choices.max() < seats):
            raise InputError(f"{path}: its choices do not fit its {len(agents)} agents. {remedy}")
        return cls(agents, choices, states, counted)
