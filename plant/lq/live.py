"""The LQ plant of a live run, which has an input for an agent that gives none."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats
from coseed.plant.lq.dynamics import Dynamics
from coseed.plant.lq.external.rig import Rig
from coseed.plant.lq.messages import Answer, make_answer
from coseed.plant.lq.routing import InformationStructure
from coseed.plant.lq.scoring import ScoringModel
from coseed.plant.lq.simulator import LinearPlant, Recording
from coseed.runtime.protocols import Round


class Fallback(NamedTuple):
    """A missing input is held for `hold` steps, and then is `safe`. Before any answer, `first` is held."""

    first: Floats
    safe: Floats
    hold: int
    limits: Floats


class LiveLinearPlant(LinearPlant):
    """A `LivePlant` of one replica. The groups that are `told` get their last applied input beside their own states.

    If it is `measured`, its states cannot be worked out again, so it logs them all, and the inputs.
    """

    def __init__(
        self,
        fallback: Fallback,
        told: frozenset[int],
        rig: Rig | None,
        measured: bool,
        dynamics: Callable[[], Dynamics],
        scoring: ScoringModel,
        information: InformationStructure,
        recording: Recording,
    ) -> None:
        super().__init__(dynamics, scoring, information, replace(recording, disagreement=False))
        self._fallback, self._told, self._rig, self._compares = fallback, told, rig, recording.disagreement
        self._inputs = [slice(*information.inputs[[group.start, group.stop]]) for group in information.groups]
        self._missed, self._reviewed = [0] * len(self._inputs), 0
        self._dynamics.u[...] = fallback.first
        self._states = np.full((1, measured * (self._steps[-1] + 1), self._dynamics.x.shape[1]), np.nan)
        self._applied = np.full((1, measured * self._steps[-1], self._dynamics.u.shape[1]), np.nan)
        self._states[:, :1], self._logged = self._dynamics.x, 0

    def observe(self) -> Round | None:
        if round := super().observe():
            for group in self._told:
                applied = self._dynamics.u[:, self._inputs[group]].copy() if round.step > 1 else None
                round.own[group] = round.own[group], applied
        return round

    def _actions(self, answers: Mapping[int, Answer]) -> Floats:
        u, fallback = self._dynamics.u.copy(), self._fallback
        for group, inputs in enumerate(self._inputs):
            if group in answers:
                u[:, inputs] = answers[group][0]
            elif self._missed[group] >= fallback.hold:
                u[:, inputs] = fallback.safe[inputs]
        return u

    def apply(self, answers: Mapping[int, Answer]) -> None:
        if self._rig and not self._dynamics.diverged_at[0]:
            self._rig.apply(np.clip(self._actions(answers)[0], *self._fallback.limits), self._step)

    def step(self, answers: Mapping[int, Answer]) -> None:
        """Reports wait for `review`, so that agents are compared at equal steps."""
        self._dynamics.u[...] = self._actions(answers)
        self._missed = [0 if group in answers else count + 1 for group, count in enumerate(self._missed)]
        super().step({group: make_answer((*answers[group][:2], None)) for group in sorted(answers)})
        self._states[:, self._step - 1 : self._step] = self._dynamics.next_x
        self._applied[:, self._logged : self._logged + 1] = self._dynamics.u
        self._logged += 1
        if self._rig and self._dynamics.diverged_at[0]:
            self._rig.stop()

    def review(self, step: int, answers: Mapping[int, Answer]) -> None:
        reports = {group: report for group in sorted(answers) if (report := answers[group][2])}
        if self._compares and (reports or self._recorder.is_split):
            self._recorder.note(step, reports)
        if self._traced:
            self._trace.episode_start[:, step - 1] = self._recorder.episode_starts()
        if step == self._steps[self._reviewed]:
            self._record(self._reviewed, reports)
            self._reviewed += 1

    def state(self) -> dict[str, Any] | None:
        return None

    def logged(self, first: int) -> tuple[int, dict[str, Floats]]:
        """The number of states so far, those from the `first` on, and the inputs that led to them."""
        steps = self._logged
        states, inputs = self._states[:, first : steps + 1], self._applied[:, max(first - 1, 0) : steps]
        return steps + 1, {"measured_x": states, "applied_u": inputs} if self._states.size else {}

    def result(self) -> dict[str, NDArray[np.generic]]:
        return super().result() | self.logged(0)[1]
