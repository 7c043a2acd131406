"""A switching policy that can be asked, saved and loaded."""

import operator
import os
from dataclasses import dataclass
from zipfile import BadZipFile

import numpy as np

from coseed.errors import InputError
from coseed.plant.switching.model import Choices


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
        An array over (step, previous agent, state) of the index in `agents` of the one who gets control.
    """

    agents: tuple[str, ...]
    choices: Choices

    def controller(self, state: int, step: int = 0, previous: str | None = None) -> str:
        """The agent who should have control now.

        Parameters
        ----------
        state
            The number of the present state, from 0.
        step
            The step of the episode, from 0.
        previous
            The name of the agent who had control in the step before. It may be left out only at step 0, before
            which the first agent has control.

        Returns
        -------
        str
            The agent's name.
        """
        horizon, _, states = self.choices.shape
        if previous is None and step:
            raise InputError("after step 0 the answer depends on who has control. Give `previous`.")
        if previous is not None and previous not in self.agents:
            raise InputError(f"there is no agent {previous!r}. Give one of {', '.join(self.agents)}.")
        check_index("state", state, states)
        check_index("step", step, horizon)
        return self.agents[int(self.choices[step, self.agents.index(previous or self.agents[0]), state])]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy .npz archive with the arrays `agents` and `choices`.

        Parameters
        ----------
        path
            The file to write, under exactly this name. An existing one is replaced.
        """
        with open(path, "wb") as file:
            np.savez_compressed(file, agents=np.array(self.agents), choices=self.choices)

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
        except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
            raise InputError(f"{path} cannot be read as a switching policy ({error}). {remedy}") from None
        fits = choices.dtype == np.uint8 and choices.ndim == 3 and choices.shape[1] == len(agents)
        if not (fits and choices.size and choices.max() < len(agents)):
            raise InputError(f"{path}: its choices do not fit its {len(agents)} agents. {remedy}")
        return cls(agents, choices)
