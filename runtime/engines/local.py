"""A team is the processes that run one job at a time, and are reused for the next."""

from typing import Any, Protocol

from coseed.runtime.job import Job
from coseed.runtime.loop import Lockstep
from coseed.runtime.wire.host import Host
from coseed.runtime.wire.transport import DirectChannel, DirectTransport, EncodedTransport, Transport

POLL_SECONDS = 0.1  # how soon a wait notices that the run is being stopped


class ProcessGroup(Protocol):
    def start(self, job: Job, saved: dict[str, Any] | None) -> None:
        """Build the job's plant and agents, from a decoded checkpoint if there is one."""

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the job's `Lockstep`."""

    def close(self) -> None:
        """End the team's processes. A later `start` makes new ones."""


class LocalGroup:
    """Holds everything in this process."""

    def start(self, job: Job, saved: dict[str, Any] | None) -> None:
        def host(names: dict[int, str]) -> Host:
            return Host({index: job.agents[index] for index in names}, names, saved["agents"] if saved else None)

        self.close()  # or two jobs would have to fit in memory at once
        plant, seating = job.plant(), job.seating
        transport: Transport
        if getattr(plant, "zero_copy", False):
            transport = DirectTransport(host({i: name for names in seating for i, name in names.items()}))
        else:
            transport = EncodedTransport(DirectChannel([host(names) for names in seating]), seating)
        self._lockstep: Lockstep | None = Lockstep(plant, transport, saved)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._lockstep, method)(*arguments)

    def close(self) -> None:
        self._lockstep = None
