"""The policy table of a driver that a user wrote as a class. Exact costs and regret are computed from it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from coseed.agents.switching.drivers import DriverGenerator, checked_action
from coseed.classes import find_class
from coseed.plant.switching import tables
from coseed.plant.switching.model import Environment
from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError

MAX_CALLS = 100_000_000


def driver_class(reference: str | type, folder: Path, key: str) -> type:
    found = find_class(reference, folder, key)
    if not (hasattr(found, "act") or hasattr(found, "probabilities")):
        raise InputError(f"{key}: {found.__name__} is no driver. Give it act(state, rng) or probabilities(state).")
    return found


def tabulate(make: Callable[[], Any], world: Environment, samples: int, key: str) -> tuple[Floats, bool]:
    """p(a | s) and whether it is exact. Without `probabilities`, it comes from calls of `act`."""
    exact, rng = True, DriverGenerator(np.random.PCG64(0))
    table, where = np.zeros((world.states, world.actions)), "while being built"
    try:
        driver = make()
        for state in np.flatnonzero(~world.terminal).tolist():
            where = f"in state {state}"
            if hasattr(driver, "probabilities"):
                row = np.asarray(driver.probabilities(state), np.float64)
                if row.shape != (world.actions,):
                    raise ValueError(f"probabilities has shape {row.shape}; return {world.actions} numbers")
                table[state] = row
                if hasattr(driver, "act") and not row[checked_action(driver.act(state, rng), state, world.actions)]:
                    raise ValueError("act took an action to which probabilities gives 0; make the two agree")
                continue
            unused = str(rng.bit_generator.state)
            actions = [driver.act(state, rng)]
            if str(rng.bit_generator.state) != unused:
                if world.states * samples > MAX_CALLS:
                    raise ValueError(f"estimating it would take over {MAX_CALLS:,} calls; lower samples")
                exact = False
                actions += [driver.act(state, rng) for _ in range(samples - 1)]
            elif driver.act(state, rng) != actions[0]:
                raise ValueError("act gave two answers without using rng; take all randomness from rng")
            checked = [checked_action(action, state, world.actions) for action in actions]
            table[state] = np.bincount(checked, minlength=world.actions) / len(actions)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{key} failed {where}: {type(error).__name__}: {error}") from error
    return tables.policy(table, world, key), exact
