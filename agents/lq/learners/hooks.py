"""Calling a learner. Kernels check nothing, so all that a user's hook returns is checked here."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.learners.base import Episode, Learner
from coseed.agents.lq.return_checks import as_floats
from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.sampler import GAIN_HOOK, Sampler

_MEANINGS = {
    "model": "[A B] side by side",
    "gain": "a row for each of (u1, c) and a column for each of (x1, s), like episode.gain",
    "model_batch": "[A B] for each of the replicas",
    "gain_batch": "like planner.gains[replicas]",
}


def _author(kind: type, *methods: str) -> type:
    """The class that has the last word on any of these methods."""
    return next(base for base in kind.__mro__ if any(name in vars(base) for name in methods))


def _is_users(kind: type, *methods: str) -> bool:
    return not vars(_author(kind, *methods)).get("is_built_in")


def has_batched_hook(kind: type) -> bool:
    return _is_users(kind, "model_batch") or _is_users(kind, "gain_batch")


class Hooks:
    """A learner's hooks in batched form. `gains` is None if it plays its models' own gains."""

    def __init__(self, learner: Learner, sampler: Sampler, planner: Planner, inbox: Inbox) -> None:
        kind = type(learner)
        self._learner, self._name = learner, kind.__name__
        self._sampler, self._planner = sampler, planner
        if not hasattr(learner, "notes"):
            raise AgentError(f"{self._name}.__init__ must call super().__init__(knowledge).")
        self.posterior = posterior = learner.make_posterior(inbox.regression)
        self.min_episode = self._length(learner.min_episode, "min_episode is")
        if np.size(learner.probes):
            self._check_probes((inbox.inputs.shape[2], planner.gains.shape[2]))
        self.probing = self._probing if _is_users(kind, "probing") else learner.probing
        self.longest_episode = self._longest if _is_users(kind, "longest_episode") else learner.longest_episode
        self.models: Callable[[Ints, int, int], Floats] = partial(learner.model_batch, posterior, sampler)
        if _is_users(kind, "model", "model_batch"):
            self.models = self._models
        self.gains: Callable[[Ints, int], Floats] | None = None
        if _is_users(kind, "gain", "gain_batch"):
            self.gains = self._gains
        elif _author(kind, "gain", "gain_batch") is not Learner:
            self.gains = partial(learner.gain_batch, posterior, sampler, planner=planner)

    def _is_batched(self, hook: str) -> bool:
        return f"{hook}_batch" in vars(_author(type(self._learner), hook, f"{hook}_batch"))

    def _check_probes(self, shape: tuple[int, int]) -> None:
        """A kernel reads them in place."""
        probes = self._learner.probes
        is_kept = any(probes is note for note in self._learner.notes.values())
        if not (is_kept and probes.shape[1:] == shape and probes.dtype == np.float64):
            raise AgentError(f'{self._name}: probes must come from self.keep("probes", np.zeros({shape})).')

    def _length(self, steps: object, source: str) -> int:
        if not isinstance(steps, Integral) or not 1 <= int(steps) <= 2**62:
            raise AgentError(f"{self._name}.{source} {steps!r}. It must be a whole number of steps, from 1.")
        return int(steps)

    def _longest(self, step: int) -> int | None:
        steps = self._learner.longest_episode(step)
        return None if steps is None else self._length(steps, "longest_episode returned")

    def _probing(self, step: int) -> float:
        size: object = self._learner.probing(step)
        if not isinstance(size, Real) or not 0 <= float(size) < math.inf:
            raise AgentError(f"{self._name}.probing returned {size!r}. It must be a finite number, from 0.")
        return float(size)

    def _checked(self, hook: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
        array = as_floats(value, shape, f"{self._name}.{hook} returned {{}}", _MEANINGS[hook], lenient=True)
        if not np.isfinite(array).all():
            raise AgentError(f"{self._name}.{hook} returned NaN or infinity. Every entry must be finite.")
        return array

    def _models(self, replicas: Ints, step: int, attempt: int) -> Floats:
        shape = self.posterior.shape
        if not self._is_batched("model"):
            return self._each("model", replicas, step, attempt, shape)
        models = self._learner.model_batch(self.posterior, self._sampler, replicas.copy(), step, attempt)
        return self._checked("model_batch", models, (len(replicas), *shape))

    def _gains(self, replicas: Ints, step: int) -> Floats:
        _, states, inputs = self._planner.gains.shape
        if not self._is_batched("gain"):
            return self._each("gain", replicas, step, GAIN_HOOK, (inputs, states)).transpose(0, 2, 1)
        gains = self._learner.gain_batch(self.posterior, self._sampler, replicas.copy(), step, self._planner)
        return self._checked("gain_batch", gains, (len(replicas), states, inputs))

    def _each(self, hook: str, replicas: Ints, step: int, attempt: int, shape: tuple[int, ...]) -> Floats:
        learner, out = self._learner, np.empty((len(replicas), *shape))
        attributes = vars(learner).copy()
        for index, replica in enumerate(replicas.tolist()):
            notes = {name: note[replica].copy() for name, note in learner.notes.items()}
            episode = Episode(self.posterior, self._sampler, self._planner, replica, step, attempt, notes)
            out[index] = self._checked(hook, getattr(learner, hook)(episode), shape)
            for name, value in episode.notes.items():
                self._store(name, value, replica)
        for name, value in vars(learner).items():
            if name not in attributes or attributes[name] is not value:
                raise AgentError(
                    f"{self._name}.{hook} set self.{name}, which all replicas of a batch share. "
                    f'Call self.keep("{name}", ...) in __init__, and use episode.notes["{name}"].'
                )
        return out

    def _store(self, name: str, value: ArrayLike, replica: int) -> None:
        if name not in self._learner.notes:
            raise AgentError(f'{self._name} has no note {name!r}. Call self.keep("{name}", ...) in __init__.')
        note, source = self._learner.notes[name], f"{self._name} set the note {name!r} to"
        as_floats(value, note.shape[1:], source + " {}", "as it was kept", lenient=True)
        if not np.can_cast(np.asarray(value).dtype, note.dtype, "same_kind"):
            raise AgentError(f"{source} {value!r}, but it was kept as {note.dtype}. Keep a float, such as 0.0.")
        note[replica] = np.reshape(value, note.shape[1:])
