"""Running a job in this process round by round, and one of its agents alone, so that they can be looked into."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import wraps
from hashlib import blake2b
from typing import Any
from unittest.mock import patch

from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.job import Job
from coseed.runtime.loop import Lockstep
from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.user_code.sources import top_of
from coseed.runtime.wire.codec import Message, decode, encode
from coseed.runtime.wire.host import Host


class Stepper:
    """A job's ordinary loop. Iterating over it takes one round at a time, and gives that round's step."""

    def __init__(self, job: Job) -> None:
        self._group = LocalGroup()
        self._group.start(job, None)

    def __iter__(self) -> Iterator[int]:
        while not (reached := self._group.call(Lockstep.advance, -1.0))[1]:
            yield reached[0]

    def result(self) -> Any:
        """The plant's result, after any rounds that are left."""
        self._group.call(Lockstep.advance, float("inf"))
        return decode(self._group.call(Lockstep.finish))[0]


def _digest(answer: Message) -> bytes:
    return blake2b(encode(answer), digest_size=8).digest()


class Transcript:
    """What one agent of a job is sent, and what it answers. `job` is the job that fills it in."""

    def __init__(self, job: Job, index: int) -> None:
        self._factory, self.name = job.agents[index], job.names[index]
        self.job = replace(job, agents=[*job.agents[:index], self._build, *job.agents[index + 1 :]])
        self.observations: list[Observation] = []
        self._answers: list[bytes] = []

    def _build(self) -> Agent:
        self._agent = self._factory()
        return self

    def act(self, observation: Observation) -> object:
        self.observations.append(observation)  # nobody changes a message once it is sent
        self._answers.append(_digest(answer := self._agent.act(observation)))
        return answer

    def run_alone(self, stop_at: int | None = None, kind: type | None = None) -> int | None:
        """Send a new agent the same. Returns the first step at which it answers otherwise, if there is one.

        The debugger opens in the first call from the step `stop_at` on, at a method of the class `kind` if any runs.
        """
        host, strayed = Host({0: lambda: _Stopping(self._factory(), stop_at, kind)}, {0: self.name}, None), None
        for call, seen in enumerate(self.observations):
            masks = None if seen.mask is None else {0: seen.mask}
            answer = host.answer(seen.step, seen.shared, {0: seen.own}, masks)[0]
            if strayed is None and [_digest(answer)] != self._answers[call : call + 1]:
                strayed = seen.step
        return strayed


def _users_methods(kind: type) -> Iterator[tuple[type, str, Callable[..., object]]]:
    for base in kind.__mro__:
        for name, member in vars(base).items() if top_of(base.__module__) != "coseed" else ():
            if inspect.isfunction(member):
                yield base, name, member


class _Stopping:
    def __init__(self, agent: Agent, step: int | None, kind: type | None) -> None:
        self._agent, self._step, self._kind = agent, step, kind

    def act(self, observation: Observation) -> object:
        agent = self._agent
        if self._step is None or observation.step < self._step:
            return agent.act(observation)
        if self._kind is None:
            self._step = None
            breakpoint()  # `agent` is about to take `observation`
            return agent.act(observation)
        with ExitStack() as patches:
            for base, name, method in list(_users_methods(self._kind)):
                patches.enter_context(patch.object(base, name, self._stopping(method, patches)))
            answer = agent.act(observation)
        if self._step is not None:
            self._step = None
            breakpoint()  # `agent` has called none of your methods for `observation`
        return answer

    def _stopping(self, method: Callable[..., object], patches: ExitStack) -> Callable[..., object]:
        stopping = self

        @wraps(method)
        def stop(self: object, *args: object, **kwargs: object) -> object:
            if stopping._step is not None:  # the method may have kept a reference to this
                stopping._step = None
                patches.close()
                breakpoint()  # `self` is your object, and `step` enters your method
            return method(self, *args, **kwargs)

        return stop
