"""A live run inside the plant's actor. It has a thread of its own, so that it never waits for the driver."""

import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from types import FrameType
from typing import Any, NamedTuple

import ray

from coseed.errors import RunError, StuckError, result_or_error
from coseed.runtime.job import Settings
from coseed.runtime.live.guard import Guard
from coseed.runtime.live.pacing import LiveRun
from coseed.runtime.live.record import Logged
from coseed.runtime.user_code.shipping import unship
from coseed.runtime.wire.codec import Message
from coseed.runtime.wire.handshake import Listener
from coseed.runtime.wire.polling import SocketLink
from coseed.runtime.wire.transport import FIRST_STEP_ALLOWANCE, stuck

_JOINING_SECONDS = 30  # for an actor whose agents are built
_LEAVING_SECONDS = 2  # for the loop to leave a step, before the machinery is stopped under it


class CallLink:
    """The `Link` of plain actor calls."""

    def __init__(self) -> None:
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, ray.ObjectRef[bytes]] = {}

    def attach(self, actor: int, end: Any) -> None:
        self._actors[actor] = end

    def detach(self, actor: int) -> None:
        self._calls.pop(actor, None)

    def send(self, actor: int, request: bytes) -> None:
        self._calls[actor] = self._actors[actor].respond.remote(request)

    def poll(self, seconds: float) -> Iterator[tuple[int, bytes | None]]:
        if not (calls := list(self._calls.values())):
            time.sleep(seconds)
            return
        ray.wait(calls, timeout=seconds)
        done = ray.wait(calls, num_returns=len(calls), timeout=0)[0]
        for actor in [actor for actor, call in self._calls.items() if call in done]:
            try:
                reply = ray.get(self._calls.pop(actor))
            except ray.exceptions.RayError:
                reply = None
            yield actor, reply

    def close(self) -> None:
        self._actors.clear()


class News(NamedTuple):
    """The last step, what is measured so far, the lost actors with the cause of each, and at last the result."""

    step: int
    so_far: Message
    logged: Logged
    losses: list[tuple[int, str]]
    result: bytes | None


class LivePlantHost:
    """What the driver may ask of a live run. It begins once every actor has joined."""

    def __init__(self, shipped: bytes, settings: Settings) -> None:
        stand_in, live, actors, machinery = unship(shipped)
        self.guard = Guard(machinery) if live.machinery else None
        self._link = CallLink() if settings.transport == "ray" else SocketLink()
        self._run, self._deadline = LiveRun(stand_in, live, actors, self._link, settings), settings.deadline
        self._allowed, self._period = settings.deadline * FIRST_STEP_ALLOWANCE, live.period
        self._outcome: bytes | RunError | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._on_sigterm = signal.signal(signal.SIGTERM, self._stop_first)
        self._thread.start()

    def _work(self) -> None:
        def run() -> bytes | None:
            try:
                return self._run.run()
            except CancelledError:
                return None

        with closing(self._link):
            self._outcome = result_or_error("the plant", run)

    def _stop_first(self, number: int, frame: FrameType | None) -> None:
        try:
            self.stop()
        finally:
            signal.raise_signal(number)

    def join(self, actor: int, end: object) -> None:
        self._run.team.arrivals.append((actor, end))

    def admit(self, actor: int, name: str, listener: Listener, secret: bytes) -> None:
        def wait() -> None:
            try:
                self.join(actor, *listener.admit([secret], [name], _JOINING_SECONDS))
            except RunError as error:
                self._run.team.losses.append((actor, str(error).rstrip(".")))

        threading.Thread(target=wait, daemon=True).start()

    def logged(self, cursor: int) -> Logged:
        return self._run.logged(cursor)

    def news(self, seconds: float, cursor: int) -> News:
        run = self._run
        self._thread.join(seconds)
        if isinstance(self._outcome, RunError):
            raise self._outcome
        allowed = self._deadline + self._period if run.step else self._allowed
        if self._thread.is_alive() and time.perf_counter() - run.seen_at > allowed:
            raise stuck(f"the plant did not finish step {run.step or 1}", allowed)
        losses = [run.team.losses.popleft() for _ in range(len(run.team.losses))]
        return News(run.step, run.so_far, run.logged(cursor), losses, self._outcome)

    def stop(self) -> None:
        """Raises only if the machinery could not be stopped."""
        before = self._outcome
        self._run.stopping.set()
        self._thread.join(_LEAVING_SECONDS)
        try:
            self._run.stop_machinery()
        finally:
            signal.signal(signal.SIGTERM, self._on_sigterm)
            if self.guard and not self._thread.is_alive():  # a step that is stuck may yet move the machinery
                self.guard.dismiss()
        if before is None and isinstance(self._outcome, RunError) and not isinstance(self._outcome, StuckError):
            raise self._outcome
