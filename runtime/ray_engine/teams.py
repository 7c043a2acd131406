"""The driver's side of the `ray` engine: making, loading and watching a team's actors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from time import monotonic
from typing import Any

from coseed.runtime.errors import ProcessLostError, RunError
from coseed.runtime.job import Job, Settings
from coseed.runtime.ray_engine.session import ray_session
from coseed.runtime.shipping import ship
from coseed.runtime.sockets import FIRST_STEP_ALLOWANCE, new_secret


@cache
def _actor_classes() -> tuple[Any, Any]:
    import ray

    from coseed.runtime.ray_engine.actors import AgentActor, PlantActor

    # Actors that ask for a CPU wait for ever when there is none, and a restarted one would answer from
    # a blank state.
    remote = ray.remote(num_cpus=0, max_restarts=0, max_task_retries=0)
    return remote(PlantActor), remote(AgentActor)


class RayTeam:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._actors: list[Any] = []
        self._serving: list[Any] = []

    def start(self, job: Job, saved: dict[str, Any] | None) -> None:
        seating, settings = job.seating, self._settings
        plant_class, agent_class = _actor_classes()
        actors = self._actors
        while len(actors) <= len(seating):
            actors.append((agent_class if actors else plant_class).remote())
        plant, *hosts = actors[: 1 + len(seating)]
        self._plant, self._serving = plant, []
        by_calls = settings.transport == "ray"
        allowance = settings.deadline * FIRST_STEP_ALLOWANCE
        address = None if by_calls else self._get(plant.listen.remote(), allowance)
        secrets = [new_secret() for _ in seating]
        for host, names, secret in zip(hosts, seating, secrets, strict=True):
            states = {index: saved["agents"][index] for index in names} if saved else None
            agents = ship(({index: job.agents[index] for index in names}, names, states))
            self._serving.append(host.load.remote(agents, address, secret))
        while by_calls and self._serving:
            self._get(self._serving.pop(), allowance)
        shipped = ship((job.plant, seating, saved and saved | {"agents": None}))
        self._get(plant.load.remote(shipped, secrets, hosts if by_calls else [], settings.deadline))

    def call(self, method: str, *arguments: Any) -> Any:
        return self._get(self._plant.call.remote(method, *arguments))

    def close(self) -> None:
        import ray

        actors, self._actors = self._actors, []
        for actor in actors:
            ray.kill(actor)

    def _get(self, call: Any, seconds: float = float("inf")) -> Any:
        """The call's result, unless an agent's process fails first."""
        import ray

        stop = monotonic() + seconds
        try:
            while monotonic() < stop:
                for done in ray.wait([call, *self._serving], timeout=1)[0]:
                    value = ray.get(done)
                    if done == call:
                        return value
                    self._serving.remove(done)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, RunError):
                raise error.cause from None
            raise RunError(f"the plant or its agents failed:\n{error.traceback_str.rstrip()}") from None
        except ray.exceptions.RayError as error:
            raise ProcessLostError("a process of the team died") from error
        raise RunError(f"a team's processes did not start within {seconds:g} s. Raise runtime.deadline.")


@contextmanager
def ray_teams(settings: Settings, actors: int, jobs: int) -> Iterator[Sequence[RayTeam]]:
    """As many teams as have cores of their own, or as the settings ask for."""
    with ray_session(settings.address):
        import ray

        room = max(1, int(ray.cluster_resources().get("CPU", 1)) // (actors + 1))
        yield [RayTeam(settings) for _ in range(min(settings.teams or room, jobs))]
