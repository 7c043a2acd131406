"""The driver's side of a live run: it replaces lost agents while the plant runs on, and never replaces the plant."""

import logging
from typing import Any, cast

import ray

from coseed.errors import ProcessLostError, RunError
from coseed.runtime.engines.base import OnNews
from coseed.runtime.engines.ray.groups import Call, RayGroup
from coseed.runtime.engines.ray.live_plant import News
from coseed.runtime.job import Job
from coseed.runtime.live.guard import UNCONFIRMED, failure_of, is_on_this_machine
from coseed.runtime.live.pacing import NEWS_SECONDS
from coseed.runtime.live.record import Logged, Record
from coseed.runtime.user_code.shipping import ship
from coseed.runtime.wire.handshake import new_secret
from coseed.runtime.wire.transport import actor_name

_LEAST_STOPPING_SECONDS = 30
_log = logging.getLogger("coseed")


class LiveRayGroup(RayGroup):
    """A `RayGroup` that is also a `LiveGroup`."""

    def run_live(self, job: Job, on_news: OnNews, record: Record) -> tuple[bytes, int]:
        assert job.live is not None
        actors = job.agents_by_actor
        self._names, self._serving, self._idle = ["the plant", *map(actor_name, actors)], {}, False
        self._start_actors(1 + len(actors))
        shipped, guard = ship((job.plant, job.live, actors, ship(job.live.machinery))), None
        is_near = False
        try:
            guard = cast(str | None, self._ask_live(self._actors[0].begin_live.remote(shipped, self._settings)))
            is_near = guard is not None and is_on_this_machine(guard)
            outcome = self._watch(job, on_news, record)
        finally:
            self._stop(guard, is_near, record)
        self._idle = True
        return outcome

    def _ask_live(self, call: Call) -> object:
        try:
            return self._ask_plant(call)
        except ProcessLostError as error:
            raise RunError(f"{error}. A live plant is never started again, so the run is over.") from error

    def _watch(self, job: Job, on_news: OnNews, record: Record) -> tuple[bytes, int]:
        restarts, most = 0, self._settings.max_restarts
        losses = self._enlist(job, list(range(len(job.agents_by_actor))))
        while True:
            news = cast(News, self._ask_live(self._actors[0].news.remote(NEWS_SECONDS, record.cursor)))
            record.add(news.logged)
            on_news(news.step, news.so_far)
            if news.result is not None:
                return news.result, restarts
            losses += news.losses
            for actor, cause in losses:
                if restarts == most:
                    raise RunError(f"{cause}. Its team has used all {most} of runtime.max_restarts.")
                restarts += 1
                _log.warning("%s. It is started again while the plant runs on (%d of %d).", cause, restarts, most)
                self._replace(1 + actor)
            losses = self._enlist(job, [actor for actor, _ in losses]) if losses else []

    def _replace(self, place: int) -> None:
        ray.kill(self._actors[place])
        node, home = self._nodes[place], self._nodes[0]
        if node != home and isinstance(self._settings.placement, str) and self.lost_among([node]):
            self._load.give_back([node])
            self._nodes[place] = self._load.take([home], "together", 1)[0]
        self._actors[place] = self._new_actor(place)

    def _enlist(self, job: Job, actors: list[int]) -> list[tuple[int, str]]:
        """Build these actors' agents, and send them to the plant. Returns those that were lost on the way."""
        plant, names, losses = self._actors[0], job.agents_by_actor, []
        loading: dict[int, Call] = {}
        for actor in actors:
            host, agents = self._actors[1 + actor], {index: job.agents[index] for index in names[actor]}
            host.ready.remote(self._surroundings)
            loading[actor] = host.load.remote(ship((agents, names[actor], None)), None, b"")
        for actor, call in loading.items():
            host = self._actors[1 + actor]
            try:
                self._get(call, 1 + actor, self._allowance, "was not built")
            except ProcessLostError as error:
                losses.append((actor, str(error)))
                continue
            if self._settings.transport == "ray":
                self._ask_live(plant.join.remote(actor, host))
            else:
                secret = new_secret()
                host.answer.remote(self._ask_live(plant.expect.remote(actor, self._names[1 + actor], secret)), secret)
        return losses

    def _stop(self, guard: str | None, is_near: bool, record: Record) -> None:
        """Waits even when the run is being stopped. If the plant's process is lost, its guard stops the machinery."""
        seconds, plant = max(self._settings.deadline, _LEAST_STOPPING_SECONDS), self._actors[0]
        error: Any
        last: Logged
        try:
            error, last = ray.get(plant.stop_live.remote(record.cursor), timeout=seconds)
            record.add(last)
        except ray.exceptions.RayError:
            if guard is None:
                return
            ray.kill(plant)
            # Ray may have been lost with the plant, so it is asked only about another machine.
            failure = failure_of(guard, seconds) if is_near else self._failure_on_node(guard, seconds)
            error = RunError(failure) if failure else None
        if error and self._stopping.is_set():  # nobody waits for an error any more
            _log.warning("%s", error)
        elif error:
            raise error

    def _failure_on_node(self, guard: str, seconds: float) -> str | None:
        self._actors[0] = self._new_actor(0)
        try:
            return cast(str | None, ray.get(self._actors[0].await_guard.remote(guard, seconds), timeout=seconds))
        except ray.exceptions.RayError:
            return UNCONFIRMED
