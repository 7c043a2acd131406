"""What runs inside the Ray actors: one holds the plant and the loop, the others hold agents.

The driver's calls return their errors. Ray would print a raised one that the driver no longer waits for.
"""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import ray

from coseed.errors import RunError, result_or_error
from coseed.runtime.engines.base import T
from coseed.runtime.engines.ray.live_plant import LivePlantHost, News
from coseed.runtime.job import Settings
from coseed.runtime.live.guard import failure_of
from coseed.runtime.live.record import Logged
from coseed.runtime.loop import Lockstep
from coseed.runtime.programs import Programs
from coseed.runtime.system.signals import unshield
from coseed.runtime.system.surroundings import Surroundings
from coseed.runtime.user_code.shipping import unship
from coseed.runtime.wire.connection import SocketChannel
from coseed.runtime.wire.handshake import Address, Listener, serve
from coseed.runtime.wire.host import Host
from coseed.runtime.wire.transport import FIRST_STEP_ALLOWANCE, Channel, EncodedTransport, NoReplyError, actor_name

Handle: TypeAlias = "ray.actor.ActorHandle[Any]"


class Actor:
    """What both kinds of actor offer."""

    def __init__(self) -> None:
        self._first_environment = dict(os.environ)

    def ready(self, surroundings: Surroundings | None) -> None:
        """A run's first call. From here on the process runs users' code, which may start processes and signal them."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # with Ray's handler, a fork can outlive its pool's `terminate`
        unshield()
        if surroundings:
            surroundings.enter(self._first_environment)

    def end_job(self, is_last: bool) -> None:
        """Under load, Ray's own exit can trip over its metrics, and would print a crash report after a good run."""
        if is_last:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class AgentActor(Actor):
    """The process of some agents."""

    def __init__(self) -> None:
        super().__init__()
        self._programs = Programs()

    def end_job(self, is_last: bool) -> None:
        self._programs.close()
        super().end_job(is_last)

    def load(self, agents: bytes, plant: Address | None, secret: bytes) -> RunError | None:
        """Build the agents. Given the plant's address, also answer it until the job ends."""
        return result_or_error("an agent's process", lambda: self._load(agents, plant, secret))

    def _load(self, agents: bytes, plant: Address | None, secret: bytes) -> None:
        vars(self).pop("_host", None)  # or two jobs would have to fit in memory at once
        self._programs.begin()
        self._host = Host(*unship(agents))
        if plant is not None:
            serve(plant, secret, self._host.respond)

    def answer(self, plant: Address, secret: bytes) -> RunError | None:
        """Answer the plant with the agents that are built already, until it hangs up."""
        return result_or_error("an agent's process", lambda: serve(plant, secret, self._host.respond))

    def respond(self, request: bytes) -> bytes:
        return self._host.respond(request)


class CallChannel:
    """The channel of plain actor calls, for networks that open only Ray's ports."""

    def __init__(self, actors: Sequence[Handle]) -> None:
        self._actors = actors

    def exchange(self, requests: Mapping[int, bytes], seconds: float) -> list[bytes]:
        calls: dict[int, ray.ObjectRef[bytes]]
        calls = {actor: self._actors[actor].respond.remote(request) for actor, request in requests.items()}
        with suppress(ray.exceptions.RayError):
            return ray.get(list(calls.values()), timeout=seconds)
        replies, late = [], []
        for actor, call in calls.items():  # to learn whose call it was
            try:
                replies.append(ray.get(call, timeout=0))
            except ray.exceptions.GetTimeoutError:
                late.append(actor)
            except ray.exceptions.RayError:
                raise NoReplyError(actor, lost=True) from None
        if late:
            raise NoReplyError(late[0], lost=False)
        return replies

    def close(self) -> None:
        pass


class PlantActor(Actor):
    """The process of the plant and the loop."""

    _live: LivePlantHost | None = None

    def listen(self) -> Address:
        self._listener = Listener(ray.util.get_node_ip_address())
        return self._listener.address

    def load(self, plant: bytes, secrets: Sequence[bytes], hosts: Sequence[Handle], deadline: float) -> RunError | None:
        """Build the plant, and reach the agents through `hosts` or, without them, by their secrets."""
        return result_or_error("the plant", lambda: self._load(plant, secrets, hosts, deadline))

    def _load(self, plant: bytes, secrets: Sequence[bytes], hosts: Sequence[Handle], deadline: float) -> None:
        vars(self).pop("_loop", None)
        factory, actors, saved = unship(plant)
        built = factory()
        channel: Channel
        if hosts:
            channel = CallChannel(hosts)
        else:
            names = [actor_name(agents) for agents in actors]
            channel = SocketChannel(self._listener.admit(secrets, names, deadline * FIRST_STEP_ALLOWANCE))
        self._loop = Lockstep(built, EncodedTransport(channel, actors, deadline), saved)

    def call(self, call: Callable[[Lockstep], T]) -> T | RunError:
        return result_or_error("the plant", lambda: call(self._loop))

    def begin_live(self, shipped: bytes, settings: Settings) -> str | RunError | None:
        """Returns the file of the plant's guard, if it has one."""
        vars(self).pop("_loop", None)
        if isinstance(live := result_or_error("the plant", lambda: LivePlantHost(shipped, settings)), RunError):
            return live
        self._live = live
        return live.guard.file if live.guard else None

    def join(self, actor: int, host: Handle) -> None:
        assert self._live
        self._live.join(actor, host)

    def expect(self, actor: int, name: str, secret: bytes) -> Address:
        assert self._live
        self._live.admit(actor, name, listener := Listener(ray.util.get_node_ip_address()), secret)
        return listener.address

    def news(self, seconds: float, cursor: int) -> News | RunError:
        assert self._live
        return result_or_error("the plant", partial(self._live.news, seconds, cursor))

    def stop_live(self, cursor: int) -> tuple[RunError | None, Logged]:
        """Also returns the last of what the plant has logged."""
        live, self._live = self._live, None
        return (result_or_error("the plant", live.stop), live.logged(cursor)) if live else (None, Logged(cursor, {}))

    def await_guard(self, file: str, seconds: float) -> str | None:
        return failure_of(file, seconds)
