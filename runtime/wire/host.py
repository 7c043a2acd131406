"""The agents' side of a round: one process's agents, and the requests that they answer."""

import gc
import os
import socket
from collections.abc import Callable, Mapping
from typing import Any

from coseed.errors import (
    FAILURES,
    AgentError,
    ProgramLostError,
    StuckError,
    out_of_memory,
    users_failure,
    users_traceback,
)
from coseed.numerics.arrays import Mask
from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.state import restore_to, state_of
from coseed.runtime.wire import messages
from coseed.runtime.wire.codec import Message, decode, encode
from coseed.runtime.wire.messages import RESTORE, ROUND, SAVE, read_request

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
        gc.unfreeze()  # what a live job has left
        if len(factories) > _MANY:
            gc.collect()  # the last job's agents may refer to themselves, and two such crowds may not fit
        self._factories, self._names = factories, names
        self._reply = messages.Writer().reply
        self._build(states)

    def _build(self, states: Any) -> None:
        self._agents: dict[int, Agent] = {}
        for index, factory in self._factories.items():
            try:
                self._agents[index] = factory()
                if states:
                    restore_to(self._agents[index], states[index])
            except FAILURES as error:
                raise _failure(self._names[index], "while being built") from error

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

    def respond(self, request: bytes) -> bytes:
        """The encoded reply to an encoded request."""
        kind, step, shared, (own, masks) = read_request(request)
        try:
            if kind == ROUND:
                return self._reply(self.answer(step, shared, own, masks))
            if kind == SAVE:
                return messages.states_reply(self.save())
            if kind == RESTORE:
                self._agents.clear()
                gc.collect()  # the old agents may hold something that the new ones need
                self._build(shared)
                gc.freeze()  # a full collection would take many of a live plant's steps
            return messages.identity_reply(process_name())
        except AgentError as error:
            return messages.failure_reply(
                str(error), is_lost=isinstance(error.__cause__, ProgramLostError | StuckError)
            )
        except (TypeError, ValueError, OverflowError) as error:
            names = ", ".join(self._names[index] for index in own)
            return messages.failure_reply(f"{names} gave an answer at step {step} that cannot be sent: {error}")
