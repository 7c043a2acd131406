"""The one loop that every engine runs, in the plant's process."""

from contextlib import suppress
from math import inf
from time import perf_counter

from coseed.errors import AgentError
from coseed.runtime.checkpoint import Checkpoint
from coseed.runtime.protocols import Plant
from coseed.runtime.state import measured_by, restore_to, state_of
from coseed.runtime.wire.codec import Message, encode
from coseed.runtime.wire.host import process_name
from coseed.runtime.wire.transport import Transport


class Lockstep:
    """The loop of a plant and its agents. It runs in time slices, between which the job is at rest and can be saved."""

    def __init__(self, plant: Plant, transport: Transport, saved: Checkpoint | None) -> None:
        self._plant, self._transport = plant, transport
        self._seconds, self._step = 0.0, 0
        self._fork_at, self._fork = inf, saved.fork if saved else None
        if saved:
            restore_to(plant, saved.plant)
            self._seconds, self._step = saved.seconds, saved.step
        self._processes = transport.processes() | {process_name()}

    def advance(self, seconds: float) -> tuple[int, bool]:
        """Run for about this long. Returns the last step taken, and whether the run is over."""
        observe, step, exchange = self._plant.observe, self._plant.step, self._transport.exchange
        started = perf_counter()
        stop = started + seconds
        while (round := observe()) is not None:
            if round.step >= self._fork_at:
                self._fork_at, self._fork = inf, self.save(with_curves=False) or b""
            step(exchange(round))
            self._step = round.step
            if perf_counter() > stop:
                break
        self._seconds += perf_counter() - started
        return self._step, round is None

    def save(self, with_curves: bool = True) -> bytes | None:
        """A sealed checkpoint, or None if the plant or an agent cannot be saved."""
        plant, agents = state_of(self._plant), self._transport.save()
        if plant is None or any(state is None for state in agents.values()):
            return None
        so_far = self.so_far(0) if with_curves else None
        return Checkpoint(plant, agents, self._seconds, self._step, so_far, self._fork).sealed()

    def so_far(self, first: int) -> Message:
        curves: Message = measured_by(self._plant, first)
        return curves

    def fork_at(self, step: int) -> None:
        """A longer job would differ from the first round of this step on, so save the job just before that round."""
        if self._fork is None:
            self._fork_at = step

    def fork(self) -> bytes:
        """Once the run is over, the checkpoint from which a longer one can go on. An empty one stands for none."""
        if self._fork is not None:
            return self._fork
        with suppress(AgentError):  # a faulty state() must not cost a run its result
            return self.save(with_curves=False) or b""
        return b""

    def finish(self) -> bytes:
        """The encoded result, the stepping time and the processes that took part."""
        self._transport.close()
        return encode((self._plant.result(), self._seconds, sorted(self._processes)))
