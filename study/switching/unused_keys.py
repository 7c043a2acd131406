"""Input that would change nothing. Arms inherit keys, so a key is refused only if none of its arms uses it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.plant.switching.model import Environment
from coseed.switching.problems import shared_environment
from coseed.switching.spec import AgentSpec, LearnerSpec, SwitchingSpec


def _given(spec: SwitchingSpec) -> Iterator[tuple[str, Any, bool, str]]:
    """Each such key that is not at its default: its value, whether this arm uses it, and what does."""
    learner = spec.learner
    optimistic, learns = learner.name in ("ucrl2-mc", "ucrl2"), learner.name not in ("alone", "optimal")
    uses = {
        "agent": (learner.name == "alone", 'name = "alone"'),
        "radii": (optimistic, "ucrl2-mc and ucrl2"),
        "multiplier": (optimistic, "ucrl2-mc and ucrl2"),
        "delta": (optimistic and learner.radii != "practical", "the theory and published radii"),
        "replan_every": (learns, "switchers that learn"),
        "replan_growth": (learns, "switchers that learn"),
    }
    for key, (used, user) in uses.items():
        if (value := getattr(learner, key)) != LearnerSpec.model_fields[key].default:
            yield f"learner.{key}", value, used, user
    for index, team in enumerate(spec.teams):
        for seat, agent in enumerate(team.agents):
            if agent.samples != AgentSpec.model_fields["samples"].default:
                yield f"teams.{index}.agents.{seat}.samples", agent.samples, agent.is_class, "a driver's class"


def _check_terminal_costs(world: Environment) -> None:
    """Costs that are the same in every state say what a step costs, and nothing of the ending."""
    charged = np.flatnonzero(world.terminal & world.costs.any(axis=1))
    if len(charged) and (world.costs != world.costs[0]).any():
        raise InputError(
            f"environment.costs: state {charged[0]} is terminal, so no step is taken there and its cost would never "
            "be charged. Set it to 0, and add any cost of ending to the actions that lead there."
        )


def unused_keys(specs: Sequence[SwitchingSpec], context: Context) -> None:
    given = [entry for spec in specs for entry in _given(spec)]
    used = {(key, value) for key, value, is_used, _ in given if is_used}
    for key, value, _, user in given:
        if (key, value) not in used:
            raise InputError(f"{key}: no arm would use {value!r}, since this key is only for {user}. Remove it.")
    for spec in specs:
        if spec.environment.terminal is not None:
            _check_terminal_costs(shared_environment(spec.environment, context))
