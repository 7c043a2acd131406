"""The policy table of a driver that a user wrote as a class. Exact costs and regret are computed from it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coseed.agents.switching.drivers import checked_action
from coseed.plant.switching import tables
from coseed.plant.switching.model import Environment
from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError


def tabulate(make: Callable[[], Any], world: Environment, samples: int, key: str) -> Floats:
    """p(a | s) from `probabilities(state)`, or else estimated from `samples` calls of `act(state, rng)`."""
    table, rng, where = np.zeros((world.states, world.actions)), np.random.default_rng(0), "while being built"
    try:
        driver = make()
        for state in np.flatnonzero(~world.terminal).tolist():
            where = f"in state {state}"
            if hasattr(driver, "probabilities"):
                row = np.asarray(driver.probabilities(state), np.float64)
                if row.shape != (world.actions,):
                    raise ValueError(f"probabilities has shape {row.shape}; return {world.actions} numbers")
                table[state] = row
                continue
            unused = str(rng.bit_generator.state)
            actions = [driver.act(state, rng)]
            if str(rng.bit_generator.state) != unused:
                actions += [driver.act(state, rng) for _ in range(samples - 1)]
            elif driver.act(state, rng) != actions[0]:
                raise ValueError("act gave two answers without using rng; take all randomness from rng")
            checked = [checked_action(action, state, world.actions) for action in actions]
            table[state] = np.bincount(checked, minlength=world.actions) / len(actions)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{key} failed {where}: {type(error).__name__}: {error}") from error
    return tables.policy(table, world, key)
