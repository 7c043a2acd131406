"""How much memory a switching arm needs, so that one that cannot fit is refused before it starts."""

from coseed.runtime.errors import InputError
from coseed.runtime.memory import require_memory
from coseed.switching.problems import Problem
from coseed.switching.spec import FamilySpec

MAX_STEPS = 2_000_000_000  # of one replica over all teams, so that a count fits in 32 bits
_MOST_REPLICAS = 250
_BATCH_BYTES = 512 * 2**20
_MESSAGE_BYTES = 2**20  # a block's steps and their copies
_ACTOR_BYTES = 100 * 2**20
_POINTS = 200


def _sizes(problem: Problem) -> tuple[int, int, int]:
    """The number of teams, the most agents in one, and the choices in a policy of that team."""
    agents = max(len(lineup.agents) for lineup in problem.lineups)
    return len(problem.lineups), agents, problem.environment.horizon * agents * problem.environment.states


def _replica_bytes(spec: FamilySpec, problem: Problem) -> int:
    world, (teams, agents, choices) = problem.environment, _sizes(problem)
    laws = int(world.law_of.max()) + 1
    possible = len(world.transitions.laws) * world.costs.size // laws * agents
    seen = min(possible, spec.episodes * world.horizon * teams)
    return _MESSAGE_BYTES + teams * (8 * choices + 32 * (agents + 1) * world.costs.size + 12 * seen)


def largest_batch(spec: FamilySpec, problem: Problem) -> int:
    return max(1, min(_MOST_REPLICAS, _BATCH_BYTES // _replica_bytes(spec, problem)))


def result_bytes(spec: FamilySpec, problem: Problem) -> int:
    teams, agents, choices = _sizes(problem)
    return spec.replicas * teams * (choices + 8 * _POINTS * (4 + agents) + 128 * problem.environment.horizon)


def check_footprint(spec: FamilySpec, problem: Problem, actors: int) -> None:
    teams, runtime = len(problem.lineups), spec.runtime
    if (steps := spec.episodes * problem.environment.horizon * teams) > MAX_STEPS:
        raise InputError(
            f"episodes: a replica would take {steps:,} steps over all teams, and the limit is {MAX_STEPS:,}. Use fewer."
        )
    require_memory(
        3 * result_bytes(spec, problem), f"replicas: the results of {spec.replicas:,} replicas", "Use fewer."
    )
    if runtime.address is None:
        batch = min(spec.replicas, runtime.batch or 1)
        require_memory(
            batch * _replica_bytes(spec, problem),
            f"runtime.batch: the counts and plans of {batch:,} replicas of {teams:,} teams",
            "Lower it, or use fewer teams or states.",
        )
        require_memory(
            actors * _ACTOR_BYTES * (runtime.engine == "ray"),
            f"runtime.agents_per_actor: {actors:,} actors",
            "Raise it.",
        )
