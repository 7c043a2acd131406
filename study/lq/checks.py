"""The quick checks of an LQ arm: all that its keys and the sizes of its matrices decide."""

from coseed.config.context import Context
from coseed.family import Needs
from coseed.lq.build_agents.roster import check_references, watched_count
from coseed.lq.build_plant.systems import plant_spec_of
from coseed.lq.footprint import check_least, checked_result_bytes
from coseed.lq.spec import LinearSpec


def check_keys(spec: LinearSpec, context: Context) -> None:
    """All but whether the run fits on this machine."""
    plant_spec = plant_spec_of(spec, context)
    check_references(spec, plant_spec.sizes.systems)
    from coseed.lq.build_agents.plan import check_team  # the learners load Numba, which the other checks do without

    check_team(spec, plant_spec, context)


def check_arm(spec: LinearSpec, context: Context) -> Needs:
    plant_spec = plant_spec_of(spec, context)
    sizes = plant_spec.sizes
    check_references(spec, sizes.systems)
    actors = 1 if spec.is_centralized else -(-sizes.systems // spec.runtime.agents_per_actor)
    check_least(spec, sizes, seats=actors)
    result_bytes = checked_result_bytes(spec, sizes, watched_count(spec, sizes.systems))
    check_keys(spec, context)
    return Needs(actors, result_bytes)
