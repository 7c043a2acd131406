"""The public part of the team's control law, as arrays of an arm. With them a folder needs no solver and no study."""

import numpy as np

from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_plant.systems import System
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.plant.lq.optimal.reduction import Coordinates
from coseed.plant.lq.optimal.solution import Problem
from coseed.storage.files import Arrays


def _local_gains(problem: Problem) -> Floats:
    """The diagonal blocks of the known systems' own gain, row by row."""
    model, gain = problem.model, problem.local.K.tocoo()
    states, owners = np.diff(model.states), np.searchsorted(model.inputs, gain.row, "right") - 1
    starts = np.cumsum([0, 0, *(states * np.diff(model.inputs))[1:]])
    blocks, rows, columns = np.zeros(starts[-1]), gain.row - model.inputs[owners], gain.col - model.states[owners]
    blocks[starts[owners] + rows * states[owners] + columns] = gain.data
    return blocks


def law_arrays(spec: LinearSpec, system: System, coordinates: Coordinates, plan: AgentPlan) -> Arrays:
    theirs = [group.stop for group in plan.groups if plan.recipe(group.start).is_users_agent]
    arrays: Arrays = {"users_agents": np.array(theirs, np.int64)}
    if 1 not in theirs:
        arrays["estimate_dynamics"], arrays["corrections"] = coordinates.dynamics.T, coordinates.L.T
        arrays["local_gains"] = _local_gains(system.problem)
    return arrays | ({"estimate_map": coordinates.V} if spec.is_centralized else {})
