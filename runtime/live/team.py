"""The agents of a live plant, each at its own pace. Does no I/O itself.

Each process has a queue of the rounds that it owes an answer to, and is sent them one at a time. The plant also keeps
its last saved state and the rounds that it has answered since. A new process that is given both ends up with the very
bits of the lost one, and learns nothing that the lost one did not know.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from coseed.errors import AgentError, ProgramLostError, StuckError
from coseed.runtime.job import Settings
from coseed.runtime.live.timing import Timing
from coseed.runtime.protocols import Round
from coseed.runtime.wire.codec import MalformedMessageError, Message
from coseed.runtime.wire.messages import RESTORE, ROUND, SAVE, Writer, read_reply, restore_request, save_request
from coseed.runtime.wire.transport import FIRST_STEP_ALLOWANCE, actor_name

Clock = Callable[[], float]
_SAVING_SECONDS = 1.0  # between the saves of agents that are quick to save


class Link(Protocol):
    """A carrier of bytes that waits for no particular actor. An actor has one request under way at most."""

    def attach(self, actor: int, end: Any) -> None: ...

    def detach(self, actor: int) -> None: ...

    def send(self, actor: int, request: bytes) -> None: ...

    def poll(self, seconds: float) -> Iterable[tuple[int, bytes | None]]:
        """The replies that have come, after waiting up to this long for the first. None says that the actor is lost."""


class _Asked(NamedTuple):
    round: Round
    own: Mapping[int, Message]
    at: float


@dataclass(slots=True)
class _Actor:
    number: int
    agents: Mapping[int, str]
    owed: deque[_Asked] = field(default_factory=deque)
    again: deque[_Asked] = field(default_factory=deque)  # what its predecessor had answered
    states: Mapping[int, Message] | None = None
    since_saved: list[_Asked] | None = field(default_factory=list)  # None if its agents cannot be saved
    is_here: bool = False
    request: int | None = None  # the kind of the one that is under way
    sent_at: float = 0.0
    on_time_at: float = 0.0
    save_at: float = 0.0
    answered: int = 0


class Team:
    """Other threads may append to `arrivals` an actor with its end of the link, and take from `losses`."""

    def __init__(
        self,
        link: Link,
        now: Clock,
        actors: Sequence[Mapping[int, str]],
        catching_up: frozenset[int],
        settings: Settings,
        timing: Timing,
    ) -> None:
        self._link, self._now, self._catching_up, self._settings = link, now, catching_up, settings
        self._actors = [_Actor(number, agents) for number, agents in enumerate(actors)]
        self._requests, self._timing, self._step = Writer().requests, timing, 0
        self._is_warming_up = True
        self.answers: dict[int, dict[int, Message]] = {}  # by step, until they are taken
        self.processes: set[str] = set()
        self.arrivals: deque[tuple[int, object]] = deque()
        self.losses: deque[tuple[int, str]] = deque()

    def begin(self, timing: Timing) -> None:
        """End the warm-up, and build all agents anew."""
        self._timing, self._step, self._is_warming_up, self.answers = timing, 0, False, {}
        for actor in self._actors:
            actor.states, actor.since_saved, actor.answered, actor.save_at = None, [], 0, 0.0
            self._restore(actor)

    def ask(self, round: Round, *, may_skip: bool) -> None:
        self._step, self.answers[round.step], at = round.step, {}, self._now()
        for actor in self._actors:
            if not actor.owed:
                actor.on_time_at = at
            elif may_skip and (len(actor.owed) > 1 or actor.request != ROUND or actor.again):
                self._skip(actor, -1)
            actor.owed.append(_Asked(round, {index: round.own[index] for index in actor.agents}, at))
            self._send_next(actor)

    def _skip(self, actor: _Actor, place: int) -> None:
        """Leave a round that a newer one has overtaken to the agents that catch up."""
        asked = actor.owed[place]
        own = {index: part for index, part in asked.own.items() if index in self._catching_up}
        if len(own) < len(asked.own):
            self._timing.skipped[asked.round.step - 1, actor.number] = True
            actor.owed[place] = asked._replace(own=own)
            if not own:
                del actor.owed[place]

    def owing(self) -> list[int]:
        """The actors that have yet to answer the newest round."""
        return [actor.number for actor in self._actors if actor.owed]

    def is_expected(self) -> bool:
        """Whether an answer may still come. None will from an actor that is away."""
        return any(actor.owed and actor.is_here for actor in self._actors)

    def is_idle(self) -> bool:
        return all(actor.is_here and actor.request is None for actor in self._actors)

    def first_open_step(self) -> int:
        """The first step to which an answer is owed, or else the newest."""
        return min([actor.owed[0].round.step for actor in self._actors if actor.owed], default=self._step)

    def serve(self, seconds: float) -> None:
        """Take in what comes, after waiting up to this long for it."""
        while self.arrivals:
            number, end = self.arrivals.popleft()
            self._link.attach(number, end)
            self._restore(self._actors[number])
        for number, reply in self._link.poll(seconds):
            actor = self._actors[number]
            if reply is None or actor.request is None:
                self._lose(actor, "was lost")
                continue
            try:
                self._take(actor, reply)
            except MalformedMessageError:
                self._lose(actor, "sent a malformed reply")
            except ProgramLostError as error:
                self._lose(actor, "lost its program", f" ({error})")

    def check(self, patience: float) -> None:
        """Give up an actor that has fallen silent. One that is never in time for `patience` seconds ends the run."""
        now, deadline = self._now(), self._settings.deadline
        for actor in self._actors:
            if not actor.is_here or actor.request is None:
                continue
            is_starting = self._is_warming_up or actor.request == RESTORE
            if now - actor.sent_at > (seconds := deadline * (FIRST_STEP_ALLOWANCE if is_starting else 1)):
                self._lose(actor, f"gave no answer within {seconds:g} s")
            elif actor.owed and actor.sent_at - actor.on_time_at > patience:
                raise StuckError(
                    f"{actor_name(actor.agents)} has been too late for every step in {patience:g} s, so the run was "
                    f"stopped at step {self._step}. It or the plant's own step is too slow, so raise live.period."
                )

    def _restore(self, actor: _Actor) -> None:
        actor.is_here, actor.again = True, deque(actor.since_saved or ())
        if actor.since_saved is None and actor.answered < len(self._timing.forgot):
            self._timing.forgot[actor.answered, actor.number] = True
        self._send(actor, RESTORE, restore_request(actor.states))

    def _lose(self, actor: _Actor, what: str, detail: str = "") -> None:
        self._link.detach(actor.number)
        actor.is_here, actor.request = False, None
        if len(actor.owed) > 1:
            self._skip(actor, 0)
        when = "in the warm-up" if self._is_warming_up else f"at step {self._step}"
        self.losses.append((actor.number, f"{actor_name(actor.agents)} {what} {when}{detail}"))

    def _send(self, actor: _Actor, kind: int, request: bytes) -> None:
        actor.request, actor.sent_at = kind, self._now()
        self._link.send(actor.number, request)

    def _send_next(self, actor: _Actor) -> None:
        if not actor.is_here or actor.request is not None:
            return
        if rounds := actor.again or actor.owed:
            self._send(actor, ROUND, self._requests(rounds[0].round, {0: rounds[0].own})[0])
        elif self._now() >= actor.save_at:
            self._send(actor, SAVE, save_request(self._step))

    def _take(self, actor: _Actor, reply: bytes) -> None:
        now = self._now()
        try:
            asked = (actor.again or actor.owed)[0].own if actor.request == ROUND else None
            content = read_reply(reply, asked)
        except AgentError as error:
            if not self._is_warming_up or actor.request != ROUND or isinstance(error, ProgramLostError):
                raise
            content = {}  # a plant at rest may be nothing that this agent can work with
        if actor.request == RESTORE:
            self.processes.update(map(str, content))
            actor.on_time_at = now
        elif actor.request == SAVE:
            is_whole = all(state is not None for state in content.values())
            actor.states, actor.since_saved = (content, []) if is_whole else (None, None)
            every, is_slow = self._settings.checkpoint_every, bool(actor.owed)  # it has held up a round
            actor.save_at = now + (every if is_slow else min(every, _SAVING_SECONDS))
        elif actor.again:
            actor.again.popleft()
        else:
            answered = actor.owed.popleft()
            actor.answered = step = answered.round.step
            self.answers[step].update(content)
            self._timing.latency[step - 1, actor.number] = now - answered.at
            if actor.since_saved is not None:
                actor.since_saved.append(answered)
        actor.request = None
        self._send_next(actor)
