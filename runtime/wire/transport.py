"""The plant's side of a round: addressing agents and gathering their answers. Does no I/O itself."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Protocol

from coseed.errors import ProcessLostError, StuckError
from coseed.runtime.protocols import Round
from coseed.runtime.wire.codec import MalformedMessageError, Message
from coseed.runtime.wire.host import Host, process_name
from coseed.runtime.wire.messages import Writer, identify_request, read_reply, save_request

FIRST_STEP_ALLOWANCE = 10  # times the deadline: being built, and a first step, may import and compile


def actor_name(agents: Mapping[int, str]) -> str:
    first, *others = agents.values()
    return f"the process of {first} to {others[-1]}" if others else first


def stuck(failure: str, seconds: float) -> StuckError:
    return StuckError(f"{failure} within {seconds:g} s. If it is only slow, raise runtime.deadline.")


class Transport(Protocol):
    """All of a job's agents, as the loop sees them."""

    def exchange(self, round: Round) -> dict[int, Message]: ...

    def save(self) -> dict[int, Message]:
        """Every agent's state."""

    def processes(self) -> set[str]:
        """The processes that hold the agents. Waits until every agent is built."""

    def close(self) -> None: ...


class NoReplyError(Exception):
    """A channel's word that an actor is `lost`, or else silent for too long."""

    def __init__(self, actor: int, *, lost: bool) -> None:
        self.actor, self.lost = actor, lost


class Channel(Protocol):
    """A carrier of bytes between the plant and its actors."""

    def exchange(self, requests: Mapping[int, bytes], seconds: float) -> Iterable[bytes]:
        """Send each of some actors its request, and wait this long for each reply. May raise NoReplyError."""

    def close(self) -> None: ...


class DirectTransport:
    """The transport to agents in this process, which are handed the plant's own objects."""

    def __init__(self, host: Host) -> None:
        self._answer = host.answer
        self.save = host.save

    def exchange(self, round: Round) -> dict[int, Message]:
        return self._answer(round.step, round.shared, round.own, round.masks)

    def processes(self) -> set[str]:
        return {process_name()}

    def close(self) -> None:
        pass


class DirectChannel:
    """The channel to hosts in this process."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts

    def exchange(self, requests: Mapping[int, bytes], seconds: float) -> list[bytes]:
        return [self._hosts[actor].respond(request) for actor, request in requests.items()]

    def close(self) -> None:
        pass


class EncodedTransport:
    """The transport that sends each actor one encoded request a round. `actors` has the names of each one's agents."""

    def __init__(self, channel: Channel, actors: Sequence[Mapping[int, str]], deadline: float = inf) -> None:
        self._channel, self._deadline = channel, deadline
        self._actors = dict(enumerate(actors))
        self._actor_of = {index: actor for actor, agents in enumerate(actors) for index in agents}
        self._starting = set(self._actors)  # those that have yet to answer a round
        self._requests = Writer().requests
        self._step = 0
        self.close = channel.close

    def exchange(self, round: Round) -> dict[int, Message]:
        actor_of, self._step = self._actor_of, round.step
        parts: dict[int, dict[int, Message]] = {}
        for index, part in round.own.items():
            if (actor := actor_of[index]) in parts:
                parts[actor][index] = part
            else:
                parts[actor] = {index: part}
        answers = self._gather(self._requests(round, parts), parts)
        if self._starting:
            self._starting.difference_update(parts)
        return answers

    def save(self) -> dict[int, Message]:
        return self._gather(dict.fromkeys(self._actors, save_request(self._step)), self._actors)

    def processes(self) -> set[str]:
        return set(map(str, self._gather(dict.fromkeys(self._actors, identify_request(self._step)), {})))

    def _gather(self, requests: Mapping[int, bytes], asked: Mapping[int, Mapping[int, Message]]) -> dict[int, Message]:
        """The actors' replies, joined. Each must answer for exactly the agents that `asked` lists for it."""
        answers: dict[int, Message] = {}
        step, seconds = self._step, self._deadline
        if self._starting and not self._starting.isdisjoint(requests):
            seconds *= FIRST_STEP_ALLOWANCE
        try:
            for reply, actor in zip(self._channel.exchange(requests, seconds), requests):  # noqa: B905
                answers |= read_reply(reply, asked.get(actor))
        except MalformedMessageError as error:
            name = actor_name(self._actors[actor])
            raise ProcessLostError(f"{name} sent a malformed reply at step {step}") from error
        except NoReplyError as error:
            name = actor_name(self._actors[error.actor])
            if error.lost:
                raise ProcessLostError(f"{name} was lost at step {step}") from None
            raise stuck(f"{name} gave no answer at step {step}", seconds) from None
        return answers
