"""The memory that an LQ arm takes, so that its batches are cut to fit and one that cannot fit is refused."""

from collections.abc import Callable

from coseed.errors import InputError
from coseed.lq.build_agents.roster import watched_count
from coseed.lq.build_plant.shapes import Sizes
from coseed.lq.spec import LinearSpec
from coseed.runtime.system.memory import Need, overhead, require_memory, require_together

_MOST_REPLICAS = 500  # beyond this a round's fixed cost no longer shows
_BATCH_BYTES = 64 * 2**20
_SMALL_BYTES = 2**22  # by the rough count, below which a team is not worth measuring
_MOST_TRACE_BYTES = 6 * 2**30  # with their copies
_POINTS = 200
_COURSE_BYTES = 400  # of one span, at most
_PLANT_COPIES = 20  # of a replica's state and input: on their way, and waiting to be scored
_STATE_COPIES = 6  # in the last checkpoint, and in the next while it is gathered, encoded and sealed
_AGENT_BYTES = 20_000  # of an agent's objects, without their numbers
_QUEUED_BYTES = 400  # of an observation on its way, without its numbers
_USER_BYTES = 4_000  # of a user's small agent in one replica, with its briefing and its generator


class Footprint:
    """The size of an arm's result, and the memory of its teams.

    A group is a run of agents that share one object. Its size is counted roughly until the plant is solved, and is
    then measured if the team is large.
    """

    def __init__(self, spec: LinearSpec, sizes: Sizes) -> None:
        self._spec, self._sizes = spec, sizes
        watched, numbers = watched_count(spec, sizes.systems), sizes.states + sizes.inputs
        points = min(_POINTS, spec.horizon) * (2 + 8 * watched * spec.record.disagreement)
        curves = 8 * spec.replicas * (points + (3 * sizes.d + 2 * (sizes.d + sizes.m)) * (sizes.d + sizes.m))
        traces = 8 * len(spec.record.trace) * spec.horizon * (numbers + 2 + watched)
        self.result_bytes = curves + traces + _COURSE_BYTES * min(spec.horizon, 400) + 56 * sizes.systems
        # The arrays must fit a few times over while they are joined and summarised.
        what = f"replicas: the curves of {spec.replicas:,} replicas"
        self._results = [
            Need(3 * curves, what, "Use fewer, or fewer record.agents."),
            Need(4 * traces, "record.trace: the traces", "Trace fewer replicas or steps."),
        ]

    def check_least(self, groups: int) -> None:
        """Refuse an arm that cannot fit whatever its plant's solution is."""
        spec, (curves, traces) = self._spec, self._results
        if spec.runtime.address is None:
            batch = min(spec.replicas, spec.runtime.batch or 1)
            require_together(self._team(groups, batch, *self._counted(groups, (self._sizes.d, self._sizes.m))))
        require_memory(*curves)
        require_memory(*traces, limit=_MOST_TRACE_BYTES)

    def largest_batch(
        self, groups: int, users: int, planned: tuple[int, ...], measure: Callable[[], list[tuple[int, int]]]
    ) -> int:
        """The most replicas that should travel together, so that agents, checkpoints and results fit at once.

        `users` counts the groups that are a user's plain or batched agent, and `planned` is the planning model's
        states and inputs. `measure` gives the bytes of each kind of built-in agent, and of one replica's state in it.
        """
        spec = self._spec
        group, replica = self._counted(groups, planned)
        replica += users * _USER_BYTES
        gains = Need(24 * spec.replicas * planned[0] * planned[1], "replicas: their last gains", "Use fewer.")
        largest = max(1, min(_MOST_REPLICAS, _BATCH_BYTES // replica))
        if spec.runtime.address is not None:
            return largest
        batch = min(spec.replicas, spec.runtime.batch or largest)
        if groups * group + batch * replica > _SMALL_BYTES:
            agents, states = zip(*measure() or [(group, 0)], strict=True)
            group = _AGENT_BYTES + max(agents)  # the first term is for its way into a checkpoint
            replica += _STATE_COPIES * (groups * max(states) + 16 * (self._sizes.states + self._sizes.inputs))
        return self._shrunk(largest, groups, group, replica, gains)

    def fitting_batch(self, groups: int, team_bytes: int, replica_bytes: int) -> int:
        """The same, for a team whose bytes are known: those that it takes once, and those of a replica's state."""
        replica = (1 + _STATE_COPIES) * replica_bytes + 16 * _PLANT_COPIES * (self._sizes.states + self._sizes.inputs)
        largest = max(1, min(_MOST_REPLICAS, 4 * _BATCH_BYTES // replica))
        if self._spec.runtime.address is not None:
            return largest
        return self._shrunk(largest, groups, _AGENT_BYTES + team_bytes // groups, replica)

    def _shrunk(self, largest: int, groups: int, group: int, replica: int, *more: Need) -> int:
        spec, teams = self._spec, self._spec.runtime.teams or 1
        batch = min(spec.replicas, spec.runtime.batch or largest)
        while True:
            one = self._team(groups, batch, group, replica)
            team_bytes = sum(need.bytes for need in one)
            others = Need((teams - 1) * team_bytes, f"runtime.teams: {teams:,} teams", "Use fewer.")
            try:
                require_together([*one, others, *more, *self._results], overhead(spec.runtime.settings()))
                return largest
            except InputError:
                if spec.runtime.batch or batch == 1:
                    raise
                largest = batch = batch // 2

    def _counted(self, groups: int, planned: tuple[int, ...]) -> tuple[int, int]:
        """Roughly, the bytes of one group, and of one replica in the whole team."""
        sizes, (states, inputs) = self._sizes, planned
        beliefs = (groups + 2) * (states * inputs + 4 * (sizes.d + sizes.m) ** 2)
        plant = _PLANT_COPIES * (sizes.states + sizes.inputs)
        return _AGENT_BYTES + 8 * 14 * (max(planned) + 7) ** 2, 8 * (plant + beliefs)

    def _team(self, groups: int, batch: int, group_bytes: int, replica_bytes: int) -> list[Need]:
        spec, sizes = self._spec, self._sizes
        # A late observation holds up those behind it, so a link queues one for each step of its longest delay.
        delays = [(min(f.steps, spec.horizon), f.count(sizes.systems)) for f in spec.faults if f.kind == "delay"]
        queued = min(sum(steps * agents for steps, agents in delays), max(delays, default=[0])[0] * sizes.systems)
        return [
            Need(
                groups * group_bytes,
                f"runtime.agents_per_actor: {groups:,} separate agents",
                "Raise it: agents that share an actor and a seed share their work. Agents with a seed or a fault of "
                "their own cannot, so use fewer of those, or a cluster.",
            ),
            Need(batch * replica_bytes, f"runtime.batch: {batch:,} replicas at once", "Lower it."),
            Need(
                queued * (_QUEUED_BYTES + 8 * batch * (sizes.d + sizes.m + 2)),
                f"faults: {queued:,} delayed observations",
                "Delay fewer agents, or by fewer steps.",
            ),
        ]
