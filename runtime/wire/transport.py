"""The plant's side of a round: addressing agents and gathering their answers. Does no I/O itself."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from coseed.errors import AgentError, ProcessLostError
from coseed.runtime.protocols import Round
from coseed.runtime.wire.codec import decode, encoder
from coseed.runtime.wire.host import FAILED, IDENTIFY, ROUND, SAVE, Host, process_name

_FOUR_FIELDS = b"\x94"  # msgpack's mark of an array of four


def actor_name(agents: Mapping[int, str]) -> str:
    first, *others = agents.values()
    return f"the process of {first} to {others[-1]}" if others else first


class Transport(Protocol):
    def exchange(self, round: Round) -> dict[int, Any]: ...

    def save(self) -> dict[int, Any]:
        """Every agent's state."""

    def processes(self) -> set[str]: ...

    def close(self) -> None: ...


class Channel(Protocol):
    """Carries one request to each of some actors, and one reply from each."""

    def exchange(self, requests: Mapping[int, bytes], step: int) -> Iterable[bytes | memoryview]: ...

    def close(self) -> None: ...


class DirectTransport:
    """Calls agents in this process, with the plant's own objects."""

    def __init__(self, host: Host) -> None:
        self._answer = host.answer
        self.save = host.save

    def exchange(self, round: Round) -> dict[int, Any]:
        return self._answer(round.step, round.shared, round.own, round.masks)

    def processes(self) -> set[str]:
        return {process_name()}

    def close(self) -> None:
        pass


class DirectChannel:
    """Hands encoded requests to hosts in this process."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts

    def exchange(self, requests: Mapping[int, bytes], step: int) -> list[bytes]:
        return [self._hosts[actor].respond(request) for actor, request in requests.items()]

    def close(self) -> None:
        pass


class EncodedTransport:
    """Sends each actor one msgpack message a round, whose shared part is encoded once for all."""

    def __init__(self, channel: Channel, seating: Sequence[Mapping[int, str]]) -> None:
        self._channel = channel
        self._seating = dict(enumerate(seating))
        self._actor_of = {index: actor for actor, agents in enumerate(seating) for index in agents}
        self._encode = encoder()
        self._step = 0
        self.close = channel.close

    def exchange(self, round: Round) -> dict[int, Any]:
        encode, actor_of, masks = self._encode, self._actor_of, round.masks
        parts: dict[int, dict[int, Any]] = {}
        for index, part in round.own.items():
            parts.setdefault(actor_of[index], {})[index] = part
        head = _FOUR_FIELDS + encode((ROUND, round.step, round.shared))[1:]
        self._step = round.step
        return self._gather(
            {
                actor: head + encode((own, masks and {i: masks[i] for i in own if i in masks}))
                for actor, own in parts.items()
            },
            parts,
        )

    def save(self) -> dict[int, Any]:
        return self._gather(self._to_all(SAVE), self._seating)

    def processes(self) -> set[str]:
        return set(self._gather(self._to_all(IDENTIFY), None))

    def _to_all(self, kind: int) -> dict[int, bytes]:
        return dict.fromkeys(self._seating, self._encode((kind, self._step, None, ({}, None))))

    def _gather(self, requests: Mapping[int, bytes], asked: Mapping[int, Mapping[int, Any]] | None) -> dict[Any, Any]:
        """The actors' replies, joined. Each must answer for exactly the agents that `asked` lists for it."""
        answers = {}
        for reply, actor in zip(self._channel.exchange(requests, self._step), requests, strict=False):
            try:
                status, content = decode(reply)
                if status == FAILED:
                    raise AgentError(content)
                if asked and content.keys() != asked[actor].keys():
                    raise ValueError("it answers for other agents")
                answers.update(content)
            except (ValueError, TypeError, AttributeError) as error:
                name = actor_name(self._seating[actor])
                raise ProcessLostError(f"{name} sent a malformed reply at step {self._step}") from error
        return answers
