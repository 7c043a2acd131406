"""What runs inside the Ray actors: one holds the plant and the loop, the others hold agents.

The driver's calls return their errors. Ray would print a raised one that the driver no longer waits for.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import ray

from coseed.errors import ProcessLostError, result_or_error
from coseed.runtime.loop import Lockstep
from coseed.runtime.user_code.shipping import unship
from coseed.runtime.wire.handshake import Address, Listener, serve
from coseed.runtime.wire.host import Host
from coseed.runtime.wire.stream import FIRST_STEP_ALLOWANCE, SocketChannel, stuck
from coseed.runtime.wire.transport import Channel, EncodedTransport, actor_name


class AgentActor:
    def load(self, agents: bytes, plant: Address | None, secret: bytes) -> Any:
        """Build the agents. Given the plant's address, also answer it until the job ends."""
        return result_or_error("an agent's process", lambda: self._load(agents, plant, secret))

    def _load(self, agents: bytes, plant: Address | None, secret: bytes) -> None:
        vars(self).pop("_host", None)  # or two jobs would have to fit in memory at once
        self._host = Host(*unship(agents))
        if plant is not None:
            serve(plant, secret, self._host.respond)

    def respond(self, request: bytes) -> bytes:
        return self._host.respond(request)


class CallChannel:
    """Plain actor calls, for networks that open only Ray's ports."""

    def __init__(self, actors: Sequence[Any], names: Sequence[str], deadline: float) -> None:
        self._actors, self._names, self._deadline = actors, names, deadline
        self._replies = [0] * len(actors)

    def exchange(self, requests: Mapping[int, bytes], step: int) -> list[bytes]:
        calls = {actor: self._actors[actor].respond.remote(request) for actor, request in requests.items()}
        starting = any(self._replies[actor] < 2 for actor in calls)  # its greeting, then its first step
        seconds = self._deadline * (FIRST_STEP_ALLOWANCE if starting else 1)
        for actor in calls:
            self._replies[actor] += 1
        try:
            replies: list[bytes] = ray.get(list(calls.values()), timeout=seconds)
        except ray.exceptions.GetTimeoutError:
            late = [actor for actor, call in calls.items() if not ray.wait([call], timeout=0)[0]]
            raise stuck(self._names[(late or list(calls))[0]], step, seconds) from None
        except ray.exceptions.RayError as error:
            ids = {handle._actor_id.hex(): name for handle, name in zip(self._actors, self._names, strict=True)}
            name = ids.get(getattr(error, "actor_id", None), "an agent's process")
            raise ProcessLostError(f"{name} was lost at step {step}") from None
        return replies

    def close(self) -> None:
        pass


class PlantActor:
    def listen(self) -> Address:
        self._listener = Listener(ray.util.get_node_ip_address())
        return self._listener.address

    def load(self, plant: bytes, secrets: Sequence[bytes], actors: Sequence[Any], deadline: float) -> Any:
        """Build the plant, and reach the agents through `actors` or, without them, by their secrets."""
        return result_or_error("the plant", lambda: self._load(plant, secrets, actors, deadline))

    def _load(self, plant: bytes, secrets: Sequence[bytes], actors: Sequence[Any], deadline: float) -> None:
        vars(self).pop("_lockstep", None)
        factory, seating, saved = unship(plant)
        built, names = factory(), [actor_name(agents) for agents in seating]
        channel: Channel
        if actors:
            channel = CallChannel(actors, names, deadline)
        else:
            connections = self._listener.admit(secrets, names, deadline * FIRST_STEP_ALLOWANCE)
            channel = SocketChannel(connections, names, deadline)
        self._lockstep = Lockstep(built, EncodedTransport(channel, seating), saved)

    def call(self, method: str, *arguments: Any) -> Any:
        return result_or_error("the plant", lambda: getattr(self._lockstep, method)(*arguments))
