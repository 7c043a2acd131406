"""How much memory a switching arm needs, so that one that cannot fit is refused before it starts."""

from coseed.errors import InputError
from coseed.plant.switching.model import Environment
from coseed.runtime.system.memory import require_memory
from coseed.runtime.wire.codec import MAX_ARRAY_BYTES
from coseed.switching.spec import SwitchingSpec

_MOST_REPLICAS = 250
_BATCH_BYTES = 512 * 2**20
_MESSAGE_BYTES = 2**20  # a block's steps and their copies
_POINTS = 200


def _sizes(spec: SwitchingSpec, world: Environment) -> tuple[int, int, int]:
    """The number of teams, the most agents in one, and the choices in a policy of that team."""
    agents = max(team.seats for team in spec.teams)
    return spec.team_count, agents, world.horizon * agents * world.states


def _replica_bytes(spec: SwitchingSpec, world: Environment) -> int:
    teams, agents, choices = _sizes(spec, world)
    laws = int(world.law_of.max()) + 1
    possible = (len(world.transitions.laws) or laws * world.states) * world.costs.size // laws * agents
    seen = min(possible, spec.episodes * world.horizon * teams)
    return _MESSAGE_BYTES + teams * (8 * choices + 64 * (agents + 1) * world.costs.size + 12 * seen)


def largest_batch(spec: SwitchingSpec, world: Environment) -> int:
    return max(1, min(_MOST_REPLICAS, _BATCH_BYTES // _replica_bytes(spec, world)))


def check_memory(spec: SwitchingSpec, world: Environment) -> int:
    """Refuse an arm whose results or whose smallest batch cannot fit, and return the size of its arrays."""
    teams, agents, choices = _sizes(spec, world)
    if teams * choices > MAX_ARRAY_BYTES:
        raise InputError(f"teams: the policies of {teams:,} teams take more than 4 GiB. Use fewer teams or states.")
    size = spec.replicas * teams * (choices + 8 * _POINTS * (4 + agents) + 128 * world.horizon)
    # The arrays must fit a few times over while they are joined and summarised.
    require_memory(3 * size, f"replicas: the results of {spec.replicas:,} replicas", "Use fewer.")
    if spec.runtime.address is None:
        batch = min(spec.replicas, spec.runtime.batch or 1)
        what = f"runtime.batch: the counts and plans of {batch:,} replicas of {teams:,} teams"
        require_memory(batch * _replica_bytes(spec, world), what, "Lower it, or use fewer teams or states.")
    return size
