"""The public part of the team's control law, as arrays of an arm. With them a folder needs no solver and no study."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.tracking import tracking_of
from coseed.lq.build_plant.star_scenario import StarScenario
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.optimal.reduction import Coordinates
from coseed.plant.lq.optimal.solution import Problem
from coseed.plant.lq.optimal.steady_state import SteadyStates
from coseed.storage.files import Arrays


def _local_gains(problem: Problem) -> Floats:
    """The diagonal blocks of the known systems' own gain, row by row."""
    model, gain = problem.model, problem.local.K.tocoo()
    states, owners = np.diff(model.states), np.searchsorted(model.inputs, gain.row, "right") - 1
    starts = np.cumsum([0, 0, *(states * np.diff(model.inputs))[1:]])
    blocks, rows, columns = np.zeros(starts[-1]), gain.row - model.inputs[owners], gain.col - model.states[owners]
    blocks[starts[owners] + rows * states[owners] + columns] = gain.data
    return blocks


def _steady_arrays(spec: LinearSpec, scenario: StarScenario, coordinates: Coordinates) -> Arrays:
    """A run folds constant set-points into the signal 1. Those of system 1 become signals here, so that the user of a
    controller can move them. In `moved`, each of these is the change from the study's value."""
    model, signals = scenario.system.problem.model, scenario.signals
    assert signals is not None
    n, own, first = int(model.states[-1]), signals.setpoint[: model.d].toarray(), signals.schedule.values[0]
    is_given = getattr(spec, spec.plant_key).setpoint is not None
    held = np.flatnonzero(is_given & ~own[:, 1:].any(axis=1) & (model.Q.diagonal()[: model.d] > 0))
    has_one = (model.d if spec.system is None else n) == 1
    names = [*signals.names, *(f"{spec.plant_key}.setpoint" + f".{state}" * (not has_one) for state in held)]
    picks, moved = sparse.eye_array(n, model.d, format="csr")[:, held], copy(scenario)
    moved.signals = replace(
        signals,
        schedule=Schedule.constant(np.pad(first, (0, len(held)))),
        names=names,
        drive=sparse.hstack([signals.drive, 0 * picks], "csr"),
        setpoint=sparse.hstack([signals.setpoint, picks], "csr"),
    )
    moved.steady_states = SteadyStates(model, moved.signals)
    tracking = tracking_of(moved, model, coordinates)
    assert tracking is not None
    return {
        "signal_names": np.array(names),
        "first_signals": np.append(first, own[held, 0]),
        "constant_setpoints": held,
        "first_estimate": tracking.first_estimate,
        "steady_plan": tracking.to_plan.T,
        "steady_known": tracking.to_known.T,
        "steady_weight": tracking.cost,
    }


def law_arrays(spec: LinearSpec, scenario: StarScenario, coordinates: Coordinates, plan: AgentPlan) -> Arrays:
    theirs = [group.stop for group in plan.groups if plan.recipe(group.start).is_users_agent]
    arrays: Arrays = {"users_agents": np.array(theirs, np.int64)}
    if scenario.has_limits:
        arrays["input_limits"] = scenario.limits
    if 1 not in theirs:
        arrays["estimate_dynamics"], arrays["corrections"] = coordinates.dynamics.T, coordinates.L.T
        arrays["local_gains"] = _local_gains(scenario.system.problem)
        arrays |= _steady_arrays(spec, scenario, coordinates) if scenario.signals else {}
    return arrays | ({"estimate_map": coordinates.V} if spec.is_centralized else {})
