"""A study's switcher as an object for a user's own loop. This file keeps the books, and the learner does the rest."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from coseed.agents.switching.switcher import SwitcherConfig
from coseed.config.context import Context
from coseed.config.validation import validated
from coseed.errors import InputError
from coseed.matrices.values import blaming
from coseed.numerics.keys import derive_keys
from coseed.plant.switching.messages import SharedCounts, Steps
from coseed.plant.switching.policy import SwitchingPolicy, name_of
from coseed.plant.switching.tables import MAX_COST
from coseed.runtime.protocols import Observation
from coseed.runtime.wire.codec import MalformedMessageError, decode, encode
from coseed.storage.files import write_bytes
from coseed.switching.learners import learning_switcher
from coseed.switching.log_file import read_log
from coseed.switching.logs import Names, as_steps, endings, numbered, unknown
from coseed.switching.loop_settings import LoopSettings
from coseed.switching.shared_counts import Ledger

_FORMAT = "coseed.switching.Switcher 1"
_FOREVER = 2**62  # episodes, so that no plan is the last
_BLOCK = 8192  # the most steps that wait to be counted, beside the present episode's
_NOTHING_SHARED = SharedCounts(None, {})


def _place(places: dict[str, int], value: object, kind: str, names: Names) -> int:
    if (place := places.get(name_of(value))) is None:
        raise InputError(unknown(kind, name_of(value), names))
    return place


class Switcher:
    """Learns which agent should have control, from the steps that your own loop shows it.

    It needs no table of transitions, costs or policies. It plans between episodes, within `observe`, so `choose` only
    looks its answer up. Use one object from one thread.

    Parameters
    ----------
    states, actions
        How many there are, if they are numbered from 0, or else a list of them: numbers, text or tuples.
    agents
        The agents' names, or a dict with each one's cost for a step in control. The first has control before an
        episode's first step.
    horizon
        The most steps of an episode. After so many, the next step begins a new one.
    switch_cost
        The cost of a change of controller, or a matrix with a row for each previous agent.
    costs
        The cost of each state and action, if you know it. By default it is learned from the steps.
        Here and in `known` and `switch_cost`, a DataFrame is read by its labels.
    known
        The policies that you know, by the agents' names, each with a probability for each state and action.
    learner
        The keys of a study's `[learner]`, such as `{"name": "psrl-mc"}`. Its `data` is a log to start from.
    seed
        The source of the randomness of `"psrl-mc"`.
    """

    def __init__(
        self,
        states: int | Iterable[Any],
        actions: int | Iterable[Any],
        agents: Iterable[str] | Mapping[str, float],
        horizon: int,
        *,
        switch_cost: ArrayLike = 0.0,
        costs: ArrayLike | None = None,
        known: Mapping[str, ArrayLike] | None = None,
        learner: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        learner = dict(learner or {})
        log = learner.pop("data", None)
        given: dict[str, object] = {"states": states, "actions": actions, "agents": agents, "horizon": horizon}
        given |= {"switch_cost": switch_cost, "costs": costs, "known": known or {}, "learner": learner, "seed": seed}
        self._settings = settings = validated(LoopSettings, given)
        self._agents, self._end = tuple(settings.agents), len(settings.state_names)
        self._states, self._actions, self._seats = (
            {name_of(name): place for place, name in enumerate(names)}
            for names in (settings.state_names, settings.action_names, self._agents)
        )
        told, policies = settings.told()
        earlier = None if log is None else self._read(log)
        config = SwitcherConfig(settings.horizon, told, self._agents, policies, log=earlier, learns_costs=costs is None)
        keys = derive_keys(settings.seed, range(1), "switcher", 0)
        self._learner = learning_switcher(settings.learner, config, keys, _FOREVER)()
        self._ledger = Ledger([*self._states], [*self._actions])
        self._waiting: list[tuple[int, int, int, int, float]] = []
        self._episodes = self._step = self._previous = self._state = 0
        self._choices = np.zeros(self._learner.policy_shape[1:], np.uint8)
        self._learn()

    def _read(self, source: object) -> Steps:
        settings = self._settings
        with blaming("learner.data"):
            log = read_log(source, Context(Path.cwd()))
            steps = numbered(log, settings.state_names, settings.action_names, self._agents)
        return as_steps(steps._replace(successor=np.where(endings(log, settings.horizon), self._end, steps.successor)))

    @property
    def episodes(self) -> int:
        """The number of episodes that have ended."""
        return self._episodes

    @property
    def policy(self) -> SwitchingPolicy:
        """The policy that `choose` follows now. It still tries agents about whom it knows little."""
        names = self._settings.state_names
        return SwitchingPolicy(
            self._agents, self._choices[..., :-1].copy(), () if isinstance(names, range) else (*names,)
        )

    def choose(self, state: Any) -> str:
        """The name of the agent who should take the next step. Asking changes nothing.

        Parameters
        ----------
        state
            The present state.
        """
        place = _place(self._states, state, "state", self._settings.state_names)
        return self._agents[int(self._choices[self._step, self._previous, place])]

    def observe(
        self,
        state: Any,
        agent: str,
        action: Any,
        cost: float,
        next_state: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from a step. One that is refused with `InputError` changes nothing.

        Parameters
        ----------
        state, agent, action
            Where the step began, who really drove, whether chosen or not, and what that agent did.
        cost
            What the step cost, or minus its reward, without the costs of control and of switching.
        next_state
            Where it led. This is not read if the task terminated.
        terminated
            Whether the task came to its end, so that nothing more could be paid.
        truncated
            Whether the episode was stopped although the task could have gone on.
        """
        names = self._settings.state_names
        here, driver = _place(self._states, state, "state", names), _place(self._seats, agent, "agent", self._agents)
        move = _place(self._actions, action, "action", self._settings.action_names)
        there = self._end if terminated else _place(self._states, next_state, "state", names)
        if not (hasattr(cost, "__float__") and not getattr(cost, "ndim", 0) and math.fabs(cost) <= MAX_COST):
            raise InputError(f"the cost {cost!r:.60} is not a finite number up to {MAX_COST:g}.")
        if self._step and here != self._state:
            raise InputError(
                f"this step begins in the state {state!r}, but the one before led to {names[self._state]!r}. Observe "
                "every step, and end an episode with terminated, truncated or end_episode()."
            )
        is_over = bool(terminated or truncated) or self._step + 1 == self._settings.horizon
        self._waiting.append((here, driver, move, there, float(cost)))
        self._ledger.add(here, move, there, float(cost))
        self._step, self._previous, self._state = self._step + 1, driver, there
        if is_over:
            self.end_episode()

    def end_episode(self) -> None:
        """Give up the episode that is under way, if there is one. Its steps still count."""
        if self._step:
            self._episodes, self._step, self._previous = self._episodes + 1, 0, 0
            if self._episodes >= self._learner.due or len(self._waiting) >= _BLOCK:
                self._learn()

    def _learn(self) -> None:
        """One round of the switchers, as a study's plant would have it."""
        rows, self._waiting = np.array(self._waiting).reshape(-1, 5), []
        state, agent, action, successor = rows[:, :4].T.astype(np.int32, order="C")
        steps = Steps(0 * state, state, agent, action, successor, rows[:, 4])
        policies, _ = self._learner.act(Observation(self._episodes, (self._episodes, _NOTHING_SHARED), steps))
        if policies is not None:
            self._choices = policies[0]

    def counts(self) -> dict[str, Any]:
        """What `observe` has shown this switcher of the environment, as JSON values for another's `learn_from`.

        They say how often each state and action led to each state, and at what cost, but not who drove or when.
        """
        return self._ledger.own()

    def learn_from(self, counts: Mapping[str, Any], team: str) -> None:
        """Add another team's counts of the same environment. They are used from the next plan on.

        Parameters
        ----------
        counts
            What that team's switcher returned from `counts()`.
        team
            Your name for that team. Only what is new since its last counts is added, so nothing counts twice.
        """
        if self._learner.layer != "environment":
            raise InputError('"ucrl2" does not learn the environment apart from the agents. Use another learner.')
        nothing = Steps(*np.zeros((5, 0), np.int32))
        self._learner.count(nothing, SharedCounts(self._ledger.news(counts, str(team)), {}))
        if not (self._episodes or self._step):  # a new team need not wait for its first episode to end
            self._choices = self._learner.plan(0)[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that the switcher holds, also in the middle of an episode. Nothing is pickled.

        Parameters
        ----------
        path
            The file to write. An existing one is replaced only once the new one is whole.
        """
        body = self._encoded()
        write_bytes(Path(path), encode((_FORMAT, crc32(body), body)))

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return self._decoded, (self._encoded(),)  # the learner's compiled functions cannot be pickled

    def _encoded(self) -> bytes:
        parts = {"settings": self._settings.model_dump(), "learner": self._learner.state(), "choices": self._choices}
        clock = self._episodes, self._step, self._previous, self._state
        return encode(parts | {"ledger": self._ledger.state(), "waiting": self._waiting, "clock": clock})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The switcher that `save` wrote, which goes on exactly as that one would. Other files raise `InputError`.

        Parameters
        ----------
        path
            The file to read.
        """
        try:
            form, checksum, body = decode(Path(path).read_bytes())
            if form != _FORMAT or checksum != crc32(body):
                raise ValueError("it is damaged, or from a newer coseed")
        except OSError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
        except (ValueError, TypeError, MalformedMessageError) as error:
            raise InputError(f"{path} is not a file that Switcher.save wrote ({error}). Give one that is.") from None
        return cls._decoded(body)

    @classmethod
    def _decoded(cls, body: bytes) -> Self:
        saved = decode(body)
        switcher = cls(**saved["settings"])
        switcher._learner.restore(saved["learner"])
        switcher._ledger.restore(saved["ledger"])
        switcher._choices, switcher._waiting = saved["choices"], list(saved["waiting"])
        switcher._episodes, switcher._step, switcher._previous, switcher._state = saved["clock"]
        return switcher
