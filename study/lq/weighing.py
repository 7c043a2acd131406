"""Fitting a solved arm into memory. What a learner takes is measured on one agent, not predicted."""

import tracemalloc
from dataclasses import replace

from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.errors import InputError
from coseed.lq.build_agents.factories import Factories
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.build_plant.systems import System
from coseed.lq.footprint import (
    agents_need,
    batch_need,
    delays_need,
    largest_batch,
    replica_bytes,
    result_needs,
    seat_bytes,
)
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.keys import derive_keys
from coseed.runtime.state import state_of
from coseed.runtime.system.memory import Need, overhead, require_together
from coseed.runtime.wire.codec import encode

_SMALL_BYTES = 2**22  # by the rough count, below which a team is not worth measuring
_STATE_COPIES = 6  # in the last checkpoint, and in the next while it is gathered, encoded and sealed
_SAVING_BYTES = 16_000  # of the objects that hold a seat's state on its way into a checkpoint


def _weigh(factories: Factories, recipe: AgentRecipe, theta: Floats) -> tuple[int, int]:
    """The bytes of an agent, and of each replica's state in it. The nearest built-in learner stands for a user's."""
    kind = next((kind for kind in recipe.kind.__mro__ if kind in LEARNERS.values()), LEARNERS["ts-marl"])

    def build(replicas: range) -> object:
        keys = derive_keys(0, replicas, "sampler")
        return factories.agent(replace(recipe, kind=kind, options={}), range(1), replicas, keys, theta[None])()

    pair = build(range(2))  # also loads the kernels, which all agents share
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        before = tracemalloc.get_traced_memory()[0]
        single = build(range(1))
        size = tracemalloc.get_traced_memory()[0] - before
    finally:
        if not tracing:
            tracemalloc.stop()
    return size, len(encode(state_of(pair))) - len(encode(state_of(single)))


def fitting_batch(
    spec: LinearSpec, system: System, team: AgentPlan, factories: Factories, planned: tuple[int, ...]
) -> int:
    """The most replicas that should travel together. Agents, replicas, checkpoints and results must fit at once."""
    sizes, seats, teams = system.plant_spec.sizes, len(team.seats), spec.runtime.teams or 1
    largest = largest_batch(sizes, planned, seats, team.objects)
    if spec.runtime.address is not None:
        return largest
    batch = min(spec.replicas, spec.runtime.batch or largest)
    seat, replica = seat_bytes(planned), replica_bytes(sizes, planned, seats, team.objects)
    if seats * seat + batch * replica > _SMALL_BYTES:
        weights = [_weigh(factories, recipe, system.optimum.theta) for recipe in team.played if not recipe.whole]
        seat = _SAVING_BYTES + max((size for size, _ in weights), default=seat)
        states = seats * max((state for _, state in weights), default=0) + 16 * (sizes.states + sizes.inputs)
        replica += _STATE_COPIES * states
    results = result_needs(spec, sizes, len(team.roster.watched))
    while True:
        one = [
            agents_need(seats, seat),
            batch_need(batch, replica),
            delays_need(spec, sizes, team.roster.faults, batch),
        ]
        others = Need((teams - 1) * sum(need.bytes for need in one), f"runtime.teams: {teams:,} teams", "Use fewer.")
        try:
            require_together([*one, others, *results], overhead(spec.runtime.settings()))
            return largest
        except InputError:
            if spec.runtime.batch or batch == 1:
                raise
            largest = batch = batch // 2
