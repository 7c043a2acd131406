"""The agents' side of a round: one process's agents, and the requests that they answer."""

import gc
import os
import socket
from collections.abc import Callable, Mapping

from coseed.errors import FAILURES, AgentError, out_of_memory, users_failure, users_traceback
from coseed.numerics.arrays import Mask
from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.state import restore_to, state_of
from coseed.runtime.wire import messages
from coseed.runtime.wire.codec import Message, decode, encode
from coseed.runtime.wire.messages import IDENTIFY, ROUND, read_request

_MANY = 16  # agents, beside whose building a collection takes little time
_new = object.__new__


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _failure(name: str, when: str) -> AgentError:
    """For the exception in hand. An AgentError says all by itself; a traceback starts in the user's code, if any."""
    error = users_failure()
    if isinstance(error, AgentError):
        return AgentError(f"{name} failed {when}: {error}")
    if isinstance(error, MemoryError):
        return AgentError(f"{name} failed {when}: {out_of_memory('its process', error)}")
    return AgentError(f"{name} failed {when}:\n{users_traceback()}")


class Host:
    """The agents of one process, built from their factories, and restored if there are saved states."""

    def __init__(
        self,
        factories: Mapping[int, Callable[[], Agent]],
        names: Mapping[int, str],
        states: Mapping[int, Message] | None,
    ) -> None:
        if len(factories) > _MANY:
            gc.collect()  # the last job's agents may refer to themselves, and two such crowds may not fit
        self._names = names
        self._reply = messages.Writer().reply
        self._agents: dict[int, Agent] = {}
        for index, factory in factories.items():
            try:
                self._agents[index] = factory()
                if states:
                    restore_to(self._agents[index], states[index])
            except FAILURES as error:
                raise _failure(names[index], "while being built") from error

    def answer(
        self, step: int, shared: Message, own: Mapping[int, Message], masks: Mapping[int, Mask] | None
    ) -> dict[int, Message]:
        agents, answers = self._agents, {}
        try:
            for index, part in own.items():
                seen = _new(Observation)  # calling the class takes three times as long
                seen.step, seen.shared, seen.own = step, shared, part
                seen.mask = masks.get(index) if masks else None
                answers[index] = agents[index].act(seen)
        except FAILURES as error:
            raise _failure(self._names[index], f"at step {step}") from error
        return answers

    def save(self) -> dict[int, Message]:
        states = {}
        for index, agent in self._agents.items():
            try:
                states[index] = decode(encode(state_of(agent)))
            except FAILURES as error:
                raise _failure(self._names[index], "while saving its state") from error
        return states

    def respond(self, request: bytes | memoryview) -> bytes:
        """The encoded reply to an encoded request."""
        kind, step, shared, (own, masks) = read_request(request)
        try:
            if kind == ROUND:
                return self._reply(self.answer(step, shared, own, masks))
            return messages.identity_reply(process_name()) if kind == IDENTIFY else messages.states_reply(self.save())
        except AgentError as error:
            return messages.failure_reply(str(error))
        except (TypeError, ValueError, OverflowError) as error:
            names = ", ".join(self._names[index] for index in own)
            return messages.failure_reply(f"{names} gave an answer at step {step} that cannot be sent: {error}")
