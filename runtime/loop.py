"""The one loop that every engine runs, in the plant's process."""

from time import perf_counter

from coseed.runtime.checkpoint import Checkpoint
from coseed.runtime.protocols import Plant
from coseed.runtime.state import restore_to, state_of
from coseed.runtime.wire.codec import encode
from coseed.runtime.wire.host import process_name
from coseed.runtime.wire.transport import Transport


class Lockstep:
    """The loop of a plant and its agents. It runs in time slices, between which the job is at rest and can be saved."""

    def __init__(self, plant: Plant, transport: Transport, saved: Checkpoint | None) -> None:
        self._plant, self._transport = plant, transport
        self._seconds, self._step = 0.0, 0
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
            step(exchange(round))
            self._step = round.step
            if perf_counter() > stop:
                break
        self._seconds += perf_counter() - started
        return self._step, round is None

    def save(self) -> bytes | None:
        """A sealed checkpoint, or None if the plant or an agent cannot be saved."""
        plant, agents = state_of(self._plant), self._transport.save()
        if plant is None or any(state is None for state in agents.values()):
            return None
        return Checkpoint(plant, agents, self._seconds, self._step).sealed()

    def finish(self) -> bytes:
        """The encoded result, the stepping time and the processes that took part."""
        self._transport.close()
        return encode((self._plant.result(), self._seconds, sorted(self._processes)))
