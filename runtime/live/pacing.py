"""A live run: the one loop, with a transport that keeps to the clock."""

import gc
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from math import inf
from time import perf_counter

from coseed.errors import result_or_error
from coseed.runtime.job import Live, Settings
from coseed.runtime.live.record import Logged
from coseed.runtime.live.team import Clock, Link, Team
from coseed.runtime.live.timing import Timing
from coseed.runtime.loop import Lockstep
from coseed.runtime.protocols import LivePlant, Plant, Round
from coseed.runtime.state import measured_by
from coseed.runtime.wire.codec import Message, encode
from coseed.runtime.wire.host import process_name

_NAP_SECONDS = 0.05  # how soon a wait notices a new actor, or that the run is being stopped
NEWS_SECONDS = 0.25
_WARM_UP_STEPS = 3
_LEAST_PATIENCE = 10  # periods


class LiveRun:
    """Step k is taken k periods after the first round, however long earlier steps took.

    It is the `Transport` of its own loop. Other threads may read `step`, `so_far` and `seen_at`, and set `stopping`.
    """

    def __init__(
        self,
        stand_in: Callable[[], Plant],
        live: Live,
        actors: Sequence[Mapping[int, str]],
        link: Link,
        settings: Settings,
        now: Clock = perf_counter,
    ) -> None:
        self._stand_in, self._live, self._now = stand_in, live, now
        self._timing = Timing.empty(live.steps, len(actors))
        self.team = Team(link, now, actors, live.catching_up, settings, Timing.empty(_WARM_UP_STEPS, len(actors)))
        self.step, self.seen_at, self.stopping = 0, now(), threading.Event()
        self.so_far: Message = None
        self._began, self._reviewed, self._measured_at = inf, 0, -inf
        self._patience = max(settings.deadline, _LEAST_PATIENCE * live.period)
        self._plant: LivePlant

    def run(self) -> bytes:
        """What `Lockstep.finish` gives, and then why the machinery could not be stopped after its last step, or None.

        That failure is not raised, because the record is whole and cannot be made again.
        """
        try:
            self._warm_up()
            self._plant = self._live.plant()
            self._began = self._now()
            Lockstep(self._plant, self, None).advance(inf)
            seconds = self._now() - self._began
        except BaseException:
            self.stop_machinery()
            raise
        finally:
            gc.unfreeze()
        unstopped = result_or_error("the plant", self.stop_machinery)
        try:
            self._wait_for_all()
        except BaseException:
            if unstopped:
                raise unstopped from None
            raise
        self._review(self.step + 1)
        timing = {name: array[None] for name, array in self._timing._asdict().items()}
        processes = sorted(self.processes() | {process_name()})
        return encode((self._plant.result() | timing, seconds, processes, str(unstopped) if unstopped else None))

    def logged(self, cursor: int) -> Logged:
        """What a plant that offers `logged(cursor)` has logged from there on. For any thread."""
        logged = getattr(vars(self).get("_plant"), "logged", None)
        return Logged(*logged(cursor)) if logged else Logged(cursor, {})

    def stop_machinery(self) -> None:
        if self._live.machinery:
            self._live.machinery.stop()

    def _warm_up(self) -> None:
        """Agents that are then thrown away take a few steps of the stand-in, which loads and compiles all they need."""
        plant, team = self._stand_in(), self.team
        self._wait_for_all()
        for _ in range(_WARM_UP_STEPS):
            if (round := plant.observe()) is None:
                break
            team.ask(round, may_skip=False)
            self._wait_for_all()
            plant.step(team.answers[round.step])
        team.begin(self._timing)
        gc.collect()
        gc.freeze()  # a full collection would take many periods
        self._wait_for_all()

    def _serve(self, seconds: float) -> None:
        if self.stopping.is_set():
            raise CancelledError
        self.team.serve(max(0.0, min(seconds, _NAP_SECONDS)))
        self.seen_at = self._now()

    def _wait_for_all(self) -> None:
        while not self.team.is_idle():
            self._serve(inf)
            self.team.check(inf)

    def _review(self, stop: int) -> None:
        for step in range(self._reviewed + 1, stop):
            self._plant.review(step, self.team.answers.pop(step))
            self._reviewed = step

    def exchange(self, round: Round) -> dict[int, Message]:
        team, now, live, step = self.team, self._now, self._live, round.step
        is_paced = not round.masks or any(mask.any() for mask in round.masks.values())  # or nothing runs any more
        team.ask(round, may_skip=is_paced)
        self._review(team.first_open_step())
        due = self._began + step * live.period
        if is_paced:
            cutoff = due - live.period + live.answer_within
            self._serve(cutoff - now() if team.is_expected() else 0)
            while team.is_expected() and now() < cutoff:
                self._serve(cutoff - now())
        else:
            self._wait_for_all()
        answers = team.answers[step].copy()
        self._plant.apply(answers)
        for actor in team.owing():
            self._timing.late[step - 1, actor] = True
        team.check(self._patience)
        if now() > self._measured_at + NEWS_SECONDS:
            self.so_far, self._measured_at = measured_by(self._plant, 0), now()
        if is_paced:
            while now() < due:
                self._serve(due - now())
            self._timing.lag[step - 1] = now() - due
        self.step = step
        return answers

    def processes(self) -> set[str]:
        return self.team.processes

    def save(self) -> dict[int, Message]:
        raise TypeError("a live plant cannot go back to a checkpoint")

    def close(self) -> None:
        pass
