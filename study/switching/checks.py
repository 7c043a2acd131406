"""The quick checks of a switching arm: all that shows without calling a driver or planning."""

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.family import Needs
from coseed.switching.footprint import check_batch, checked_result_bytes
from coseed.switching.problems import check_problem
from coseed.switching.spec import SwitchingSpec

MAX_STEPS = 2_000_000_000  # of one replica over all teams, so that a count fits in 32 bits


def check_arm(spec: SwitchingSpec, context: Context) -> Needs:
    world = check_problem(spec, context)
    if (steps := spec.episodes * world.horizon * spec.team_count) > MAX_STEPS:
        raise InputError(
            f"episodes: a replica would take {steps:,} steps over all teams, and the limit is {MAX_STEPS:,}. Use fewer."
        )
    result_bytes = checked_result_bytes(spec, world)
    check_batch(spec, world)
    return Needs(-(-(spec.team_count + spec.driver_count) // spec.runtime.agents_per_actor), result_bytes)
