"""A seeded test that a driver's `act` draws from its `probabilities`, by which it is scored."""

from typing import Any

import numpy as np

from coseed.agents.switching.drivers import DriverGenerator, checked_action
from coseed.errors import InputError
from coseed.numerics.arrays import Floats

_CALLS, _CALLS_A_STATE = 50_000, 5_000
_SUSPECTS = 4
_EVIDENCE = 40  # a true share reaches this with a chance below 2 exp(-40), by Hoeffding's bound


def _evidence(seen: Floats, stated: Floats, calls: int) -> Floats:
    """The log likelihood ratio of each share seen against its stated chance."""
    from scipy.special import rel_entr

    stated = np.minimum(stated, 1 - 1e-12)  # rounding must not make a near certainty certain
    return np.asarray(calls * (rel_entr(seen, stated) + rel_entr(1 - seen, 1 - stated)))


def check_agreement(driver: Any, policy: Floats, states: list[int], key: str) -> None:
    """Tries all states, then the most suspect ones at length. A small gap that many states share shows in their sum."""
    rng, actions = DriverGenerator(np.random.PCG64(0)), policy.shape[1]

    def shares(state: int, calls: int) -> Floats:
        try:
            taken = [checked_action(driver.act(state, rng), state, actions) for _ in range(calls)]
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"{key} failed in state {state}: {type(error).__name__}: {error}") from error
        return np.bincount(taken, minlength=actions) / calls

    def compare(seen: Floats, stated: Floats, calls: int, where: str, action: str = "action {}") -> None:
        evidence = _evidence(seen, stated, calls)
        if evidence[worst := int(evidence.argmax())] > _EVIDENCE:
            raise InputError(
                f"{key}: {type(driver).__name__} contradicts itself {where}: act took {action.format(worst)} in "
                f"{seen[worst]:.2%} of {calls:,} calls, where probabilities gives {stated[worst]:.2%}. "
                "Make the two agree, or remove one."
            )

    calls = max(1, min(_CALLS // len(states), _CALLS_A_STATE))
    seen, stated = np.array([shares(state, calls) for state in states]), policy[states]
    for row in np.argsort(-_evidence(seen, stated, calls).max(axis=1), kind="stable")[:_SUSPECTS].tolist():
        where = f"in state {states[row]}"
        compare(seen[row], stated[row], calls, where)
        compare(shares(states[row], _CALLS_A_STATE), stated[row], _CALLS_A_STATE, where)
    calls, likeliest = calls * len(states), (np.arange(len(states)), stated.argmax(axis=1))
    compare(seen.mean(axis=0), stated.mean(axis=0), calls, "over all states")
    seen, stated = (table[likeliest].mean(keepdims=True) for table in (seen, stated))
    compare(seen, stated, calls, "over all states", "the likeliest action")
