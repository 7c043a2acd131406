"""The agents' side of a round: one process's agents, and the requests that they answer."""

import gc
import os
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from coseed.errors import AgentError, out_of_memory
from coseed.numerics.arrays import Mask
from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.state import state_of
from coseed.runtime.wire.codec import decode, encode, encoder
from coseed.runtime.wire.stream import MAX_FRAME_BYTES

ROUND, SAVE, IDENTIFY = range(3)
ANSWERED, FAILED = range(2)
_MANY = 16  # agents, beside whose building a collection takes little time


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _failure(name: str, when: str) -> AgentError:
    """For the exception in hand. An AgentError says all by itself; a traceback starts in the user's code, if any."""
    kind, error, start = sys.exc_info()
    if isinstance(error, AgentError):
        return AgentError(f"{name} failed {when}: {error}")
    if isinstance(error, MemoryError):
        return AgentError(f"{name} failed {when}: {out_of_memory('its process', error)}")
    frames = start
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("coseed."):
        frames = frames.tb_next
    lines = traceback.format_exception(kind, error, frames or start)
    return AgentError(f"{name} failed {when}:\n{''.join(lines).rstrip()}")


class Host:
    """Builds agents, from their saved states if there are any, and calls them."""

    def __init__(
        self,
        factories: Mapping[int, Callable[[], Agent]],
        names: Mapping[int, str],
        states: Mapping[int, Any] | None,
    ) -> None:
        if len(factories) > _MANY:
            gc.collect()  # the last job's agents may refer to themselves, and two such crowds may not fit
        self._names = names
        self._encode = encoder()
        self._agents: dict[int, Any] = {}
        for index, factory in factories.items():
            try:
                self._agents[index] = factory()
                if states:
                    self._agents[index].restore(states[index])
            except Exception as error:
                raise _failure(names[index], "while being built") from error

    def answer(
        self, step: int, shared: Any, own: Mapping[int, Any], masks: Mapping[int, Mask] | None
    ) -> dict[int, Any]:
        agents, answers = self._agents, {}
        try:
            for index, part in own.items():
                mask = masks.get(index) if masks else None
                answers[index] = agents[index].act(Observation(step, shared, part, mask))
        except Exception as error:
            raise _failure(self._names[index], f"at step {step}") from error
        return answers

    def save(self) -> dict[int, Any]:
        states = {}
        for index, agent in self._agents.items():
            try:
                states[index] = decode(encode(state_of(agent)))
            except Exception as error:
                raise _failure(self._names[index], "while saving its state") from error
        return states

    def respond(self, request: bytes | memoryview) -> bytes:
        """The encoded reply to an encoded request."""
        kind, step, shared, (own, masks) = decode(request)
        try:
            if kind == ROUND:
                return self._encode((ANSWERED, self.answer(step, shared, own, masks)))
            if kind == IDENTIFY:
                return encode((ANSWERED, {process_name(): None}))
            reply = encode((ANSWERED, self.save()))
            # States that no frame can hold cost the team its checkpoints, not its run.
            return reply if len(reply) <= MAX_FRAME_BYTES else encode((ANSWERED, dict.fromkeys(self._agents)))
        except AgentError as error:
            return encode((FAILED, str(error)))
        except (TypeError, ValueError, OverflowError) as error:
            names = ", ".join(self._names[index] for index in own)
            return encode((FAILED, f"{names} gave an answer at step {step} that cannot be sent: {error}"))
