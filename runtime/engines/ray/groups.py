"""The driver's side of the `ray` engine: making, loading and watching a process group's actors."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from typing import Any, Concatenate, TypeAlias, cast

import ray

from coseed.errors import InputError, ProcessLostError, RunError, StuckError
from coseed.runtime.checkpoint import Checkpoint
from coseed.runtime.engines.base import POLL_SECONDS, P, T, Workload
from coseed.runtime.engines.ray.actors import Actor, AgentActor, Handle, PlantActor
from coseed.runtime.engines.ray.fork_server import AFRESH
from coseed.runtime.engines.ray.nodes import live_nodes, on, probe_nodes
from coseed.runtime.engines.ray.placement import Node, NodeLoad, group_count, usable
from coseed.runtime.engines.ray.session import connection
from coseed.runtime.job import Job
from coseed.runtime.loop import Lockstep
from coseed.runtime.system.surroundings import Surroundings
from coseed.runtime.user_code.shipping import ship
from coseed.runtime.wire.handshake import new_secret
from coseed.runtime.wire.transport import FIRST_STEP_ALLOWANCE, actor_name, stuck

Call: TypeAlias = "ray.ObjectRef[Any]"  # a call to an actor, whose result may not be there yet

_START_SECONDS = 300  # for Ray to start one more process, or to give a node up
_SPARE_SECONDS = 5


@cache
def _actor_class(kind: type[Actor]) -> Any:
    # Actors that ask for a CPU wait for ever when there is none, a restarted one would answer from a blank
    # state, and Ray's record of every call would grow with the run.
    options: dict[str, Any] = {"num_cpus": 0, "max_restarts": 0, "max_task_retries": 0, "enable_task_events": False}
    return ray.remote(**options)(kind)


class RayGroup:
    """The process group of Ray actors. The plant has place 0, and the processes of agents follow."""

    def __init__(self, workload: Workload, load: NodeLoad, stopping: threading.Event) -> None:
        self._settings, self._size, self._load, self._stopping = workload.settings, 1 + workload.actors, load, stopping
        self._allowance = self._settings.deadline * FIRST_STEP_ALLOWANCE
        self._options = {"runtime_env": AFRESH} if workload.afresh and connection.environment else {}
        self._surroundings = Surroundings.since(connection.environment) if connection.environment else None
        self._nodes: list[Node] = []
        self._actors: list[Handle] = []
        self._names: list[str] = []
        self._serving: dict[Call, int] = {}  # the calls in which agents answer the plant, and their actors' places
        self._idle = False  # the last job ran to its end

    def start(self, job: Job, saved: Checkpoint | None) -> None:
        actors, settings = job.agents_by_actor, self._settings
        self._names, self._serving = ["the plant", *map(actor_name, actors)], {}
        self._idle = False
        self._start_actors(1 + len(actors))
        plant, *hosts = self._actors[: 1 + len(actors)]
        by_calls = settings.transport == "ray"
        address = None if by_calls else self._ask_plant(plant.listen.remote())
        secrets = [new_secret() for _ in actors]
        for place, (host, names, secret) in enumerate(zip(hosts, actors, secrets, strict=True), 1):
            states = {index: saved.agents[index] for index in names} if saved else None
            agents = ship(({index: job.agents[index] for index in names}, names, states))
            self._serving[host.load.remote(agents, address, secret)] = place
        while by_calls and self._serving:
            self._get(*self._serving.popitem(), self._allowance, "was not built")
        shipped = ship((job.plant, actors, saved and saved._replace(agents={})))
        self._ask_plant(plant.load.remote(shipped, secrets, hosts if by_calls else [], settings.deadline))

    def call(self, method: Callable[Concatenate[Lockstep, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        value = self._ask_plant(self._actors[0].call.remote(lambda loop: method(loop, *args, **kwargs)))
        self._idle = method is Lockstep.finish
        return cast(T, value)

    def close(self) -> None:
        if self._idle and (calls := [actor.end_job.remote(not connection.spares) for actor in self._actors]):
            ray.wait(calls, num_returns=len(calls), timeout=_SPARE_SECONDS)  # so that programs' files are whole
        for place, actor in enumerate(self._actors):
            if connection.spares and self._idle:
                connection.spares[place > 0].append(actor)
            else:
                ray.kill(actor)
        self._load.give_back(self._nodes)
        self._actors, self._nodes, self._serving = [], [], {}

    def lost_among(self, nodes: Sequence[Node]) -> set[Node]:
        def wait(call: Call) -> None:
            if not self._wait([call], _START_SECONDS):
                raise RunError(f"a node of the cluster started no process within {_START_SECONDS} s. See Ray's logs.")

        return probe_nodes(nodes, wait)

    def _place(self) -> None:
        lost: set[Node] = set()
        while not self._nodes:
            if not (nodes := [node for node in live_nodes() if node not in lost]):
                raise RunError("no node of the cluster can start a process. See Ray's logs.")
            try:
                self._nodes = self._load.take(nodes, self._settings.placement, self._size)
            except InputError as error:  # the name was good when the run began
                raise RunError(f"a node was lost. {error}") from None
            if len(nodes) + len(lost) > 1 and (silent := self.lost_among(self._nodes)):
                lost |= silent
                self.close()

    def _spare(self, place: int) -> "Handle | None":
        """An actor that an earlier run has left, and that still lives; or None."""
        while connection.spares:
            try:
                actor = connection.spares[place > 0].pop()  # other groups take from the same list
            except IndexError:
                break
            with suppress(ProcessLostError, StuckError):
                self._get(actor.ready.remote(None), place, _SPARE_SECONDS, "gave no answer")
                return actor
            ray.kill(actor)
        return None

    def _new_actor(self, place: int) -> Handle:
        kind = _actor_class(AgentActor if place else PlantActor)
        return cast(Handle, kind.options(scheduling_strategy=on(self._nodes[place]), **self._options).remote())

    def _start_actors(self, count: int) -> None:
        self._place()
        places = range(len(self._actors), count)
        for place in places:
            self._actors.append(self._spare(place) or self._new_actor(place))
        calls: list[Call] = [self._actors[place].ready.remote(self._surroundings) for place in places]
        for place, ready in zip(places, calls, strict=True):
            self._get(ready, place, _START_SECONDS + count, "was not started by Ray")

    def _wait(self, calls: list[Call], seconds: float) -> list[Call]:
        # Polls are counted, not timed, so that a suspended driver does not wake up past its deadline.
        for _ in range(1 + int(seconds / POLL_SECONDS)):
            if self._stopping.is_set():
                raise CancelledError
            if done := ray.wait(calls, timeout=POLL_SECONDS)[0]:
                return list(done)
        return []

    def _ask_plant(self, call: Call) -> object:
        try:
            # Longer than the plant itself waits for an agent, which it can name.
            return self._get(call, 0, 2 * self._allowance + 1, "gave no answer")
        except StuckError:
            # A node that is cut off looks just like a stuck agent, until Ray gives it up.
            if lost := self.lost_among(self._nodes):
                raise ProcessLostError(f"node {lost.pop().names[0]} was lost") from None
            raise

    def _get(self, call: Call, place: int, seconds: float, failure: str) -> object:
        """The result of a call to the actor at `place`, unless an agent's process fails first."""
        while done := self._wait([call, *self._serving], seconds):
            name = self._names[self._serving.pop(done[0], place)]
            try:
                value = ray.get(done[0])
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, ray.exceptions.ObjectStoreFullError | ray.exceptions.OutOfDiskError):
                    raise error.cause from None  # for the session to explain
                raise RunError(f"{name} failed:\n{error}") from None
            except ray.exceptions.OutOfMemoryError:
                raise ProcessLostError(f"{name} was ended by Ray, because its node ran out of memory") from None
            except ray.exceptions.RayError as error:
                raise ProcessLostError(f"{name} was lost") from error
            if isinstance(value, RunError):
                raise value
            if done[0] == call:
                return value
        raise stuck(f"{self._names[place]} {failure}", seconds)


def ray_groups(kind: type[RayGroup], workload: Workload, stopping: threading.Event) -> list[RayGroup]:
    """The groups for a workload, none of them started yet. Refuses a cluster that cannot run them."""
    settings, size, nodes, load = workload.settings, 1 + workload.actors, live_nodes(), NodeLoad()
    count = group_count(nodes, settings.placement, size, settings.teams, workload.jobs)
    groups = [kind(workload, load, stopping) for _ in range(count)]
    if settings.address is not None:
        groups[0].lost_among(usable(nodes, settings.placement))
    return groups
