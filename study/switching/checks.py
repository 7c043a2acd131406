"""The checks of a switching study: all that shows without calling a driver or planning."""

from collections.abc import Iterator, Sequence

import numpy as np

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.family import CheckedArm, Experiment
from coseed.plant.switching.model import Environment
from coseed.switching.build_plant import build_problem, check_problem, shared_environment
from coseed.switching.footprint import check_memory
from coseed.switching.logs import checked_steps
from coseed.switching.spec import AgentSpec, LearnerSpec, SwitchingSpec

MAX_STEPS = 2_000_000_000  # of one replica over all teams, so that a count fits in 32 bits
_USUAL_PLANS = 300  # of a long run


def _given(spec: SwitchingSpec) -> Iterator[tuple[str, object, bool, str]]:
    """Each key that is set and that only some arms use: its value, whether this arm uses it, and what does."""
    learner = spec.learner
    optimistic, learns = learner.name in ("ucrl2-mc", "ucrl2"), learner.name not in ("alone", "optimal")
    uses = {
        "agent": (learner.name == "alone", 'name = "alone"'),
        "radii": (optimistic, "ucrl2-mc and ucrl2"),
        "multiplier": (optimistic, "ucrl2-mc and ucrl2"),
        "delta": (optimistic and learner.radii != "practical", "the theory and published radii"),
        "detect_changes": (optimistic and learner.radii == "practical", "the practical radii"),
        "replan_every": (learns, "switchers that learn"),
        "replan_growth": (learns, "switchers that learn"),
    }
    for key, (used, user) in uses.items():
        if (value := getattr(learner, key)) != LearnerSpec.model_fields[key].default:
            yield f"learner.{key}", value, used, user
    if learner.data is not None:
        yield "learner.data", learner.data["file"] or "the log", learns, "switchers that learn"
    for index, team in enumerate(spec.teams):
        for key, agent in team.stages(f"teams.{index}").items():
            if agent.samples != AgentSpec.model_fields["samples"].default:
                yield f"{key}.samples", agent.samples, agent.is_class, "a driver's class"


def _check_terminal_costs(world: Environment) -> None:
    """Costs that are the same in every state say what a step costs, and nothing of the ending."""
    charged = np.flatnonzero(world.terminal & world.costs.any(axis=1))
    if len(charged) and (world.costs != world.costs[0]).any():
        raise InputError(
            f"environment.costs: state {charged[0]} is terminal, so no step is taken there and its cost would never "
            "be charged. Set it to 0, and add any cost of ending to the actions that lead there."
        )


def refuse_unused(specs: Sequence[SwitchingSpec], context: Context) -> None:
    """Refuse input that would change nothing. Arms inherit keys, so a key passes if any of its arms uses it."""
    given = [entry for spec in specs for entry in _given(spec)]
    used = {(key, value) for key, value, is_used, _ in given if is_used}
    for key, value, _, user in given:
        if (key, value) not in used:
            raise InputError(f"{key}: no arm would use {value!r}, since this key is only for {user}. Remove it.")
    for spec in specs:
        if spec.environment.terminal is not None:
            _check_terminal_costs(shared_environment(spec.environment, context))


def check_arm(spec: SwitchingSpec, context: Context) -> CheckedArm:
    """Check an arm's environment, its tables and its sizes."""
    world = check_problem(spec, context)
    if spec.learner.data is not None:
        checked_steps(spec, world, spec.learner.data)
    if (steps := spec.episodes * world.horizon * spec.team_count) > MAX_STEPS:
        raise InputError(
            f"episodes: a replica would take {steps:,} steps over all teams, and the limit is {MAX_STEPS:,}. Use fewer."
        )

    def prepare() -> Experiment:
        from coseed.switching.experiment import SwitchingExperiment

        return SwitchingExperiment(spec, build_problem(spec, context), context)

    actors = -(-(spec.team_count + spec.driver_count) // spec.runtime.packing)
    planned = min(spec.episodes, _USUAL_PLANS) * world.horizon * world.states * spec.team_count
    return CheckedArm(actors, check_memory(spec, world), spec.replicas * (2 * steps + planned) * 5e-8, prepare)
